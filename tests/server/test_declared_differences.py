"""The answers that docs/api.md lists under its differences from the specifications, where no story has them."""

import pytest

NOBODY = "00000000-0000-4000-8000-000000000000"


@pytest.fixture(scope="module")
def host(shared_cloud):
    return shared_cloud.join("a")


def test_each_agent_is_named_after_netmuster(shared_cloud, host):
    binaries = {agent["binary"] for agent in shared_cloud.admin.get("/agents")}

    assert binaries == {"midolman", *(f"netmuster-{role}-agent" for role in ("dhcp", "l3", "l2", "lbaas"))}


def test_what_is_unknown_to_a_scheduler(shared_cloud, host):
    admin = shared_cloud.admin
    for kind, path, name, removal in ("DHCP", "dhcp-networks", "network", 409), ("L3", "l3-routers", "router", 404):
        hosted = f"/agents/{host.agent(f'{kind} agent')['id']}/{path}"

        admin.refused(removal, "DELETE", f"{hosted}/{NOBODY}")
        admin.refused(404, "POST", hosted, {f"{name}_id": NOBODY})
        admin.refused(404, "DELETE", f"/agents/{NOBODY}/{path}/{NOBODY}")
        admin.refused(404, "GET", f"/agents/{NOBODY}/{path}")
        assert admin.get(f"/{name}s/{NOBODY}/{kind.lower()}-agents") == []
    admin.refused(404, "GET", f"/lb/pools/{NOBODY}/loadbalancer-agent")


@pytest.mark.parametrize("change", [{"network_type": "local"}, {"physical_network": "a"}, {"segmentation_id": 7}])
def test_provider_attributes_cannot_be_updated(shared_cloud, change):
    network, body = shared_cloud.admin.create("networks"), {f"provider:{key}": it for key, it in change.items()}

    error = shared_cloud.admin.refused(400, "PUT", f"/networks/{network['id']}", {"network": body})

    assert next(iter(body)) in error["message"]
