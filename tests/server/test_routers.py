"""Routers and floating IPs through the API. Tempest covers the common paths; these are the guards."""

import pytest


class Edge:
    """A member's router, between a subnet with one port and an external network."""

    def __init__(self, cloud):
        self.admin, self.member = cloud.admin, cloud.member
        external = {"router:external": True}
        self.public, self.public_subnet = self.admin.network_with_subnet("192.0.2.0/24", external, enable_dhcp=False)
        self.network, self.subnet = self.member.network_with_subnet()
        self.router = self.member.create("routers", external_gateway_info={"network_id": self.public["id"]})
        self.path = f"/routers/{self.router['id']}"
        self.interface = self.member.expect(
            200, "PUT", f"{self.path}/add_router_interface", {"subnet_id": self.subnet["id"]}
        )
        self.port = self.member.create("ports", network_id=self.network["id"])

    def floating_ip(self, **values):
        return self.member.create("floatingips", floating_network_id=self.public["id"], **values)

    def refusal(self, status, method, path, body=None):
        return self.member.refused(status, method, path, body)["type"]


@pytest.fixture
def edge(shared_cloud):
    return Edge(shared_cloud)


def test_what_a_floating_ip_needs_cannot_be_taken_away(edge):
    floating = edge.floating_ip(port_id=edge.port["id"])
    assert (floating["router_id"], floating["fixed_ip_address"]) == (edge.router["id"], "10.0.0.2")
    remove = f"{edge.path}/remove_router_interface", {"subnet_id": edge.subnet["id"]}

    assert edge.refusal(409, "PUT", *remove) == "RouterInterfaceInUseByFloatingIP"
    assert "InUseByFloatingIp" in edge.refusal(409, "PUT", edge.path, {"router": {"external_gateway_info": None}})
    edge.admin.refused(409, "PUT", f"/networks/{edge.public['id']}", {"network": {"router:external": False}})
    edge.admin.refused(409, "DELETE", f"/subnets/{edge.public_subnet['id']}")

    edge.member.delete("ports", edge.port["id"])
    assert edge.member.get(f"/floatingips/{floating['id']}").items() >= {"port_id": None, "status": "DOWN"}.items()
    edge.member.expect(200, "PUT", *remove)
    edge.member.delete("routers", edge.router["id"])
    assert [port["device_owner"] for port in edge.admin.get(f"/ports?network_id={edge.public['id']}")] == [
        "network:floatingip"
    ]


def test_an_address_has_one_floating_ip_and_loses_it_when_it_changes(edge):
    floating = edge.floating_ip(port_id=edge.port["id"])
    again = {"floatingip": {"floating_network_id": edge.public["id"], "port_id": edge.port["id"]}}
    assert edge.refusal(409, "POST", "/floatingips", again) == "FloatingIPPortAlreadyAssociated"

    edge.member.update("ports", edge.port["id"], fixed_ips=[{"ip_address": "10.0.0.77"}])

    assert edge.member.get(f"/floatingips/{floating['id']}")["port_id"] is None


def test_a_routers_ports_and_gateway_address_are_not_to_be_changed_behind_its_back(edge):
    port = f"/ports/{edge.interface['port_id']}"

    assert edge.refusal(409, "DELETE", port) == "ServicePortInUse"
    for change in ({"device_id": ""}, {"fixed_ips": [{"ip_address": "10.0.0.99"}]}):
        assert edge.refusal(409, "PUT", port, {"port": change}) == "ServicePortInUse"
    assert (
        edge.refusal(409, "PUT", f"/subnets/{edge.subnet['id']}", {"subnet": {"gateway_ip": None}}) == "GatewayIpInUse"
    )
    assert edge.refusal(409, "DELETE", edge.path) == "RouterInUse"


@pytest.mark.parametrize("nexthop", ["10.9.9.9", "10.0.0.1", "10.0.0.255", "fd00::1", "10.0.0.9%x", "10.0.0.9 dev lo"])
def test_a_next_hop_must_be_a_neighbour(edge, nexthop):
    edge.refusal(400, "PUT", edge.path, {"router": {"routes": [{"destination": "172.16.0.0/24", "nexthop": nexthop}]}})


