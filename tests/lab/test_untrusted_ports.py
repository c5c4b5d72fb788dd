"""What a project can send to its neighbours through its routers and pools."""

import sys

import pytest

from netmuster.client.api import Client
from netmuster.client.waiting import wait_for
from tests.support.sources import Sources, send_from

pytestmark = pytest.mark.slow
OUTSIDE = "198.18.0.1"
SLAAC = {"ip_version": 6, "ipv6_ra_mode": "slaac", "ipv6_address_mode": "slaac"}
AS_A_DHCP_SERVER = """
import socket, sys
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("", 67))
udp.sendto(b"offer", (sys.argv[1], 68))
"""


def free_guest(site, name, network):
    """With port security off, as a project may have it on its own network."""
    address = site.guest(name, "host1", network)
    site.api.update("ports", site.api.find("ports", name)["id"], port_security_enabled=False, security_groups=[])
    site.settle()
    return address


def addresses(port):
    return [ip["ip_address"] for ip in port["fixed_ips"]]


def test_a_router_or_a_pool_on_a_shared_network_is_one_more_guest_there(start_site):
    site = start_site(hosts=1)
    tenant = Client.from_file(site.lab.clouds_file, "netmuster-demo")
    router = tenant.create("routers")
    shared, own = (
        site.network("10.5.0.0/24", {"shared": True}),
        site.network(network={"project_id": router["project_id"]}),
    )
    site.api.create("subnets", network_id=shared["id"], cidr="fd00:5::/64", **SLAAC)
    own6 = tenant.create("subnets", network_id=own["id"], cidr="fd00:1::/64", **SLAAC)
    victim = site.guest("victim", "host1", shared)
    heard, victim6 = Sources(site, "victim"), addresses(site.api.find("ports", "victim"))[1]
    site.run("victim", "ip", "address", "add", f"{victim6}/64", "dev", "eth0", "nodad")
    port = tenant.create("ports", network_id=shared["id"])
    for interface in ({"port_id": port["id"]}, {"subnet_id": own["subnet"]["id"]}, {"subnet_id": own6["id"]}):
        tenant.call("PUT", f"/routers/{router['id']}/add_router_interface", interface)
    rogue = free_guest(site, "rogue", own)
    wait_for(lambda: "default via fe80" in site.out("rogue", "ip", "-6", "route"), "its own network's advertisement")

    def gets_through():
        send_from(site, "rogue", ["10.5.0.1", "192.0.2.9"], victim)
        send_from(site, "rogue", ["fd00:5::1"], victim6)
        site.run("rogue", sys.executable, "-c", AS_A_DHCP_SERVER, victim)
        return heard.take()

    assert gets_through() == set()
    assert "default" not in site.out("victim", "ip", "-6", "route")
    assert all(site.reaches("victim", address) for address in addresses(port))
    assert "router" not in site.out("victim", "ip", "neighbour", "show", addresses(port)[1])
    assert [site.owners("victim", victim, it) for it in (addresses(port)[0], "10.0.0.1", "10.5.0.1")] == [[1], [0], [0]]
    heard.take()

    site.api.update("ports", port["id"], allowed_address_pairs=[{"ip_address": it} for it in (rogue, "192.0.2.0/24")])
    site.settle()
    assert gets_through() == {"192.0.2.9"}
    wait_for(lambda: tenant.call("GET", f"/ports/{port['id']}/drops")["packets"], "what was dropped to be counted")
    site.api.update("ports", port["id"], allowed_address_pairs=[], port_security_enabled=False)
    site.settle()
    assert gets_through() == {"10.5.0.1", "192.0.2.9", "fd00:5::1", rogue}
    assert "default" not in site.out("victim", "ip", "-6", "route")

    # A pool would answer a forged ping to its private address on whichever side the source is.
    pool = tenant.create("lb/pools", subnet_id=own["subnet"]["id"], protocol="TCP", lb_method="ROUND_ROBIN")
    tenant.create("lb/members", pool_id=pool["id"], address=rogue, protocol_port=7000)
    front = {"subnet_id": shared["subnet"]["id"], "protocol": "TCP", "protocol_port": 7000}
    vip = tenant.create("lb/vips", pool_id=pool["id"], **front)
    (back,) = addresses(site.api.find("ports", f"pool-{pool['id']}"))
    site.settle()
    assert site.seen_as("victim", "rogue", vip["address"]) == back
    send_from(site, "rogue", [victim], back)
    assert heard.take() == set()


def test_only_a_routers_own_sources_leave_by_its_gateway_and_its_inside_stays_hidden(start_site):
    site = start_site(hosts=1)
    public, network = site.public_network(), site.network()
    site.api.create("subnets", network_id=public["id"], cidr="fd00:e::/64", ip_version=6, enable_dhcp=False)
    inner6 = site.api.create("subnets", network_id=network["id"], cidr="fd00:1::/64", **SLAAC)
    router = site.router(network, {"subnet": inner6}, gateway=public)
    gateway, gateway6 = (ip["ip_address"] for ip in router["external_gateway_info"]["external_fixed_ips"])
    rogue = free_guest(site, "rogue", network)
    wait_for(lambda: "default via fe80" in site.out("rogue", "ip", "-6", "route"), "an advertisement")
    site.run("outside", "ip", "address", "add", "fd00:e::1/64", "dev", "eth0", "nodad")
    site.run("outside", "ip", "route", "add", "10.0.0.0/24", "via", gateway)
    site.run("outside", "ip", "route", "add", "fd00:1::/64", "via", gateway6)
    site.await_reach("rogue", "fd00:e::1")
    assert [site.reaches("outside", it) for it in (gateway, "10.0.0.1", rogue)] == [True, False, False]
    heard = Sources(site, "outside")

    def gets_out():
        send_from(site, "rogue", ["10.0.0.77", "172.16.0.1", "192.0.2.9", "198.18.0.99"], OUTSIDE)
        send_from(site, "rogue", ["fd00:1::77", "fd00:9::1", "fd00:e::99"], "fd00:e::1")
        send_from(site, "rogue", [OUTSIDE], "10.0.0.1")  # The router would answer to the outside.
        return heard.take()

    assert gets_out() == {gateway, "fd00:1::77"}

    routes = [{"destination": to, "nexthop": rogue} for to in ("172.16.0.0/24", "198.0.0.0/8")]
    without_snat = {"network_id": public["id"], "enable_snat": False}
    site.api.update("routers", router["id"], external_gateway_info=without_snat, routes=routes)
    site.settle()
    assert gets_out() == {"10.0.0.77", "10.0.0.1", "172.16.0.1", "fd00:1::77"}
    assert site.reaches("outside", "10.0.0.1")

    with site.pinging("rogue", OUTSIDE, interval=0) as lost:
        for n in range(5):
            site.api.update("routers", router["id"], routes=[{"destination": f"172.17.{n}.0/24", "nexthop": rogue}])
            site.settle()
    assert lost == []
