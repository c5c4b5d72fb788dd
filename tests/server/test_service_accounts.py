"""The `service` role, service tokens and access rules, with the built-in identity."""

import pytest

from tests.server.test_application_credentials import TOKENS, Owner


def rule(method, path, service="network"):
    return {"service": service, "method": method, "path": path}


def test_the_service_role_binds_any_port_and_reads_what_is_around_it_and_no_more(cloud):
    cloud.join("a")
    service, (network, subnet) = cloud.account("service", "services"), cloud.member.network_with_subnet()
    port = cloud.member.create("ports", network_id=network["id"])

    assert service.update("ports", port["id"], {"binding:host_id": "a"})["binding:vif_type"] == "bridge"
    assert service.get(f"/networks/{network['id']}")["provider:network_type"] == "vxlan"
    for path in (f"/subnets/{subnet['id']}", f"/quotas/{port['project_id']}", "/security-groups", "/extensions"):
        assert service.get(path)
    for method, path in (("DELETE", f"/networks/{network['id']}"), ("GET", "/routers"), ("POST", "/join_tokens")):
        service.refused(403, method, path)
    service.expect(403, "GET", "/v3/users")


@pytest.mark.parametrize(
    ("pattern", "allowed"),
    [
        ("/v2.0/networks", ["/networks", "/networks.json", "/networks/", "/networks?name=x"]),
        ("/v2.0/networks/*", ["/networks/ID"]),
        ("/v2.0/networks/{network_id}/tags", ["/networks/ID/tags"]),
        ("/v2.0/networks/**", ["/networks/ID", "/networks/ID/tags"]),
        ("/**/tags", ["/networks/ID/tags"]),
        ("/v2.0/network.", []),
    ],
)
def test_access_rules_let_through_only_what_they_name(shared_cloud, pattern, allowed):
    owner = Owner(shared_cloud)
    id = owner.api.create("networks")["id"]
    api = owner.log_in(owner.make(access_rules=[rule("GET", pattern), rule("POST", "/**", "identity")]))
    paths = (
        "/networks",
        "/networks.json",
        "/networks/",
        "/networks?name=x",
        "/networks/ID",
        "/networks/ID/tags",
        "/ports",
    )

    statuses = {path: api.request("GET", path.replace("ID", id)).status_code for path in paths}

    assert statuses == {path: 200 if path in allowed else 401 for path in paths}
    assert "access rule" in api.refused(401, "POST", "/networks", {"network": {}})["message"]


def test_access_rules_hold_for_an_administrator_and_yield_only_to_a_service_token(cloud):
    owner, service = Owner(cloud, "admin"), cloud.account("service", "services")
    credential = owner.make(access_rules=[rule("GET", "/v2.0/ports")])
    api = owner.log_in(credential)

    assert owner.api.get(f"/v3/users/{owner.user['id']}/access_rules") == credential["access_rules"]
    again = owner.make("again", access_rules=[{"id": credential["access_rules"][0]["id"]}])
    assert again["access_rules"] == credential["access_rules"]
    for path in ("^/metrics", "/v3/users", "/hosts"):
        api.expect(401, "GET", path)
    for token, status in ((service.token, 200), (cloud.member.token, 401), ("junk", 401)):
        api.expect(status, "GET", "/networks", headers={"X-Service-Token": token})
    subject = {"X-Subject-Token": api.token}
    cloud.admin.expect(404, "GET", TOKENS, headers=subject)
    cloud.admin.expect(200, "GET", TOKENS, headers=subject | {"OpenStack-Identity-Access-Rules": "1.0"})
