import sys

import pytest

from netmuster.client.waiting import wait_for
from tests.support.cloud import run_program

pytestmark = pytest.mark.slow
OUTSIDE = "198.18.0.1"


@pytest.fixture
def public(site):
    return site.public_network()


def test_guests_on_two_subnets_talk_through_a_router_on_a_third_host(site):
    left, right = site.network("10.1.0.0/24"), site.network("10.2.0.0/24")
    site.guest("alice", "host1", left)
    bob = site.guest("bob", "host2", right)
    assert not site.reaches("alice", bob)

    router = site.router(left, right, on="host3")

    site.await_reach("alice", bob, "-Mdo", "-s1422")
    assert f"qrouter-{router['id']}" in site.namespaces("host3")
    assert {port["status"] for port in site.api.list("ports", device_id=router["id"])} == {"ACTIVE"}
    counts = {"routers": 1, "interfaces": 2, "ex_gw_ports": 0, "floating_ips": 0}
    assert site.agent("host3", "L3 agent")["configurations"].items() >= counts.items()

    site.api.update("routers", router["id"], admin_state_up=False)
    site.settle()
    assert (site.reaches("alice", bob), site.reaches("alice", "10.1.0.1")) == (False, False)
    assert site.api.show("routers", router["id"])["status"] == "DOWN"
    site.api.update("routers", router["id"], admin_state_up=True)
    site.await_reach("alice", bob)

    site.api.call("PUT", f"/routers/{router['id']}/remove_router_interface", {"subnet_id": right["subnet"]["id"]})
    site.settle()
    assert (site.reaches("alice", bob), site.reaches("alice", "10.1.0.1")) == (False, True)


def test_ipv6_is_routed_between_a_slaac_guest_and_a_dhcpv6_guest(site, tmp_path):
    left = site.network("fd00:1::/64", ipv6_ra_mode="slaac", ipv6_address_mode="slaac")
    modes = dict.fromkeys(["ipv6_ra_mode", "ipv6_address_mode"], "dhcpv6-stateful")
    right = site.network("fd00:2::/64", dns_nameservers=["fd00:53::1"], **modes)
    site.api.create("subnets", network_id=right["id"], cidr="10.2.0.0/24", ip_version=4)
    site.router(left, right, on="host3")

    alice = site.guest("alice", "host1", left)
    site.guest("bob", "host2", right)
    wait_for(lambda: "default via fe80" in site.out("bob", "ip", "-6", "route"), "an advertisement")
    wait_for(lambda: "fe80" in site.out("bob", "ip", "address", "show", "-tentative"), "a usable link-local address")
    assert "fd00:2" not in site.out("bob", "ip", "address")
    script, lease = tmp_path / "script", tmp_path / "lease"
    script.write_text(
        '#!/bin/sh\n[ "$reason" != BOUND6 ] || /sbin/ip address add "$new_ip6_address/128" dev eth0 nodad\n'
    )
    script.chmod(0o755)
    lease.touch()
    site.run("bob", "dhclient", "-6", "-1", "-sf", script, "-lf", lease, "-pf", tmp_path / "pid", "eth0")

    (bob,) = (ip["ip_address"] for ip in site.api.find("ports", "bob")["fixed_ips"] if ":" in ip["ip_address"])
    assert f"inet6 {bob}/128" in site.out("bob", "ip", "address")
    assert "name-servers fd00:53::1" in lease.read_text()
    assert alice.startswith("fd00:1::f816:3eff:fe")
    site.await_reach("alice", bob)


def test_extra_routes_take_effect_and_are_withdrawn(site):
    left, right = site.network("10.1.0.0/24"), site.network("10.2.0.0/24")
    router = site.router(left, right)
    site.guest("alice", "host1", left)
    bob = site.guest("bob", "host2", right)
    site.allow("bob", "172.16.0.1")
    site.run("bob", "ip", "address", "add", "172.16.0.1/32", "dev", "lo")
    assert not site.reaches("alice", "172.16.0.1")

    # The second is a route to a connected subnet, which must not displace the direct one.
    routes = [{"destination": "172.16.0.0/24", "nexthop": bob}, {"destination": "10.1.0.0/24", "nexthop": bob}]
    site.api.update("routers", router["id"], routes=routes)
    site.await_reach("alice", "172.16.0.1")

    site.api.update("routers", router["id"], routes=[])
    site.settle()
    assert (site.reaches("alice", "172.16.0.1"), site.reaches("alice", bob)) == (False, True)


def test_a_guest_reaches_outside_by_snat_unless_that_is_turned_off(site, public):
    network = site.network()
    router = site.router(network, gateway=public)
    alice = site.guest("alice", "host2", network)
    gateway = router["external_gateway_info"]["external_fixed_ips"][0]["ip_address"]
    site.run("outside", "ip", "route", "add", "10.0.0.0/24", "via", gateway)

    assert site.seen_as("alice", "outside", OUTSIDE) == gateway
    assert not site.reaches("outside", alice)

    site.api.update("routers", router["id"], external_gateway_info={"network_id": public["id"], "enable_snat": False})
    site.settle()
    assert site.seen_as("alice", "outside", OUTSIDE) == alice
    assert site.reaches("outside", alice)


