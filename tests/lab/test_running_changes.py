"""A change takes effect on what the kernel and the daemons remember, and on nothing else."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from netmuster.client.waiting import wait_for
from netmuster.lab import guests
from tests.support.farm import Farm
from tests.support.sources import Sources

pytestmark = pytest.mark.slow
OUTSIDE = "198.18.0.1"
# Keeps one connection. For each line of input it sends a request with that many bytes more, and prints who answered.
HOLD = """
import http.client, sys
connection = http.client.HTTPConnection(sys.argv[1], timeout=10)
for line in sys.stdin:
    for _ in range(max(1, int(line) // 1000)):
        connection.request("GET", "/", headers={"Padding": "x" * min(1000, int(line))})
        name = connection.getresponse().read().decode()
    print(name, flush=True)
"""


@contextmanager
def held_connection(site, name, address):
    command = site.lab.command(name, sys.executable, "-c", HOLD, address)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as client:

        def send(size=0):
            print(size, file=client.stdin, flush=True)
            return client.stdout.readline().strip()

        yield send


def endless_ping(site, name, address):
    return site.background(name, "ping", "-nq", "-i0.02", "-w300", address)


def comes_to(heard, expected):
    heard.take()
    wait_for(lambda: heard.take() == expected, f"packets from {expected}")


def test_a_running_ping_follows_each_change_of_its_router(start_site):
    site = start_site(hosts=1)
    public, left, right = site.public_network(), site.network("10.1.0.0/24"), site.network("10.2.0.0/24")
    router = site.router(left, right, gateway=public)
    gateway = router["external_gateway_info"]["external_fixed_ips"][0]["ip_address"]
    alice, bob = site.guest("alice", "host1", left), site.guest("bob", "host1", right)
    outside, at_bob = Sources(site, "outside"), Sources(site, "bob")

    def change(**changes):
        site.api.update("routers", router["id"], **changes)
        site.settle()

    def set_snat(is_on):
        change(external_gateway_info={"network_id": public["id"], "enable_snat": is_on})

    def interface(verb):
        site.api.call("PUT", f"/routers/{router['id']}/{verb}_router_interface", {"subnet_id": right["subnet"]["id"]})
        site.settle()

    set_snat(False)
    with endless_ping(site, "alice", OUTSIDE):
        comes_to(outside, {alice})
        set_snat(True)
        comes_to(outside, {gateway})
        for is_on, usual in ((True, gateway), (False, alice)):
            set_snat(is_on)
            floating = site.floating_ip(public, "alice")
            comes_to(outside, {floating["floating_ip_address"]})
            site.api.delete("floatingips", floating["id"])
            comes_to(outside, {usual})

    site.run("outside", "ip", "route", "add", "10.2.0.0/24", "via", gateway)
    with endless_ping(site, "outside", bob):
        comes_to(at_bob, {OUTSIDE})
        set_snat(True)
        comes_to(at_bob, set())

    outside.take()
    with endless_ping(site, "alice", bob):
        comes_to(at_bob, {alice})
        interface("remove")
        assert wait_for(outside.take, "the ping to go outside") == {gateway}
        interface("add")
        comes_to(at_bob, {alice})

    with endless_ping(site, "alice", "172.16.0.1"):
        comes_to(outside, {gateway})
        change(routes=[{"destination": "172.16.0.0/24", "nexthop": bob}])
        comes_to(at_bob, {alice})
        change(routes=[])
        comes_to(outside, {gateway})


def test_connections_that_a_change_leaves_right_are_kept_and_a_reused_address_inherits_none(start_site):
    site = start_site(hosts=1)
    public, network = site.public_network(), site.network()
    router = site.router(network, gateway=public)
    inside = "ip", "netns", "exec", f"qrouter-{router['id']}"
    address = site.guest("old", "host1", network)

    with site.traffic("outside", "accept") as result, site.traffic("old", "connect", 3, 0, OUTSIDE):
        floating = site.floating_ip(public, "old")
        other = site.network("10.9.0.0/24", enable_dhcp=False)
        site.api.call("PUT", f"/routers/{router['id']}/add_router_interface", {"subnet_id": other["subnet"]["id"]})
        site.settle()
        site.fault("host1", "kill")
        site.run(
            "host1", "sh", "-c", "cd /run/netmuster/namespaces/qrouter-*; rm translation.json neighbours.json"
        )  # As before an upgrade.
        site.heal("host1")
        assert site.out("host1", *inside, "conntrack", "-L", "--orig-src", address).count("ESTABLISHED") == 3
        site.api.delete("floatingips", floating["id"])
        site.settle()
        assert site.out("host1", *inside, "conntrack", "-L", "--orig-src", address).count("ESTABLISHED") == 3

        site.fault("host1", "kill")
        guests.remove_guest(site.lab, "old", site.api.find("ports", "old")["id"])
        site.heal("host1")
        site.api.create("ports", name="new", network_id=network["id"], fixed_ips=[{"ip_address": address}])
        site.settle()
        assert site.out("host1", *inside, "conntrack", "-L", "--orig-src", address) == ""
        assert site.out("host1", *inside, "ip", "neighbour", "show", address) == ""
    assert result["held"] == 3


def test_a_quiet_guest_is_found_at_once_at_an_address_that_was_anothers(start_site):
    site = start_site(hosts=2)
    network = site.network()
    site.guest("peer", "host1", network)
    address = site.guest("old", "host1", network)
    site.run("peer", "sh", "-c", "echo 3600000 > /proc/sys/net/ipv4/neigh/eth0/base_reachable_time_ms")
    assert site.reaches("peer", address)
    guests.remove_guest(site.lab, "old", site.api.find("ports", "old")["id"])
    site.settle()

    port = site.api.create("ports", network_id=network["id"], fixed_ips=[{"ip_address": address}])
    guests.plug_guest(site.lab, "new", "host2", port, network["mtu"])
    site.run("new", "ip", "address", "add", f"{address}/24", "dev", "eth0")

    site.await_reach("peer", address)


def test_a_pool_counts_what_an_old_process_carries_and_counts_nothing_twice(start_site):
    with Farm(start_site(hosts=2)) as farm:
        site = farm.site
        farm.serve("a"), farm.serve("b")
        farm.balance("TCP")
        with held_connection(site, "client", farm.vip["address"]) as send:
            member = send()
            for port in (81, 82):
                site.api.create(
                    "lb/members", pool_id=farm.pool["id"], address="10.0.0.99", protocol_port=port, weight=0
                )
                site.settle()
            assert send(10**6) == member
            wait_for(lambda: farm.stats["active_connections"] == 1, "the open connection to be counted")
        wait_for(lambda: farm.stats["bytes_in"] > 10**6 and not farm.stats["active_connections"], "the last count")
        wait_for(lambda: len(site.pids(farm.host, "haproxy")) == 1, "the old processes to end")
        counted, home = farm.stats, farm.host
        assert (counted["total_connections"], counted["bytes_in"] < 1.2 * 10**6) == (1, True)

        for total, host in enumerate((site.standby(farm.pool), home), 2):
            site.await_calm()
            site.relocate("move", host, resource_id=farm.pool["id"])
            farm.ask(count=1)
            wait_for(lambda total=total: farm.stats["total_connections"] >= total, "the new host's count")
            assert farm.stats["total_connections"] == total


def test_a_kept_connection_brings_no_request_to_a_member_that_was_disabled(start_site):
    with Farm(start_site(hosts=1), ["host1"] * 3) as farm:
        farm.serve("a"), farm.serve("b")
        farm.balance(method="SOURCE_IP")
        with held_connection(farm.site, "client", farm.vip["address"]) as send:
            first = send()
            farm.change("members", farm.members[first], admin_state_up=False)
            assert send() == {"a": "b", "b": "a"}[first]
