"""The console's login, through the real Keystone."""

from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from netmuster.client.waiting import wait_for
from netmuster.lab.processes import free_port
from tests.conformance.keystone import ADMIN, Keystone
from tests.console.visitor import Visitor
from tests.support.cloud import Cloud
from tests.support.http import log_in

pytestmark = pytest.mark.timeout(600)
CACHE_SECONDS = 2


@pytest.fixture(scope="module")
def keystone(tmp_path_factory):
    with closing(Keystone(tmp_path_factory.mktemp("keystone"), free_port()).start()) as keystone:
        yield keystone


@pytest.fixture(scope="module")
def identity(keystone):
    return log_in(keystone.url, **ADMIN)


@pytest.fixture(scope="module")
def servers(tmp_path_factory, keystone, identity, migrated_database):
    """Two, on one PostgreSQL."""
    domains = {"user_domain_name": "Default", "project_domain_name": "Default"}
    account = {"auth_type": "password", "auth_url": keystone.url, "token_cache_time": CACHE_SECONDS, **ADMIN, **domains}
    database = migrated_database()
    with ExitStack() as stack:
        both = [stack.enter_context(closing(Cloud(tmp_path_factory.mktemp("server"), database))) for _ in range(2)]
        for cloud in both:
            cloud.start(default={"auth_strategy": "keystone"}, keystone_authtoken=account)
            cloud.admin = replace(identity, url=cloud.url)
        yield both


@pytest.fixture
def visitor(servers):
    with Visitor(servers[0]) as visitor:
        yield visitor


def enter(visitor, user, password="secret", **more):
    return visitor.post(
        f"{visitor.url}/login", {"user": user, "password": password, "csrf": visitor.csrf("/login")} | more
    )


def account(identity, name, role, domain_id="default", has_default=False):
    """A user, with that role in a project of its own. Returns both."""
    project = identity.create("v3/projects", name=f"{name}-shop", domain_id=domain_id)
    default = {"default_project_id": project["id"]} if has_default else {}
    user = identity.create("v3/users", default, name=name, password="secret", domain_id=domain_id)
    (role,) = identity.get(f"/v3/roles?name={role}")
    identity.expect(204, "PUT", f"/v3/projects/{project['id']}/users/{user['id']}/roles/{role['id']}")
    return user, project


def test_an_administrator_sees_the_fleet_and_acts_on_it(visitor, servers):
    host = servers[0].join("host1")

    assert enter(visitor, "admin", "wrong").status_code == 401
    assert not visitor.is_logged_in
    assert "host1" in enter(visitor, "admin").text
    assert visitor.post(f"{visitor.url}/hosts/{host.id}/cordon", {"cordoned": "True", "csrf": visitor.csrf()}).ok
    assert servers[0].admin.get(f"/hosts/{host.id}")["cordoned"]
    for tab in visitor.open().one("tabs").all("a"):
        visitor.open(tab["href"])


@pytest.mark.parametrize("role", ["member", "reader"])
def test_a_tenant_gets_its_default_project_and_every_tab_that_it_is_offered(visitor, servers, identity, role):
    _, project = account(identity, role, role, has_default=True)
    servers[0].admin.create("networks", name=f"net-of-{role}", project_id=project["id"])
    servers[0].admin.create("networks", name="net-of-another")

    assert enter(visitor, role).ok

    text = " ".join(visitor.open(tab["href"]).text for tab in visitor.open().one("tabs").all("a"))
    assert (f"net-of-{role}" in text, "net-of-another" in text) == (True, False)
    assert visitor.get(f"{visitor.url}/map").status_code == 403
    assert visitor.post(f"{visitor.url}/rebalance", {"csrf": visitor.csrf()}).status_code == 403


def test_a_user_of_another_domain_names_it_and_a_project_that_it_has_a_role_in(visitor, identity):
    account(identity, "ann", "member", identity.create("v3/domains", name="east")["id"])

    for given in ({"project": "ann-shop"}, {"domain": "east"}, {"domain": "east", "project": "admin"}):
        assert enter(visitor, "ann", **given).status_code == 401, given
    assert not visitor.is_logged_in
    assert "ann-shop" in enter(visitor, "ann", domain="east", project="ann-shop").text


def test_a_user_who_is_disabled_is_sent_to_the_login(visitor, identity):
    user, _ = account(identity, "bob", "member", has_default=True)
    enter(visitor, "bob")
    assert visitor.is_logged_in

    identity.expect(200, "PATCH", f"/v3/users/{user['id']}", {"user": {"enabled": False}})

    wait_for(lambda: not visitor.is_logged_in, "the cached answer to end")
    assert enter(visitor, "bob").status_code == 401


def test_a_second_login_works_and_logging_out_ends_the_session_at_every_server(visitor, servers):
    enter(visitor, "admin")
    enter(visitor, "admin", project="admin")  # It revokes the first token.
    with Visitor(servers[0]) as here, Visitor(servers[1]) as there:
        for copy in (here, there):
            copy.cookies.update(visitor.cookies)
            assert copy.is_logged_in

        visitor.log_out()

        assert not here.is_logged_in
        wait_for(lambda: not there.is_logged_in, "the other server's cached answer to end")


def test_an_outage_of_keystone_is_no_wrong_password_and_ends_no_session(visitor, servers, keystone):
    enter(visitor, "admin")

    keystone.close()
    try:
        with Visitor(servers[0]) as newcomer:
            assert enter(newcomer, "admin").status_code == 503
        wait_for(lambda: visitor.get(visitor.url).status_code == 503, "the cached answer to end")
        assert visitor.log_out().status_code == 503
    finally:
        keystone.start()

    assert visitor.is_logged_in