def test_a_floating_ip_leads_to_its_guest_from_outside_and_from_inside(site, public):
    network = site.network()
    site.router(network, gateway=public)
    site.guest("alice", "host2", network), site.guest("bob", "host3", network)

    floating = site.floating_ip(public, "alice")

    address = floating["floating_ip_address"]
    assert floating["status"] == "ACTIVE"
    assert site.seen_as("outside", "alice", address) == OUTSIDE
    assert site.seen_as("alice", "outside", OUTSIDE) == address
    assert site.seen_as("bob", "alice", address).startswith("198.18.")
    assert site.seen_as("alice", "alice", address) == address

    site.api.update("floatingips", floating["id"], port_id=None)
    site.settle()
    assert not site.reaches("outside", address)
    assert site.seen_as("alice", "outside", OUTSIDE) != address


# Says its name to each datagram; and asks, always from one port, so that to the router it is one connection.
ANSWER = """
import socket, sys
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("", 7000))
for _ in range(1000):
    udp.sendto(sys.argv[1].encode(), udp.recvfrom(9)[1])
"""
ASK = """
import socket, sys
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("", 7001))
udp.settimeout(0.3)
udp.sendto(b"?", (sys.argv[1], 7000))
print(udp.recv(9).decode())
"""


def test_an_open_connection_does_not_keep_a_floating_ip_on_its_old_guest(site, public):
    network = site.network()
    site.router(network, gateway=public)
    site.guest("alice", "host2", network), site.guest("bob", "host3", network)
    floating = site.floating_ip(public, "alice")

    def who_answers():
        return site.run(
            "outside", sys.executable, "-c", ASK, floating["floating_ip_address"], check=False
        ).stdout.strip()

    with (
        site.background("alice", sys.executable, "-c", ANSWER, "alice"),
        site.background("bob", sys.executable, "-c", ANSWER, "bob"),
    ):
        assert wait_for(who_answers, "an answer") == "alice"
        site.api.update("floatingips", floating["id"], port_id=site.api.find("ports", "bob")["id"])
        site.settle()
        assert wait_for(who_answers, "an answer") == "bob"


def test_a_router_moved_with_the_stock_client_works_there_and_leaves_nothing(site, public):
    network = site.network()
    router = site.router(network, gateway=public, on="host3")
    site.guest("alice", "host1", network)
    address = site.floating_ip(public, "alice")["floating_ip_address"]
    assert site.reaches("outside", address)

    for verb, host in (("remove", "host3"), ("add", "host2")):
        arguments = "network", "agent", verb, "router", "--l3", site.agent(host, "L3 agent")["id"], router["id"]
        assert run_program("openstack", *arguments, clouds=site.lab.clouds_file).returncode == 0
    site.settle()

    assert [agent["host"] for agent in site.api.list(f"routers/{router['id']}/l3-agents")] == ["host2"]
    assert (site.reaches("outside", address), site.reaches("alice", OUTSIDE)) == (True, True)
    assert f"qrouter-{router['id']}" in site.namespaces("host2")
    assert (site.namespaces("host3"), set(site.links("host3"))) == ([], {"lo", "eth0", "eth1"})
    assert site.out("host3", "ls", "/run/netmuster/namespaces") == ""


def test_a_routers_agent_restarts_without_loss_and_repairs_its_rules(site, public):
    network = site.network()
    router = site.router(network, gateway=public, on="host3")
    site.guest("alice", "host1", network)
    address = site.floating_ip(public, "alice")["floating_ip_address"]

    with site.pinging("outside", address) as lost_in, site.pinging("alice", OUTSIDE) as lost_out:
        site.fault("host3", "kill")
        site.heal("host3")

    assert (lost_in, lost_out) == ([], [])
    nft = "ip", "netns", "exec", f"qrouter-{router['id']}", "nft"
    site.run("host3", *nft, "flush", "ruleset")
    wait_for(lambda: address in site.out("host3", *nft, "list", "ruleset"), "the rules to return")


def test_a_router_serves_hundreds_of_floating_ips_with_rules_that_load_without_root(site, public):
    network = site.network("10.0.0.0/23")
    router = site.router(network, gateway=public, on="host3")
    site.guest("alice", "host1", network), site.guest("bob", "host2", network)
    site.api.call("PUT", f"/quotas/{network['project_id']}", {"quota": {"floatingip": 300}})
    ports = site.api.call("POST", "/ports", {"ports": [{"network_id": network["id"]}] * 300})["ports"]
    wanted = [{"floating_network_id": public["id"], "port_id": port["id"]} for port in ports]
    made = site.api.call("POST", "/floatingips", {"floatingips": wanted})["floatingips"]
    first, *_, last = sorted(made, key=lambda each: each["id"])

    for guest, floating in (("alice", first), ("bob", last)):
        site.api.update("floatingips", floating["id"], port_id=site.api.find("ports", guest)["id"])
        site.settle()
        address = floating["floating_ip_address"]
        assert site.seen_as("outside", guest, address) == OUTSIDE
        assert site.seen_as(guest, "outside", OUTSIDE) == address
        assert site.seen_as(guest, guest, address) == address

    rules = site.out("host3", "ip", "netns", "exec", f"qrouter-{router['id']}", "nft", "list", "ruleset")
    assert all(floating["floating_ip_address"] in rules for floating in made)
    site.run("host3", "unshare", "--map-root-user", "--net", "nft", "--file", "-", input=rules)
