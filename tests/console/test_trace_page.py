import pytest

from netmuster.client.waiting import wait_for
from tests.console.estates import shop
from tests.console.visitor import Visitor, parse

pytestmark = pytest.mark.slow
ASKED = {"from": "web", "to": "db", "protocol": "tcp", "port": 5432}
PATH = "/trace?from=web&to=db&protocol=tcp&port=5432"


@pytest.fixture(scope="module")
def made(shared_cloud):
    shared_cloud.join("secret-host")
    made = shop(shared_cloud, "secret-host")
    wait_for(lambda: {it["status"] for it in shared_cloud.member.get("/ports")} == {"ACTIVE"}, "the ports")
    shared_cloud.settle()
    return made


@pytest.fixture
def visitor(shared_cloud, made):
    with Visitor(shared_cloud) as visitor:
        visitor.log_in("netmuster-demo")
        yield visitor


def test_a_drop_is_shown_with_its_hops_its_cause_and_the_way_to_open_it(visitor, shared_cloud, made):
    answer = shared_cloud.member.get(PATH)

    page = visitor.open(PATH)

    verdict, hops = page.one("verdict"), page.one("request").all("li")
    assert verdict.text.startswith(f"Dropped {answer['summary']}")
    assert [it.text for it in verdict.all("pre")] == answer["suggestions"] != []
    assert [it["href"] for it in verdict.all("a")] == [f"/console/ports/{made.db['id']}"]
    assert [it.text.split()[-2:] for it in page.all(kind="step")][-1] == ["dropped", "here"]
    assert all(hop["text"] in it.text for hop, it in zip(answer["hops"], hops, strict=True))
    for link in page.one("ways").all("a"):
        visitor.open(link["href"])


def test_only_an_administrator_is_shown_hosts(visitor):
    assert "secret-host" not in visitor.open(PATH).text
    visitor.log_in("netmuster")
    assert "on secret-host" in visitor.open(PATH).one("request").text


def test_whatever_can_be_picked_or_is_offered_can_be_traced_to(visitor, made):
    picked = [it["href"] for it in visitor.open(f"?pick=1&from={made.db['id']}").one("drawing").all("a")]
    offered = {it["value"] for it in visitor.open("/trace").one("known-ends").all("option")}

    assert (len(picked), len(offered)) == (6, 7)
    assert sum("protocol=tcp&port=2222" in path for path in picked) == 1
    links = set()
    for path in ("/trace?from=198.51.100.7&to=web", *picked, *(f"/trace?from=db&to={end}" for end in offered - {"db"})):
        page = visitor.open(path)
        assert page.all(id="verdict"), page.one("error").text
        links |= {it["href"] for it in page.one("main").all("a") if "?" not in it["href"]}
    for link in links:
        visitor.open(link)


@pytest.mark.parametrize(
    ("query", "words"),
    [("to=nobody", "nobody"), ("to=db&protocol=tcp&port=", "Which TCP port?"), ("to=db&protocol=udp&port=x", "port")],
)
def test_a_mistake_is_named_beside_the_form(visitor, query, words):
    page = visitor.open(f"/trace?from=web&{query}")

    assert words in page.one("error").text
    assert page.one("from")["value"] == "web"


def test_a_probe_gets_a_page_that_can_be_fetched_again_without_sending_another(visitor):
    assert visitor.post(f"{visitor.url}/trace", ASKED).status_code == 403

    reply = visitor.post(f"{visitor.url}/trace", ASKED | {"csrf": visitor.csrf()})

    assert (reply.request.method, "probe=" in reply.url) == ("GET", True)
    assert parse(reply.text).one("probe-verdict")
    wait_for(lambda: "Under way" not in parse(visitor.get(reply.url).text).one("probe-verdict").text, "the probe")


def test_the_trace_stays_current_beside_a_probe(visitor, shared_cloud, made):
    url = visitor.post(f"{visitor.url}/trace", ASKED | {"csrf": visitor.csrf()}).url
    sent = shared_cloud.member.get(f"/trace/{url.rpartition('probe=')[2]}")
    rule = {"security_group_id": made.db["security_groups"][0], "direction": "ingress", "protocol": "tcp"}
    rule = shared_cloud.member.create("security-group-rules", rule)
    shared_cloud.settle()

    page, expired = parse(visitor.get(url).text), visitor.open(f"{PATH}&probe=gone")

    shared_cloud.member.delete("security-group-rules", rule["id"])
    shared_cloud.settle()
    assert sent["verdict"] == "dropped"
    for each in (page, expired):
        assert (each.all("title")[0].text.split()[0], each.one("verdict").text.split()[0]) == (
            "(delivered)",
            "Delivered",
        )
        assert "dropped here" not in each.one("ways").text
    assert f"sent at {sent['live']['created_at'][11:19]} UTC" in page.one("probe-heading").text
    assert expired.one("probe-gone")


def test_a_reader_is_offered_no_probe(visitor, shared_cloud):
    assert visitor.open(PATH).all(id="probe")
    shared_cloud.account("reader")

    visitor.log_in("netmuster", user="user2", password="secret", project="demo")

    page = visitor.open(PATH)
    assert (page.all(id="probe"), "user2" in page.one("account").text, bool(page.one("verdict"))) == ([], True, True)
