"""What a change of groups does to the traffic that is running."""

import json
import re
import socket

import pytest

from netmuster.client.waiting import wait_for
from tests.support.sockets import SILENCE, Calls, received, socket_in
from tests.support.tenants import Tenant, tcp, udp

pytestmark = pytest.mark.slow

OUTSIDE, TABLE = "198.18.0.1", ("bridge", "netmuster-security-groups")


def test_removing_a_rule_or_a_member_cuts_its_connections_and_no_others(start_site):
    site = start_site(hosts=2)
    tenant = Tenant(site)
    network, friends, plain, servers = tenant.network(), tenant.group(), tenant.group(), tenant.group(tcp(1))
    listed = site.api.create("address-groups", addresses=["10.0.0.0/24"])["id"]
    rule = tenant.rule(servers, **tcp(22))
    tenant.rule(servers, **tcp(80, remote_group_id=friends))
    tenant.rule(servers, **tcp(443, remote_address_group_id=listed))
    web = tenant.guest("web", "host1", network, [servers])
    for name, host in (("near", "host1"), ("far", "host2")):
        tenant.guest(name, host, network, [friends, plain])
    site.settle()

    def leave():
        for name in ("near", "far"):
            tenant.change(name, security_groups=[plain])

    removals = {
        22: lambda: site.api.delete("security-group-rules", rule),
        80: leave,
        443: lambda: site.api.call("PUT", f"/address-groups/{listed}/remove_addresses", {"addresses": ["10.0.0.0/24"]}),
    }
    with Calls(site) as calls:
        live = {port: [calls.open(name, "web", web, port) for name in ("near", "far")] for port in (1, *removals)}
        for port, remove in removals.items():
            remove()
            site.settle()
            # The guest speaks first, and may open anything. That must not revive a connection the other way round.
            assert all(call.is_cut() for call in live.pop(port)), port
            assert all(call.works() for own in live.values() for call in own), port


def test_no_other_change_loses_a_packet(start_site):
    site = start_site(hosts=2)
    tenant = Tenant(site)
    network, clients = tenant.network(), tenant.group()
    listed = site.api.create("address-groups", addresses=["10.0.0.11/32"])["id"]
    by_group = {"protocol": "icmp", "remote_group_id": clients}
    by_list = {"protocol": "icmp", "port_range_min": 8, "remote_address_group_id": listed}
    tenant.guest("near", "host1", network, [clients], "10.0.0.11")
    tenant.guest("far", "host2", network, [clients], "10.0.0.12")
    web = tenant.guest("web", "host1", network, [tenant.group(by_group, egress=False)])
    site.settle()
    site.await_reach("far", web)

    def edit_list(verb, prefix):
        site.api.call("PUT", f"/address-groups/{listed}/{verb}_addresses", {"addresses": [prefix]})
        site.settle()

    with site.pinging("near", web, interval=0) as near, site.pinging("far", web, interval=0.002) as far:
        for n in range(3):
            tenant.change("web", security_groups=[group := tenant.group(by_group, egress=False)])
            extra = tenant.rule(clients, **tcp(n + 1))
            tenant.change("far", allowed_address_pairs=[{"ip_address": f"10.9.{n}.0/24"}])
            tenant.guest(f"new{n}", "host1", network, [clients])
            site.settle()
            site.api.delete("security-group-rules", extra)
            site.api.delete("ports", tenant.ports[f"new{n}"]["id"])
        edit_list("add", "10.0.0.12/31")
        tenant.change("web", security_groups=[tenant.group(by_list, egress=False)])
        edit_list("add", "10.0.0.0/25")
        edit_list("remove", "10.0.0.11/32")
        edit_list("add", "10.0.0.0/24")
        # To a group that allows everything, and back: the port stops requiring a filter, and begins again.
        everything = tenant.group({"ethertype": "IPv4"}, {"ethertype": "IPv6"})
        for groups in ([everything], [group]):
            tenant.change("web", security_groups=groups)
        tenant.change("near", security_groups=[clients, everything])
        tenant.change("near", security_groups=[clients])
        for host in ("host1", "host2"):
            site.fault(host, "kill")
            site.heal(host)
    assert (near, far) == ([], [])


