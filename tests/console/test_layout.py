"""Every page, with the longest and the nastiest names, on a phone and on a desk."""

import pytest

from tests.console.estates import shop
from tests.support.balancers import Octavia

pytestmark = pytest.mark.slow

NAME = "<img src=x onerror=alert(1)>\"'{{7*7}}".ljust(255, "W")

MEASURE = """
const width = document.documentElement.clientWidth;
const sticksOut = (it) => it.getBoundingClientRect().right > width + 1 || it.scrollWidth > it.clientWidth + 1;
const boxes = [document.documentElement, ...document.querySelectorAll("#tabs, .panel, .box, .chip, .card, td")];
return {
  too_wide: boxes.filter(sticksOut).map((it) => it.id || it.className || it.tagName),
  header_is_low: document.querySelector("header").offsetHeight < 100,
  images: document.querySelectorAll("main img").length,
  has_the_name: document.querySelector("main").textContent.includes("<img src"),
};
"""


@pytest.fixture(scope="module")
def ids(shared_cloud):
    cloud = shared_cloud
    host = cloud.join("compute-node-017", zone=NAME)
    made = shop(cloud, host.name)
    cloud.join("compute-node-018")
    cloud.join(NAME)
    cloud.join(NAME[:-1], admit=False)
    cloud.member.update("routers", made.router["id"], name=NAME)
    for collection, it in (("networks", made.front), ("ports", made.web), ("security-groups", made.group)):
        cloud.member.update(collection, it["id"], name=NAME, description=NAME)
    Octavia(cloud.member).update("loadbalancers", made.balancer, name=NAME)
    return {key: it["id"] for key, it in vars(made).items()} | {"host": host.id}


@pytest.fixture
def page(chromium):
    yield chromium
    errors = chromium.errors()
    chromium.reset()
    assert errors == []


@pytest.mark.parametrize(
    ("user", "paths"),
    [
        ("netmuster", "? /map /work /work/{router} /hosts/{host} /hosts/{host}/drain /events"),
        (
            "netmuster-demo",
            "? /groups /groups/{group} /networks/{front} /routers/{router} /ports/{web} /loadbalancers/{balancer} "
            "/floatingips/{floating} /events /trace?from={web}&to={db}",
        ),
    ],
    ids=["admin", "member"],
)
def test_names_stay_text_and_nothing_sticks_out(page, shared_cloud, ids, user, paths):
    page.log_in(shared_cloud.url, shared_cloud.clouds_file, user)

    for path in paths.format(**ids).split():
        page.driver.get(f"{shared_cloud.url}/console{path}")
        for width in (390, 1280):
            page.resize(width)
            expected = {"too_wide": [], "header_is_low": True, "images": 0, "has_the_name": True}
            assert page.run(MEASURE) == expected, (path, width)


def test_the_map_can_be_read_on_a_phone(page, shared_cloud, ids):
    page.log_in(shared_cloud.url, shared_cloud.clouds_file)
    page.resize(390)

    page.driver.get(f"{shared_cloud.url}/console/map")

    script = "return [...document.querySelectorAll('.host')].map((it) => [it.textContent, it.getBoundingClientRect()])"
    readable = {text for text, box in page.run(script) if box["height"] >= 12 and box["right"] <= 390}
    assert {"compute-node-017", "compute-node-018"} < readable


def test_a_forwarded_port_s_number_is_not_broken_on_a_phone(page, shared_cloud, ids):
    page.log_in(shared_cloud.url, shared_cloud.clouds_file, "netmuster-demo")
    page.resize(390)

    lines = page.run("""
        const it = document.querySelector(".floating wbr"), range = document.createRange();
        const linesOf = (text) => (range.selectNode(text), range.getClientRects().length);
        return [it.previousSibling, it.nextSibling].map(linesOf);
    """)

    assert lines == [1, 1]


def test_light_and_dark(page, shared_cloud):
    def background(scheme):
        page.prefer(scheme)
        return page.run("return getComputedStyle(document.body).backgroundColor")

    page.driver.get(f"{shared_cloud.url}/console/login")

    assert background("dark") != background("light")
