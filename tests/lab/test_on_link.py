"""Neighbours on a network's other subnets, and an IPv6 gateway at the first address of its prefix."""

import pytest

from netmuster.client.waiting import wait_for
from tests.support.farm import Farm

pytestmark = pytest.mark.slow
SLAAC = {"ipv6_ra_mode": "slaac", "ipv6_address_mode": "slaac"}


def add_subnet(site, network, cidr, **more):
    values = {"network_id": network["id"], "cidr": cidr, "ip_version": 6 if ":" in cidr else 4, "enable_dhcp": False}
    return site.api.create("subnets", **values | more)


def inside(site, router, *command):
    return site.out(site.where(router), "ip", "netns", "exec", f"qrouter-{router['id']}", *command)


def join(site, router, **what):
    site.api.call("PUT", f"/routers/{router['id']}/add_router_interface", what)


def ipv6_of(port_ips):
    return next(ip["ip_address"] for ip in port_ips if ":" in ip["ip_address"])


def test_a_router_reaches_every_subnet_of_its_external_network_with_no_upstream_gateway(site):
    """Nothing has the first subnets' gateway addresses, so whatever is sent by way of them is lost."""
    flat = {"provider:network_type": "flat", "provider:physical_network": "public", "router:external": True}
    pools = [{"start": "198.18.1.1", "end": "198.18.1.9"}]
    public = site.network("198.18.0.0/16", flat, enable_dhcp=False, gateway_ip="198.18.0.2", allocation_pools=pools)
    add_subnet(site, public, "2001:db8:1::/64")
    network = site.network("10.0.0.0/16")
    router = site.router(network, gateway=public, on="host1")
    join(site, router, subnet_id=add_subnet(site, network, "fd00:1::/64", enable_dhcp=True, **SLAAC)["id"])
    site.guest("alice", "host3", network)
    gateway = router["external_gateway_info"]["external_fixed_ips"]
    for command in (
        "address add 203.0.113.9/24 dev eth0",
        "address add 2001:db8:2::9/64 dev eth0 nodad",
        f"route add fd00:1::/64 via {ipv6_of(gateway)} dev eth0 onlink",
    ):
        site.run("outside", "ip", *command.split())

    later = [add_subnet(site, public, cidr) for cidr in ("203.0.113.0/24", "2001:db8:2::/64")]
    add_subnet(site, public, "10.0.0.0/24")  # It must not draw the router's own guests outside.

    site.await_reach("alice", "203.0.113.9")
    site.await_reach("alice", "2001:db8:2::9")
    asked = {"floating_network_id": public["id"], "floating_ip_address": "203.0.113.50"}
    floating = site.api.create("floatingips", port_id=site.api.find("ports", "alice")["id"], **asked)
    site.settle()
    assert site.seen_as("outside", "alice", "203.0.113.50") == "203.0.113.9"
    assert site.seen_as("alice", "outside", "203.0.113.9") == "203.0.113.50"

    # The router's own route to the same prefix wins, for as long as it is there.
    hops = {"203.0.113.0/24": "198.18.0.1", "2001:db8:2::/64": "2001:db8:1::1"}
    for routes in [{"destination": to, "nexthop": hop} for to, hop in hops.items()], []:
        site.api.update("routers", router["id"], routes=routes)
        site.settle()
        for to in hops:
            (line,) = inside(site, router, "ip", "-6" if ":" in to else "-4", "route", "show", to).splitlines()
            assert (" via " in line) == bool(routes)

    site.await_calm()
    standby = site.standby(router)
    site.fault("host1", "power-off")
    wait_for(lambda: site.where(router) == standby, "the takeover")
    site.await_reach("outside", "203.0.113.50")
    site.await_reach("alice", "2001:db8:2::9")
    assert site.reaches("alice", "203.0.113.9")

    site.api.delete("floatingips", floating["id"])
    for subnet in later:
        site.api.delete("subnets", subnet["id"])

    def routes():
        return inside(site, router, "ip", "route", "show", "table", "all")

    wait_for(lambda: not any(subnet["cidr"] in routes() for subnet in later), "the routes to go")