def test_connections_outlive_a_routers_failover(start_site):
    site = start_site()
    tenant, public = Tenant(site), site.public_network()
    blue, green = tenant.network("10.1.0.0/24"), tenant.network("10.2.0.0/24")
    router = site.router(blue, green, gateway=public, on="host3")
    tenant.guest("client", "host1", blue)
    web = tenant.guest("web", "host2", green, [tenant.group(tcp(80), egress=False)])
    floating = site.floating_ip(public, "web")["floating_ip_address"]
    site.await_calm()

    with Calls(site) as calls:
        live = calls.open("client", "web", web, 80), calls.open("outside", "web", floating, 80)
        site.fault("host3", "power-off")
        wait_for(lambda: site.where(router) != "host3", "the failover")
        assert all(call.works() for call in live)
        assert not calls.attempt("client", "web", web, 22)


def test_an_address_s_new_holder_inherits_no_connection(start_site):
    site = start_site(hosts=2)
    tenant = Tenant(site)
    network, group = tenant.network(), tenant.group(udp(7000))
    tenant.guest("peer", "host1", network, [group], "10.0.0.11")
    tenant.guest("first", "host2", network, [tenant.group()], "10.0.0.12")
    site.settle()
    with socket_in(site, "peer", type=socket.SOCK_DGRAM) as peer:
        peer.bind(("", 7000))
        with socket_in(site, "first", type=socket.SOCK_DGRAM) as first:
            first.bind(("", 22))
            wait_for(lambda: first.sendto(b"?", ("10.0.0.11", 7000)) and received(peer, 1), "the first datagram")
        site.api.delete("ports", tenant.ports["first"]["id"])
        site.settle()
        tenant.guest("second", "host1", network, [tenant.group({"protocol": "icmp"})], "10.0.0.12")
        site.settle()
        site.await_reach("peer", "10.0.0.12")

        with socket_in(site, "second", type=socket.SOCK_DGRAM) as second:
            second.bind(("", 22))
            peer.sendto(b"?", ("10.0.0.12", 22))
            assert received(second, SILENCE) == b""


def test_a_host_has_only_its_ports_groups_and_each_rule_counts(start_site):
    site = start_site(hosts=2)
    tenant = Tenant(site)
    network, clients, servers, elsewhere = tenant.network(), tenant.group(), tenant.group(), tenant.group()
    pings, unused = (tenant.rule(servers, protocol=each, remote_group_id=clients) for each in ("icmp", "tcp"))
    web = tenant.guest("web", "host1", network, [servers])
    tenant.guest("client", "host2", network, [clients, elsewhere])
    site.settle()
    site.await_reach("client", web)

    def counted():
        listed = json.loads(site.out("host1", "nft", "--json", "list", "counters", "table", *TABLE))["nftables"]
        by_name = {it["counter"]["name"]: it["counter"]["packets"] for it in listed if "counter" in it}
        return [by_name[f"rule-{id}"] for id in (pings, unused)]

    def words():
        """What the agent has built. Packets fill the dynamic sets, as a neighbour's IPv6 multicast does at any time."""
        listed = site.out("host1", "nft", "--stateless", "--handle", "list", "ruleset")
        return re.findall(r"[^\s,]+", re.sub(r"(flags dynamic[^}]*?)elements = {[^}]*}", r"\1", listed))

    before, _ = counted()
    site.run("client", "ping", "-c5", "-i0.01", web)
    tenant.rule(servers, **tcp(1))
    site.settle()
    assert counted() == [before + 10, 0]  # With the replies, and across a change of its chain.

    earlier = words()
    assert elsewhere not in " ".join(earlier)
    (ip,) = site.api.create("ports", network_id=network["id"], security_groups=[clients])["fixed_ips"]
    site.settle()
    assert sorted(words()) == sorted([*earlier, ip["ip_address"]])
