"""The console over real TLS, with the fleet's own certificate."""

from contextlib import closing
from http.cookies import SimpleCookie

import pytest

from netmuster.server.transport.addresses import Listener
from tests.conftest import serve
from tests.console.visitor import Visitor, parse

LOGIN_COOKIES = {"netmuster_token", "netmuster_viewer"}


@pytest.fixture(scope="module")
def encrypted(tmp_path_factory, request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Listener, "encrypted", True)  # By itself it leaves loopback plain.
        with closing(served := serve(tmp_path_factory.mktemp("tls") / "server", None, request)):
            cloud = next(served)
            patch.undo()
            cloud.url = cloud.url.replace("http:", "https:")
            yield cloud


@pytest.fixture
def visitor(encrypted):
    with Visitor(encrypted) as visitor:
        visitor.verify, visitor.trust_env = str(encrypted.folder / "ca.pem"), False
        yield visitor


def cookies_set_by(reply):
    found = SimpleCookie()
    for line in (line for each in (*reply.history, reply) for line in each.raw.headers.getlist("set-cookie")):
        found.load(line)
    return found


def test_no_cookie_can_leave_tls_or_reach_a_script(visitor, encrypted):
    visitor.headers["Origin"] = encrypted.url
    seed = cookies_set_by(visitor.get(f"{visitor.url}/login", headers={"Origin": None}))

    cookies = cookies_set_by(reply := visitor.log_in("netmuster"))

    assert (reply.url, visitor.is_logged_in) == (visitor.url, True)
    assert set(cookies) == {*LOGIN_COOKIES, *seed}
    for cookie in (*seed.values(), *cookies.values()):
        assert (cookie["secure"], cookie["httponly"], cookie["path"], cookie["domain"]) == (True, True, "/console", "")
    assert {cookies[name]["samesite"] for name in LOGIN_COOKIES} == {"strict"}
    visitor.log_out()
    assert (visitor.is_logged_in, LOGIN_COOKIES & set(visitor.cookies.keys())) == (False, set())


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://127.0.0.1:1"},
        {"Origin": "https://elsewhere.test"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
    ids=lambda it: next(iter(it.values())),
)
def test_a_form_from_another_origin_is_refused_even_with_the_right_key(visitor, headers):
    visitor.log_in("netmuster")
    form, token = {"csrf": visitor.csrf()}, visitor.cookies["netmuster_token"]
    visitor.headers.update(headers)

    assert [visitor.post(f"{visitor.url}/{path}", form).status_code for path in ("rebalance", "logout")] == [403, 403]
    assert visitor.log_in("netmuster-demo").status_code == 403
    assert (visitor.is_logged_in, visitor.cookies["netmuster_token"]) == (True, token)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_behind_a_proxy_the_login_s_cookies_follow_the_browser_s_scheme(shared_cloud, scheme):
    with Visitor(shared_cloud) as visitor:
        visitor.headers.update({"Origin": f"{scheme}://console.test", "Sec-Fetch-Site": "same-origin"})
        page = visitor.get(f"{visitor.url}/login", headers={"Origin": None})
        visitor.csrf = lambda _: next(it["value"] for it in parse(page.text).all("input") if it["name"] == "csrf")

        cookies = cookies_set_by(visitor.log_in("netmuster"))

    assert {bool(cookies[name]["secure"]) for name in LOGIN_COOKIES} == {scheme == "https"}
