import pytest
import requests

from netmuster.console.pages import PAGES
from tests.console.visitor import Visitor
from tests.support.balancers import Octavia
from tests.support.http import Caller
from tests.support.rotating import rotate


@pytest.fixture
def visitor(shared_cloud):
    with Visitor(shared_cloud) as visitor:
        yield visitor


def test_a_stranger_is_sent_to_the_login(visitor):
    reply = visitor.get(f"{visitor.url}/map")

    assert reply.url.endswith("/console/login?next=%2Fconsole%2Fmap")
    assert "default-src 'none'" in reply.headers["content-security-policy"]
    assert visitor.log_in("netmuster", password="wrong").status_code == 401
    assert visitor.log_in("netmuster", csrf="forged").status_code == 403


def test_an_action_needs_the_form_s_token(visitor, shared_cloud):
    host = shared_cloud.join("a")
    cookie = visitor.log_in("netmuster").history[0].headers["set-cookie"].lower()
    action = f"{visitor.url}/hosts/{host.id}/cordon"

    assert "httponly" in cookie
    assert "samesite=strict" in cookie
    assert visitor.post(action, {"cordoned": "True"}).status_code == 403
    assert not shared_cloud.admin.get(f"/hosts/{host.id}")["cordoned"]
    assert ">cordoned<" in visitor.post(action, {"cordoned": "True", "csrf": visitor.csrf()}).text
    assert visitor.post(f"{visitor.url}/logout", {"csrf": visitor.csrf()}).url.endswith("/login")
    assert visitor.get(visitor.url).url.endswith("/login")


def test_a_member_sees_its_project_and_no_more(visitor, shared_cloud):
    shared_cloud.member.create("networks", name="ours")
    shared_cloud.admin.create("networks", name="theirs")

    text = visitor.log_in("netmuster-demo").text

    assert ("ours" in text, "theirs" in text) == (True, False)
    assert [visitor.get(visitor.url + path).status_code for path in ("/map", "/work", "/projects")] == [403] * 3
    assert visitor.post(f"{visitor.url}/rebalance", {"csrf": visitor.csrf()}).status_code == 403


def test_load_balancers_are_shown_to_their_project_and_to_administrators(visitor, shared_cloud):
    def balancer(caller, name):
        return Octavia(caller).create("loadbalancers", name=name, vip_subnet_id=caller.network_with_subnet()[1]["id"])

    shop, _ = balancer(shared_cloud.member, "<i>shop"), balancer(shared_cloud.admin, "billing")

    text = visitor.log_in("netmuster-demo").text
    assert ("&lt;i&gt;shop" in text, "billing" in text) == (True, False)
    with Visitor(shared_cloud) as admin:
        admin.log_in("netmuster")
        text = admin.get(f"{admin.url}/work/{shop['id']}").text
    assert ("&lt;i&gt;shop" in text, ">offline<" in text) == (True, True)


def test_logging_out_ends_the_token_itself(visitor, shared_cloud):
    visitor.log_in("netmuster-demo")
    copied = Caller(shared_cloud.url, token := visitor.cookies["netmuster_token"])
    assert copied.request("GET", "/networks").ok

    for _ in range(2):  # The second time it has ended already.
        visitor.cookies.set("netmuster_token", token, domain="127.0.0.1", path="/console")
        assert visitor.post(f"{visitor.url}/logout", {"csrf": visitor.csrf("/login")}).url.endswith("/login")

    copied.refused(401, "GET", "/networks")


def test_a_session_outlasts_a_planned_rotation_and_no_other(cloud):
    with Visitor(cloud) as visitor:
        visitor.log_in("netmuster")

        for now in (False, True):
            rotate(cloud, "token_key", now=now)

            assert ("/login?" in visitor.get(f"{visitor.url}/map").url) == now


def test_an_action_s_event_has_the_browser_s_address(visitor, shared_cloud):
    host, adapter = shared_cloud.join("far"), requests.adapters.HTTPAdapter()
    adapter.init_poolmanager(1, 1, source_address=("127.0.0.9", 0))
    visitor.mount("http://", adapter)
    visitor.log_in("netmuster")

    visitor.post(f"{visitor.url}/hosts/{host.id}/cordon", {"cordoned": "True", "csrf": visitor.csrf()})

    (event,) = shared_cloud.admin.get(f"/events?resource_id={host.id}&kind=update")
    assert (event["actor"], event["address"], event["host"]) == ("admin", "127.0.0.9", "far")
    assert event["changes"][0]["new"] == {"cordoned": True}


def test_an_id_leads_to_no_other_path_of_the_api(visitor, shared_cloud):
    network = shared_cloud.admin.create("networks")
    visitor.log_in("netmuster")
    pages = [path for path in PAGES if "{id}" in path]

    def status(path):
        request = visitor.prepare_request(requests.Request("GET", visitor.url))
        request.url += path  # Afterwards, or the dots would be resolved.
        return visitor.send(request).status_code

    for id in ("%20", "%2E", "%2E%2E", ".json", f"{network['id']}.json"):
        assert {path: status(path.format(id=id)) for path in pages} == dict.fromkeys(pages, 404), id
    assert visitor.post(f"{visitor.url}/hosts/%20/drain", {"csrf": visitor.csrf()}).status_code == 404
    assert visitor.open("/trace?probe=.json").one("probe-gone")