def test_routes_can_be_changed_one_at_a_time_and_hold_their_interface(edge):
    first, second = ({"destination": f"172.{n}.0.0/24", "nexthop": "10.0.0.9"} for n in (16, 17))

    def change(verb, *routes):
        return edge.member.expect(200, "PUT", f"{edge.path}/{verb}_extraroutes", {"router": {"routes": routes}})[
            "router"
        ]["routes"]

    assert (change("add", first), change("add", first, second), change("remove", first)) == (
        [first],
        [first, second],
        [second],
    )
    remove = f"{edge.path}/remove_router_interface", {"port_id": edge.interface["port_id"]}
    assert edge.refusal(409, "PUT", *remove) == "RouterInterfaceInUseByRoute"


@pytest.mark.parametrize("choice", [{"enable_snat": False}, {"external_fixed_ips": [{"ip_address": "192.0.2.77"}]}])
def test_only_an_administrator_chooses_snat_or_the_gateways_address(edge, choice):
    body = {"router": {"external_gateway_info": {"network_id": edge.public["id"], **choice}}}

    edge.refusal(403, "PUT", edge.path, body)

    chosen = edge.admin.expect(200, "PUT", edge.path, body)["router"]["external_gateway_info"]
    assert chosen != edge.router["external_gateway_info"]
    assert (
        edge.member.update("routers", edge.router["id"], external_gateway_info=chosen)["external_gateway_info"]
        == chosen
    )


def test_another_project_can_use_none_of_it(edge, shared_cloud):
    other = shared_cloud.account("member", "other")
    own = f"/routers/{other.create('routers')['id']}/add_router_interface"
    _, shared = edge.admin.network_with_subnet("10.5.0.0/24", {"shared": True})

    other.refused(404, "PUT", own, {"subnet_id": edge.subnet["id"]})
    other.refused(404, "PUT", own, {"port_id": edge.port["id"]})
    other.refused(400, "PUT", own, {"subnet_id": shared["id"]})
    other.refused(404, "PUT", f"{edge.path}/remove_router_interface", {"subnet_id": edge.subnet["id"]})
    other.refused(
        404,
        "POST",
        "/floatingips",
        {"floatingip": {"floating_network_id": edge.public["id"], "port_id": edge.port["id"]}},
    )

    network, _ = other.network_with_subnet("10.6.0.0/24")
    other.create(
        "ports", network_id=network["id"], device_owner="network:router_interface", device_id=edge.router["id"]
    )
    edge.member.expect(200, "PUT", f"{edge.path}/remove_router_interface", {"subnet_id": edge.subnet["id"]})
    edge.member.delete("routers", edge.router["id"])  # The impostor was never one of its ports.


def test_a_gateway_takes_an_address_from_a_subnet_that_comes_later(edge):
    public = edge.admin.create("networks", {"router:external": True})
    router = edge.member.create("routers", external_gateway_info={"network_id": public["id"]})

    edge.admin.create("subnets", network_id=public["id"], cidr="203.0.113.0/24", ip_version=4, enable_dhcp=False)

    (ip,) = edge.member.get(f"/routers/{router['id']}")["external_gateway_info"]["external_fixed_ips"]
    assert ip["ip_address"] == "203.0.113.2"


def test_a_floating_ip_is_not_for_a_router_s_own_port(cloud):
    public, _ = cloud.admin.network_with_subnet("198.18.0.0/24", {"router:external": True}, enable_dhcp=False)
    port = cloud.member.router_port(
        router=cloud.member.create("routers", external_gateway_info={"network_id": public["id"]})
    )

    body = {"floatingip": {"floating_network_id": public["id"], "port_id": port["id"]}}
    assert "not to a guest" in cloud.member.refused(400, "POST", "/floatingips", body)["message"]


