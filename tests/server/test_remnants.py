"""Nothing that a host may still answer for is given to another, until that host confirms."""

import pytest

from netmuster.client.waiting import wait_for
from netmuster.model.wanted import Port
from netmuster.server.store.tables import remnants
from netmuster.services.routers.model import FloatingIp

pytestmark = pytest.mark.slow

HOST = "binding:host_id"
FLAT = {"provider:network_type": "flat", "provider:physical_network": "public"}
UNCONFIRMED = "a host has yet to confirm"


def address_of(port):
    return port["fixed_ips"][0]["ip_address"]


def refusal(caller, collection, **values):
    return caller.refused(409, "POST", f"/{collection}", {collection[:-1]: values})


def await_confirmation(cloud):
    wait_for(lambda: not cloud.rows(remnants), "the host to confirm")


class Edge:
    """A public network with few addresses, and a router on `host` with a floating IP for one port."""

    def __init__(self, cloud, host, cidr="10.0.0.0/24", public_id=None):
        admin = cloud.admin
        pools = [{"start": "198.18.0.2", "end": "198.18.0.5"}]
        self.public_id = public_id or admin.create("networks", FLAT | {"router:external": True})["id"]
        if not public_id:
            subnet = {"cidr": "198.18.0.0/24", "ip_version": 4, "enable_dhcp": False, "allocation_pools": pools}
            admin.create("subnets", subnet, network_id=self.public_id)
        self.router = admin.create("routers")
        admin.expect(
            201, "POST", f"/agents/{host.agent('L3 agent')['id']}/l3-routers", {"router_id": self.router["id"]}
        )
        admin.update("routers", self.router["id"], external_gateway_info={"network_id": self.public_id})
        self.interface = admin.router_port(cidr, self.router)
        self.port = admin.create("ports", network_id=self.interface["network_id"])


@pytest.mark.parametrize("how", ["deleted", "unbound and deleted", "given another address"])
def test_a_guest_s_address_waits_for_its_host(cloud, how):
    admin, host = cloud.admin, cloud.join("a")
    network, _ = admin.network_with_subnet(enable_dhcp=False)
    port = admin.create("ports", {HOST: "a"}, network_id=network["id"])
    host.die()

    if how == "given another address":
        admin.update("ports", port["id"], fixed_ips=[{"ip_address": "10.0.0.99"}])
    else:
        admin.update("ports", port["id"], {HOST: "" if "unbound" in how else "a"})
        admin.delete("ports", port["id"])

    same = {"network_id": network["id"], "fixed_ips": port["fixed_ips"]}
    assert address_of(admin.create("ports", network_id=network["id"])) != address_of(port)
    assert UNCONFIRMED in refusal(admin, "ports", **same)["message"]
    assert address_of(port) in admin.get(f"/hosts/{host.id}")["warnings"][0]
    host.start()
    admin.create("ports", same)


def test_a_mac_and_a_segment_wait_too(cloud):
    admin, host = cloud.start(ml2_type_vxlan={"vni_ranges": ["7:8"]}).admin, cloud.join("a")
    overlay, flat = admin.create("networks"), admin.create("networks", FLAT)
    ports = [admin.create("ports", {HOST: "a"}, network_id=each["id"]) for each in (overlay, flat)]
    host.die()

    for port in ports:
        admin.delete("ports", port["id"])
        error = refusal(admin, "ports", network_id=port["network_id"], mac_address=port["mac_address"])
        assert (error["type"], UNCONFIRMED in error["message"]) == ("MacAddressInUse", True)
        admin.delete("networks", port["network_id"])

    vni = "provider:segmentation_id"
    assert admin.create("networks")[vni] != overlay[vni]
    assert [refusal(admin, "networks", **it)["type"] for it in ({}, FLAT)] == ["TunnelIdInUse", "FlatNetworkInUse"]
    host.start()
    assert admin.create("networks")[vni] == overlay[vni]
    admin.create("networks", FLAT)


def test_what_a_live_host_had_can_be_made_again_at_once(cloud):
    admin, _ = cloud.admin, cloud.join("a")
    only = {"enable_dhcp": False, "allocation_pools": [{"start": "10.0.0.9", "end": "10.0.0.9"}]}

    for _ in range(3):
        network, _ = admin.network_with_subnet(network=FLAT, **only)
        for asked in ({}, {}, {"fixed_ips": [{"ip_address": "10.0.0.9"}]}, *[{"mac_address": "02:00:00:00:00:01"}] * 2):
            admin.delete("ports", admin.create("ports", asked | {HOST: "a"}, network_id=network["id"])["id"])
        admin.delete("networks", network["id"])

    await_confirmation(cloud)


