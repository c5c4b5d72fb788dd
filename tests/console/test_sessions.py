from urllib.parse import parse_qs, urlsplit

import pytest

from tests.console.visitor import Visitor, parse
from tests.support.http import Caller


@pytest.fixture
def visitor(shared_cloud):
    with Visitor(shared_cloud) as visitor:
        yield visitor


def end_the_session(visitor):
    token = visitor.cookies["netmuster_token"]
    Caller(visitor.cloud.url, token).expect(204, "DELETE", "/v3/auth/tokens", headers={"X-Subject-Token": token})


def test_an_ended_session_is_named_and_the_login_leads_back(visitor):
    visitor.log_in("netmuster")
    end_the_session(visitor)

    login = visitor.open("/work?find=a+b&page=2")

    assert "Your session has ended." in login.text
    (page,) = (each["value"] for each in login.all("input") if each["name"] == "next")
    assert "Your session" not in visitor.log_in("netmuster", password="wrong", next=page).text
    assert visitor.log_in("netmuster", next=page).url == f"{visitor.url}/work?find=a+b&page=2"


def lose_the_token(visitor):
    del visitor.cookies["netmuster_token"]


@pytest.mark.parametrize("end", [end_the_session, Visitor.log_out, lose_the_token])
def test_a_button_that_is_pressed_too_late_says_that_nothing_was_done(visitor, end):
    visitor.log_in("netmuster")
    form = {"csrf": visitor.csrf()}
    end(visitor)

    reply = visitor.post(f"{visitor.url}/hosts/a/cordon", form, headers={"Referer": f"{visitor.url}/hosts/a"})

    assert "so that was not done" in reply.text
    assert parse_qs(urlsplit(reply.url).query)["next"] == ["/console/hosts/a"]


@pytest.mark.parametrize(
    "page",
    ["//127.0.0.1:1/console", "/console/../v3", "/console/%2e%2e/v3", "/consoles", "/console/logout", "/console?\n"],
)
def test_a_login_leads_only_to_a_page_of_the_console(visitor, page):
    assert visitor.log_in("netmuster", next=page).url == visitor.url


def test_a_blank_project_is_the_default_one(visitor, shared_cloud):
    admin, project_id = shared_cloud.admin, shared_cloud.member.project_id
    user = admin.create("v3/users", name="ann", password="secret")
    (role,) = admin.get("/v3/roles?name=reader")
    admin.expect(204, "PUT", f"/v3/projects/{project_id}/users/{user['id']}/roles/{role['id']}")
    ann = {"user": "ann", "password": "secret"}

    assert "ann has no default project" in visitor.log_in("netmuster", **ann).text
    admin.expect(200, "PATCH", f"/v3/users/{user['id']}", {"user": {"default_project_id": project_id}})
    assert "ann · demo" in parse(visitor.log_in("netmuster", **ann).text).one("account").text


def test_an_older_tab_can_log_out_but_cannot_act_as_the_new_user(visitor, shared_cloud):
    visitor.log_in("netmuster-demo")
    older_tab, tokens = {"csrf": visitor.csrf()}, [visitor.cookies["netmuster_token"]]
    visitor.log_in("netmuster")
    tokens.append(visitor.cookies["netmuster_token"])

    assert visitor.post(f"{visitor.url}/rebalance", older_tab).status_code == 403
    assert visitor.post(f"{visitor.url}/logout", {"csrf": "0" * 64}).status_code == 403
    assert visitor.post(f"{visitor.url}/logout", older_tab).url == f"{visitor.url}/login"
    for token in tokens:
        Caller(shared_cloud.url, token).refused(401, "GET", "/networks")


@pytest.mark.parametrize("header", ["Origin", "Sec-Fetch-Site"])
def test_each_of_two_tabs_that_opened_together_can_log_in(visitor, shared_cloud, header):
    first_tab = visitor.csrf("/login")
    visitor.cookies.clear()  # The second tab asks before the first one's cookie has come.
    visitor.csrf("/login")
    assert visitor.log_in("netmuster", csrf=first_tab).status_code == 403
    visitor.headers[header] = shared_cloud.url if header == "Origin" else "same-origin"

    assert visitor.log_in("netmuster", csrf=first_tab).url == visitor.url
    assert visitor.post(f"{visitor.url}/rebalance", {"csrf": first_tab}).status_code == 403


def test_the_cookie_that_chooses_the_tabs_gives_no_rights(visitor, shared_cloud):
    visitor.log_in("netmuster")
    as_admin = visitor.cookies["netmuster_viewer"]
    visitor.log_in("netmuster-demo")

    for cookie, status, path in ((as_admin, 403, "/console"), ("junk", 200, "/console/login")):
        visitor.cookies.set("netmuster_viewer", cookie, domain="127.0.0.1", path="/console")
        reply = visitor.get(visitor.url)
        assert (reply.status_code, urlsplit(reply.url).path) == (status, path)


def test_a_member_s_login_leads_to_no_page_for_administrators(visitor):
    for page in ("/map", "/map?around=a", "/hosts/a/drain", "/work", "/rebalance", "/projects"):
        assert visitor.log_in("netmuster-demo", next=f"/console{page}").url == visitor.url
    assert visitor.log_in("netmuster-demo", next="/console/quotas").url == f"{visitor.url}/quotas"


def test_a_service_is_told_that_it_has_no_role_to_see_with(visitor, shared_cloud):
    shared_cloud.account("service")
    (name,) = (it["name"] for it in shared_cloud.admin.get("/v3/users") if it["name"].startswith("user"))

    page = parse(visitor.log_in("netmuster", user=name, password="secret", project="demo").text)

    assert "You have no role with which to see the project demo." in page.text
    assert page.one("tabs").all("a") == []