@pytest.mark.parametrize("nexthop", ["10.0.0.255", "255.255.255.255", "224.0.0.1", "127.0.0.1"])
def test_a_host_route_leads_to_a_machine(shared_cloud, nexthop):
    _, subnet = shared_cloud.member.network_with_subnet()

    body = {"subnet": {"host_routes": [{"destination": "10.9.0.0/24", "nexthop": nexthop}]}}
    assert nexthop in shared_cloud.member.refused(400, "PUT", f"/subnets/{subnet['id']}", body)["message"]


def test_a_floating_ip_describes_its_port_to_those_who_may_see_that(edge, shared_cloud):
    floating = edge.floating_ip(port_id=edge.port["id"])
    keys = ("name", "network_id", "mac_address", "admin_state_up", "status", "device_id", "device_owner")
    assert floating["port_details"] == {key: edge.port[key] for key in keys}
    assert edge.member.update("floatingips", floating["id"], port_id=None)["port_details"] is None

    stranger = shared_cloud.account("member", "strangers")
    theirs = stranger.create("floatingips", floating_network_id=edge.public["id"])
    assert edge.admin.update("floatingips", theirs["id"], port_id=edge.port["id"])["port_details"]
    assert stranger.get(f"/floatingips/{theirs['id']}")["port_details"] is None


@pytest.mark.parametrize("fails_over", [True, False])
def test_ha_and_distributed_say_what_is_so(cloud, fails_over):
    admin = cloud.start(default={"allow_automatic_l3agent_failover": fails_over}).admin

    router = admin.create("routers", ha=fails_over, distributed=False)

    assert (router["ha"], router["distributed"], admin.create("routers")["ha"]) == (fails_over, False, fails_over)
    assert ("l3-ha" in [each["alias"] for each in admin.get("/extensions")]) == fails_over
    assert "ha" not in cloud.member.create("routers", distributed=False)
    cloud.member.refused(403, "POST", "/routers", {"router": {"ha": fails_over}})
    for request in (("POST", "/routers"), ("PUT", f"/routers/{router['id']}")):
        assert admin.request(*request, {"router": {"ha": True}}).ok == fails_over
        assert "cannot be distributed" in admin.refused(400, *request, {"router": {"distributed": True}})["message"]


def test_a_member_gets_one_public_address_for_a_router_and_one_for_a_floating_ip(edge):
    public, member = edge.public["id"], edge.member
    second = edge.admin.create("subnets", network_id=public, cidr="198.51.100.0/24", ip_version=4, enable_dhcp=False)
    own = edge.router["external_gateway_info"]["external_fixed_ips"]
    holder = edge.admin.get(f"/ports?device_id={edge.floating_ip()['id']}")[0]
    (gateway,) = edge.admin.get(f"/ports?device_id={edge.router['id']}&network_id={public}")
    more = [*own, {"subnet_id": second["id"]}]

    for status, method, path, body in [
        (
            403,
            "PUT",
            edge.path,
            {"router": {"external_gateway_info": {"network_id": public, "external_fixed_ips": more}}},
        ),
        (
            403,
            "POST",
            "/routers",
            {"router": {"external_gateway_info": {"network_id": public, "external_fixed_ips": more}}},
        ),
        (404, "PUT", f"/ports/{gateway['id']}", {"port": {"fixed_ips": more}}),
        (404, "PUT", f"/ports/{holder['id']}", {"port": {"fixed_ips": more}}),
        (404, "PUT", f"{edge.path}/add_router_interface", {"port_id": holder["id"]}),
        (404, "PUT", f"{edge.path}/remove_router_interface", {"port_id": gateway["id"]}),
    ]:
        member.refused(status, method, path, body)
    assert member.request("PUT", f"{edge.path}/add_router_interface", {"subnet_id": second["id"]}).status_code in (
        400,
        404,
    )
    for info in (
        {"network_id": public, "external_fixed_ips": []},
        None,
        {"network_id": public},
        {"network_id": public},
    ):
        member.update("routers", edge.router["id"], external_gateway_info=info)

    assert [len(port["fixed_ips"]) for port in edge.admin.get(f"/ports?network_id={public}")] == [1, 1]