def test_a_port_keeps_its_own_when_it_leaves_a_dead_host(cloud):
    admin, host, _ = cloud.admin, cloud.join("a"), cloud.join("b")
    port = admin.create("ports", {HOST: "a"}, network_id=admin.network_with_subnet()[0]["id"])
    host.die()

    admin.update("ports", port["id"], {HOST: "b"}, fixed_ips=[{"ip_address": "10.0.0.99"}])

    assert admin.update("ports", port["id"], fixed_ips=port["fixed_ips"])["fixed_ips"] == port["fixed_ips"]


def test_what_a_retired_host_had_is_given_out_last(cloud):
    admin, host = cloud.admin, cloud.join("a")
    network, _ = admin.network_with_subnet("10.0.0.0/29", enable_dhcp=False)
    port = admin.create("ports", {HOST: "a"}, network_id=network["id"])
    host.die()
    admin.delete("ports", port["id"])

    admin.delete("hosts", host.id)

    given = [address_of(admin.create("ports", network_id=network["id"])) for _ in range(5)]
    assert given.index(address_of(port)) == 4


def test_a_floating_ip_and_a_gateway_wait_for_the_host_of_their_deleted_router(cloud):
    admin, host = cloud.admin, cloud.join("a")
    edge = Edge(cloud, host)
    floating = admin.create("floatingips", floating_network_id=edge.public_id, port_id=edge.port["id"])
    host.die()

    admin.delete("floatingips", floating["id"])
    admin.update("routers", edge.router["id"], external_gateway_info=None)

    made = [cloud.member.create("floatingips", floating_network_id=edge.public_id) for _ in range(2)]
    assert [each["floating_ip_address"] for each in made] == ["198.18.0.4", "198.18.0.5"]
    error = refusal(cloud.member, "floatingips", floating_network_id=edge.public_id)
    assert UNCONFIRMED in error["message"]
    host.start()
    cloud.member.create("floatingips", floating_network_id=edge.public_id)


@pytest.mark.parametrize("end", ["its host returns", "its router fails over"])
def test_a_floating_ip_comes_to_another_router_only_once_the_last_cannot_answer(cloud, end):
    admin, a, b = cloud.admin, cloud.join("a"), cloud.join("b")
    old = Edge(cloud, a)
    new = Edge(cloud, b, "10.1.0.0/24", old.public_id)
    id = admin.create("floatingips", floating_network_id=old.public_id, port_id=old.port["id"])["id"]
    cloud.settle()
    a.die()

    admin.update("floatingips", id, port_id=new.port["id"])

    cloud.settle()
    assert (b.wanted(FloatingIp), admin.get(f"/floatingips/{id}")["status"]) == ({}, "DOWN")
    if end == "its host returns":
        a.start()
    else:
        admin.update("hosts", a.id, fenced=True)
    wait_for(lambda: admin.get(f"/floatingips/{id}")["status"] == "ACTIVE", "the floating IP")
    assert b.wanted(FloatingIp)[id].router_id == new.router["id"]


def test_a_router_takes_a_gateway_address_at_once_and_claims_it_from_the_last(cloud):
    admin, a, b = cloud.admin, cloud.join("a"), cloud.join("b")
    old = Edge(cloud, a)
    cloud.settle()
    token, subnet = a.wanted(Port)[old.interface["id"]].token, {"subnet_id": old.port["fixed_ips"][0]["subnet_id"]}
    a.die()

    admin.expect(200, "PUT", f"/routers/{old.router['id']}/remove_router_interface", subnet)
    added = admin.expect(200, "PUT", f"/routers/{admin.create('routers')['id']}/add_router_interface", subnet)

    cloud.settle()
    assert b.wanted(Port)[added["port_id"]].claims == (token,)
    a.start()
    wait_for(lambda: not b.wanted(Port)[added["port_id"]].claims, "the claim to end")
    await_confirmation(cloud)


def test_a_dhcp_server_that_is_made_again_has_the_address_that_guests_know(cloud):
    admin, _ = cloud.admin, cloud.join("a")
    admin.network_with_subnet()
    (port,) = admin.get("/ports")

    admin.delete("ports", port["id"])

    assert [each["fixed_ips"] for each in admin.get("/ports")] == [port["fixed_ips"]]


def test_a_reboot_leaves_nothing_to_hold_back(cloud):
    admin, host = cloud.admin, cloud.join("a")
    port = admin.router_port()
    host.die()
    rebooted = cloud.new_host("a", identity=host.identity)
    rebooted.simulated._machine = "after the reboot"
    rebooted.simulated.link.latest = rebooted.simulated.report()
    assert rebooted.start().wanted(Port)[port["id"]].claims

    admin.expect(200, "PUT", f"/routers/{port['device_id']}/remove_router_interface", {"port_id": port["id"]})

    await_confirmation(cloud)
