"""`auth_strategy = keystone`, against the real Keystone, with simulated hosts."""

from contextlib import closing
from dataclasses import replace

import pytest

from netmuster.client.waiting import wait_for
from netmuster.lab.processes import free_port
from tests.conformance.keystone import ADMIN, Keystone
from tests.conformance.selection import WITH_KEYSTONE
from tests.conformance.tempest_run import simulated_settings
from tests.console.visitor import Visitor
from tests.support.cloud import Cloud
from tests.support.http import log_in

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def keystone(tmp_path_factory):
    with closing(Keystone(tmp_path_factory.mktemp("keystone"), free_port()).start()) as keystone:
        yield keystone


@pytest.fixture
def cloud(tmp_path, keystone):
    domains = {"user_domain_name": "Default", "project_domain_name": "Default"}
    account = {"auth_type": "password", "auth_url": keystone.url, "token_cache_time": 2, **ADMIN, **domains}
    with closing(Cloud(tmp_path / "server")) as cloud:
        cloud.start(default={"auth_strategy": "keystone"}, keystone_authtoken=account)
        cloud.admin = replace(log_in(keystone.url, **ADMIN), url=cloud.url)
        yield cloud


@pytest.fixture(scope="module")
def service(keystone):
    return log_in(keystone.url, **ADMIN).create("v3/services", type="network", name="netmuster")


@pytest.mark.parametrize("group", WITH_KEYSTONE)
def test_tempest(cloud, keystone, service, run_group, group):
    identity = log_in(keystone.url, **ADMIN)
    where = {"service_id": service["id"], "interface": "public", "url": cloud.url, "region_id": "RegionOne"}
    endpoint = identity.create("v3/endpoints", **where)
    try:
        run_group(group, simulated_settings(cloud, ADMIN | {"auth_url": f"{keystone.url}/v3"}))
    finally:
        identity.expect(204, "DELETE", f"/v3/endpoints/{endpoint['id']}")


def test_roles_are_keystone_s_and_a_revoked_token_soon_ends(cloud, keystone):
    identity = log_in(keystone.url, **ADMIN)
    user, (role,) = identity.create("v3/users", name="ann", password="secret"), identity.get("/v3/roles?name=reader")
    identity.expect(204, "PUT", f"/v3/projects/{identity.project_id}/users/{user['id']}/roles/{role['id']}")
    reader = replace(log_in(keystone.url, "ann", "secret", "admin"), url=cloud.url)

    assert reader.get("/networks") == []
    reader.refused(403, "POST", "/networks", {"network": {}})
    for token in (None, "junk", "two words"):
        replace(reader, token=token).refused(401, "GET", "/networks")
    cloud.anonymous.expect(404, "POST", "/v3/auth/tokens")

    identity.expect(204, "DELETE", "/v3/auth/tokens", headers={"X-Subject-Token": reader.token})
    wait_for(lambda: reader.request("GET", "/networks").status_code == 401, "the cached answer to end")


def test_logging_out_of_the_console_revokes_the_token_in_keystone(cloud, keystone):
    with Visitor(cloud) as visitor:
        form = {"user": ADMIN["username"], "password": ADMIN["password"], "csrf": visitor.csrf("/login")}
        assert visitor.post(f"{visitor.url}/login", form).url == visitor.url
        token = visitor.cookies["netmuster_token"]

        assert visitor.post(f"{visitor.url}/logout", {"csrf": visitor.csrf()}).url.endswith("/login")

    replace(cloud.admin, token=token).refused(401, "GET", "/networks")
    log_in(keystone.url, **ADMIN).expect(404, "GET", "/v3/auth/tokens", headers={"X-Subject-Token": token})


def test_keystone_is_asked_whether_a_project_exists(cloud, keystone):
    project = log_in(keystone.url, **ADMIN).create("v3/projects", name="shop")

    assert cloud.admin.create("networks", project_id=project["id"])["project_id"] == project["id"]
    for invented in "shop", "..", "a/b", f"{project['id']}?":
        body = {"networks": [{}, {"tenant_id": invented}]}
        assert cloud.admin.refused(400, "POST", "/networks", body)["type"] == "ProjectNotFound"
        assert cloud.admin.get(f"/security-groups?project_id={invented}") == []
    assert [each["name"] for each in cloud.admin.get(f"/security-groups?project_id={project['id']}")] == ["default"]


def test_an_outage_is_503_and_mends_itself(cloud, keystone):
    assert cloud.admin.get("/networks") == []

    keystone.close()
    try:
        wait_for(lambda: not cloud.admin.request("GET", "/networks").ok, "the cached answer to end")
        reply = cloud.admin.request("GET", "/networks")
    finally:
        keystone.start()

    assert (reply.status_code, "Retry-After" in reply.headers) == (503, True)
    assert cloud.admin.get("/networks") == []
