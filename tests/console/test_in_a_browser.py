import pytest

from netmuster.client.waiting import wait_for
from tests.support.browser import browser

pytestmark = pytest.mark.slow

NASTY = "<img src=x onerror=alert(1)>\"'{{7*7}}"


@pytest.fixture
def page(cloud):
    with browser() as page:
        page.log_in(cloud.url, cloud.clouds_file)
        yield page
        assert page.errors() == []


def test_a_failover_is_seen_as_it_happens(cloud, page):
    a, b, c = (cloud.join(name) for name in "abc")
    (router,) = cloud.routers(1)
    cloud.admin.update("routers", router["id"], name="edge")
    cloud.admin.create("ports", {"binding:host_id": "a"}, network_id=(network := cloud.admin.create("networks")["id"]))
    cloud.admin.create("ports", {"binding:host_id": "c"}, network_id=network)
    page.press('nav a[href="/console/map"]')
    page.await_text("router edge", f"#node-{a.id}")
    page.driver.execute_script(f"window.stayed = true; document.getElementById('node-{c.id}').focus()")

    a.stop(), b.loses(a, hears=[c]), c.loses(a, hears=[b])

    page.await_text("router edge", f"#node-{b.id}")
    page.await_text("dead", f"#node-{a.id}")
    assert page.driver.execute_script("return window.stayed && document.activeElement.id") == f"node-{c.id}"
    assert page.text(".tunnel.cut").split()[:3] in (["a", "and", "c:"], ["c", "and", "a:"])


def test_admit_cordon_drain_and_rebalance_by_keyboard(cloud, page):
    a = cloud.join("a")
    cloud.routers(4)
    b = cloud.join("b", admit=False)

    page.press(f"#admit-{b.id}")
    page.await_text("healthy simulated", f"#host-{b.id}")
    page.press("#rebalance")
    page.await_text("2 to move")
    assert cloud.loads() == [4, 0]
    page.press("#confirm")
    wait_for(lambda: cloud.loads() == [2, 2], "the rebalance")

    page.press(f"#host-{a.id}")
    page.press("#cordon")
    page.await_text("Uncordon")
    page.press("#drain")
    page.await_text("2 to move")
    page.press("#confirm")
    page.await_text("its host was drained")
    wait_for(lambda: cloud.loads() == [0, 4], "the drain")


def test_names_stay_text_on_every_page(cloud, page):
    host = cloud.join("a", zone=NASTY)
    cloud.new_host(NASTY, token=cloud.admin.create("join_tokens", admit=True)["token"]).start()
    (router,) = cloud.routers(1)
    cloud.admin.update("routers", router["id"], name=NASTY)

    for path in ("", "/map", "/work", f"/work/{router['id']}", "/events", f"/hosts/{host.id}", f"?find={NASTY}"):
        page.driver.get(f"{cloud.url}/console{path}")
        assert "<img src=x" in page.text("main")
        assert page.driver.execute_script("return document.querySelectorAll('main img').length") == 0


def test_light_and_dark(page):
    def background():
        return page.driver.execute_script("return getComputedStyle(document.body).backgroundColor")

    page.prefer("light")
    light = background()
    page.prefer("dark")

    assert background() != light