def test_a_router_forgets_the_last_holder_of_an_address_on_another_external_subnet(start_site):
    site = start_site(hosts=1)
    public, network = site.network("172.16.0.0/24", {"router:external": True}, enable_dhcp=False), site.network()
    router = site.router(network, gateway=public)
    port = site.api.create(
        "ports", network_id=public["id"], fixed_ips=[{"subnet_id": add_subnet(site, public, "172.17.0.0/24")["id"]}]
    )
    site.api.update("ports", port["id"], **{"binding:host_id": "host1"})
    site.settle()
    (gateway,) = site.api.list("ports", device_owner="network:router_gateway")
    entry = "172.17.0.2", "lladdr", port["mac_address"], "dev", f"qg-{gateway['id'][:11]}", "nud", "stale"
    inside(site, router, "ip", "neighbour", "add", *entry)

    site.api.delete("ports", port["id"])

    wait_for(lambda: port["mac_address"] not in inside(site, router, "ip", "neighbour"), "the entry to go")


def test_a_pool_reaches_clients_and_members_on_its_networks_other_subnets_with_no_router(start_site):
    site = start_site(hosts=2)
    with Farm(site) as farm:
        farm.serve("a"), farm.serve("b")
        farm.network["subnet"] = add_subnet(site, farm.network, "10.1.0.0/24")
        for name in farm.addresses:  # As their next lease would.
            site.run(name, "ip", "route", "replace", "10.1.0.0/24", "dev", "eth0")
            site.run(name, "ip", "route", "replace", "10.2.0.0/24", "dev", "eth0")

        farm.balance()
        assert farm.answers() == "aabb"

        site.api.delete("lb/vips", farm.vip["id"])
        third = add_subnet(site, farm.network, "10.2.0.0/24")
        vip = {"pool_id": farm.pool["id"], "protocol": "HTTP", "protocol_port": 80}
        farm.vip = site.api.create("lb/vips", subnet_id=third["id"], **vip)
        site.settle()
        assert farm.answers() == "aabb"


def test_a_gateway_at_the_first_address_of_an_ipv6_prefix_is_its_holders_alone(site):
    """Linux answers for that address wherever it forwards, so each router would take it for its own."""
    public = site.public_network()
    add_subnet(site, public, "2001:db8:1::/64", gateway_ip="2001:db8:1::")
    network = site.network("fd00:1::/64", gateway_ip="fd00:1::", **SLAAC)
    router = site.router(network, gateway=public, on="host1")
    gateway = ipv6_of(router["external_gateway_info"]["external_fixed_ips"])
    for command in (
        "address add 2001:db8:1::/64 dev eth0 nodad",
        "address add 2001:db8:9::9/128 dev lo",
        f"route add fd00::/16 via {gateway}",
    ):
        site.run("outside", "ip", *command.split())
    alice = site.guest("alice", "host3", network)

    site.await_reach("alice", "fd00:1::")
    site.await_reach("alice", "2001:db8:9::9")
    assert site.seen_as("alice", "outside", "2001:db8:1::") == alice

    # A second router, on both networks, with a route through the first.
    second = site.router(gateway=public, on="host2")
    join(site, second, port_id=site.api.create("ports", network_id=network["id"])["id"])
    site.api.update("routers", second["id"], routes=[{"destination": "2001:db8:9::/64", "nexthop": "fd00:1::"}])
    site.settle()
    assert site.api.show("routers", second["id"])["status"] == "ACTIVE"
    assert "1 received" in inside(site, second, "ping", "-c1", "-w5", "2001:db8:9::9")

    # With the holders silent, nobody else answers.
    site.run("outside", "ip", "address", "del", "2001:db8:1::/64", "dev", "eth0")
    site.run("outside", "ip", "address", "add", "2001:db8:1::9/64", "dev", "eth0", "nodad")
    site.api.update("routers", router["id"], admin_state_up=False)
    site.settle()
    for name, address in ("outside", "2001:db8:1::"), ("alice", "fd00:1::"):
        site.run(name, "ip", "neighbour", "flush", "to", address)
        site.run(name, "ping", "-c1", "-w2", address, check=False)  # An anycast answer waits for up to 0.8 s.
        assert "lladdr" not in site.out(name, "ip", "neighbour", "show", "to", address)