@pytest.mark.parametrize("collection", ["routers", "floatingips"])
def test_a_network_is_external_only_for_those_it_is_granted_to_and_stays_so_while_used(shared_cloud, collection):
    admin, member, stranger = shared_cloud.admin, shared_cloud.member, shared_cloud.account("member", "strangers")
    id = admin.network_with_subnet("192.0.2.0/24", {"shared": True}, enable_dhcp=False)[0]["id"]
    policy = {"object_type": "network", "object_id": id, "action": "access_as_external"}
    own, spare = (
        "/rbac-policies/"
        + admin.expect(201, "POST", "/rbac-policies", {"rbac_policy": policy | {"target_tenant": project}})[
            "rbac_policy"
        ]["id"]
        for project in (member.project_id, admin.project_id)
    )
    values = {"external_gateway_info": {"network_id": id}} if collection == "routers" else {"floating_network_id": id}

    made = member.create(collection, values)

    refusal = stranger.refused(400, "POST", f"/{collection}", {collection[:-1]: values})
    assert "not an external network for this project" in refusal["message"]
    for request in (("DELETE", own), ("PUT", own, {"rbac_policy": {"target_tenant": stranger.project_id}})):
        assert admin.refused(409, *request)["type"] == "RbacPolicyInUse"
    switch_off = {"network": {"router:external": False}}
    assert admin.refused(409, "PUT", f"/networks/{id}", switch_off)["type"] == "ExternalNetworkInUse"
    admin.expect(204, "DELETE", spare)
    member.delete(collection, made["id"])
    admin.expect(204, "DELETE", own)


def test_a_router_has_a_standby_only_while_it_is_ha(cloud):
    cloud.join("a"), cloud.join("b")
    router = cloud.admin.create("routers", ha=False)
    cloud.admin.router_port(router=router)
    cloud.await_calm()
    assert list(cloud.assignments(router).values()) == [None]

    for ha in (True, False):
        assert cloud.admin.update("routers", router["id"], ha=ha)["ha"] == ha
        assert all(cloud.assignments(router).values()) == ha


def test_an_ipv6_gateway_may_be_the_first_address_of_its_prefix(shared_cloud):
    admin, pools = shared_cloud.admin, [{"start": "fd00:7::1", "end": "fd00:7::ffff:ffff:ffff:ffff"}]
    network, subnet = admin.network_with_subnet("fd00:7::/64", gateway_ip="fd00:7::", enable_dhcp=False)
    router, first = admin.create("routers"), [{"subnet_id": subnet["id"], "ip_address": "fd00:7::"}]
    interface = {"subnet_id": subnet["id"]}

    added = admin.expect(200, "PUT", f"/routers/{router['id']}/add_router_interface", interface)

    assert (admin.get(f"/ports/{added['port_id']}")["fixed_ips"], subnet["allocation_pools"]) == (first, pools)
    details = admin.get(f"/network-ip-availabilities/{network['id']}")["ip_availability_details"]
    assert (details["used_ips_in_subnet"], details["used_ips_in_allocation_pool"]) == (1, 0)

    # An appliance may hold it too, and keeps it when the gateway changes. No other port can then have it.
    admin.expect(200, "PUT", f"/routers/{router['id']}/remove_router_interface", interface)
    port = admin.create("ports", network_id=network["id"], fixed_ips=[{"ip_address": "fd00:7::"}])
    admin.update("subnets", subnet["id"], gateway_ip=None)
    assert admin.update("ports", port["id"], fixed_ips=[*first, interface])["fixed_ips"][:1] == first
    details = admin.get(f"/network-ip-availabilities/{network['id']}")["ip_availability_details"]
    assert (details["used_ips_in_subnet"], details["used_ips_in_allocation_pool"]) == (2, 1)
    admin.delete("ports", port["id"])
    admin.refused(400, "POST", "/ports", {"port": {"network_id": network["id"], "fixed_ips": first}})
