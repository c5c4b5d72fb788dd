"""While a host is out of touch, what a project gives up there still counts towards its quotas."""

import pytest

from netmuster.client.waiting import wait_for
from netmuster.server.store.tables import remnants
from netmuster.services.quotas.server.tables import held_addresses

pytestmark = pytest.mark.slow
LIMITS = {"floatingip": 3, "router": 3, "external_address": 3}


class Tenant:
    """Each method takes one more public address, in place of the last, and returns the reply."""

    def __init__(self, cloud):
        self._admin, self._api, self._floating = cloud.admin, cloud.member, None
        open_to_all = {"router:external": True, "shared": True}
        self.public, self._subnet = self._admin.network_with_subnet("198.18.0.0/28", open_to_all, enable_dhcp=False)
        self._admin.update("quotas", self._api.project_id, LIMITS)
        self._gateway = {"external_gateway_info": {"network_id": self.public["id"]}}
        self._router = self._api.create("routers", self._gateway)
        inside = self._api.router_port(router=self._router)["network_id"]
        self._guest = self._api.create("ports", network_id=inside)["id"]
        self.port = self._api.create("ports", network_id=self.public["id"])["id"]
        self._admin.update("ports", self.port, {"binding:host_id": "a"})
        cloud.settle()

    def reserved(self, name):
        return self._api.get(f"/quotas/{self._api.project_id}/details")[name]["reserved"]

    def floatingip(self):
        if self._floating:
            self._api.delete("floatingips", self._floating["id"])
        body = {"floatingip": {"floating_network_id": self.public["id"], "port_id": self._guest}}
        self._floating = (reply := self._api.request("POST", "/floatingips", body)).json().get("floatingip")
        return reply

    def router(self):
        self._api.update("routers", self._router["id"], external_gateway_info=None)
        return self._api.request("PUT", f"/routers/{self._router['id']}", {"router": self._gateway})

    def external_address(self):
        self._api.update("ports", self.port, fixed_ips=[])
        body = {"port": {"fixed_ips": [{"subnet_id": self._subnet["id"]}]}}
        return self._api.request("PUT", f"/ports/{self.port}", body)


@pytest.mark.parametrize(
    ("name", "end"), [("floatingip", "returns"), ("router", "returns"), ("external_address", "is retired")]
)
def test_a_member_cannot_use_up_an_external_network_while_a_host_is_dead(cloud, name, end):
    host, tenant = cloud.join("a"), Tenant(cloud)
    take = getattr(tenant, name)
    host.die()

    refusal = [take() for _ in range(12)][-1]

    assert refusal.status_code == 409
    assert f"['{name}']" in (message := refusal.json()["NeutronError"]["message"])
    assert "until their host has confirmed" in message
    assert {it: tenant.reserved(it) for it in LIMITS if tenant.reserved(it)} == {name: 3}
    neighbour = cloud.account("member", "other")
    neighbour.expect(201, "POST", "/floatingips", {"floatingips": [{"floating_network_id": tenant.public["id"]}] * 8})
    for floating in neighbour.get("/floatingips"):
        neighbour.delete("floatingips", floating["id"])

    if end == "returns":
        host.start()
        wait_for(lambda: not cloud.rows(held_addresses), "the host to confirm")
    else:
        cloud.admin.delete("hosts", host.id)
    assert tenant.reserved(name) == 0
    assert take().ok


def test_a_project_at_its_limits_can_swap_what_a_live_host_has(cloud):
    cloud.join("a")
    tenant = Tenant(cloud)
    cloud.admin.update("quotas", cloud.member.project_id, dict.fromkeys(LIMITS, 1))

    for name in ("router", "external_address", "floatingip"):
        assert [getattr(tenant, name)().ok for _ in range(3)] == [True] * 3


def test_to_swap_an_address_in_one_request_holds_one_back_too(cloud):
    host, tenant = cloud.join("a"), Tenant(cloud)
    cloud.admin.update("quotas", cloud.member.project_id, external_address=1)

    def swap(address):
        return "PUT", f"/ports/{tenant.port}", {"port": {"fixed_ips": [{"ip_address": address}]}}

    cloud.admin.expect(200, *swap("198.18.0.13"))
    host.die()
    assert cloud.admin.refused(409, *swap("198.18.0.14"))["type"] == "OverQuota"


def test_an_address_that_is_still_in_use_counts_once(cloud):
    host, tenant = cloud.join("a"), Tenant(cloud)
    floating = tenant.floatingip().json()["floatingip"]
    host.die()

    cloud.member.update("floatingips", floating["id"], port_id=None)

    assert (len(cloud.rows(remnants)), tenant.reserved("floatingip")) == (1, 0)
    cloud.admin.delete("floatingips", floating["id"])
    assert tenant.reserved("floatingip") == 1
