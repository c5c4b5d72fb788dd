"""The rules are loaded by the real programs, and read back as the agent reads them."""

import socket
from contextlib import suppress
from unittest import mock

import pytest

from netmuster.agent.firewalls import survey
from netmuster.agent.firewalls.keeper import Keeper
from netmuster.agent.firewalls.survey import Outline
from netmuster.agent.fitness import filters
from netmuster.agent.linux.nft import Tables
from netmuster.agent.linux.programs import batch, run
from netmuster.client.waiting import wait_for
from netmuster.model.names import SEALED
from tests.support.own_network import in_own_network
from tests.support.packets import UDP, Packet

pytestmark = pytest.mark.slow

_IPV4 = 0x0800
USUAL = 'iif "lo" accept; ct state established,related accept; ct state invalid drop; tcp dport 22 accept;'
UNDERLAY = filters.Underlay("eth0", "192.0.2.11", ["192.0.2.12", "192.0.2.13"])
BOTH = ["tunnels", "pings"]
NFTABLES = {
    "ip saddr 203.0.113.7 drop; tcp dport 4789 drop;": [],
    "udp dport 4789 drop;": ["tunnels"],
    "udp dport 4789 limit rate over 9/second drop; ip saddr @some drop;": [],
    "icmp type echo-request counter reject;": ["pings"],
    f"policy drop; {USUAL} udp dport 4789 accept; icmpv6 type echo-request accept;": ["pings"],
    f"{USUAL} reject;": BOTH,
    f"policy drop; {USUAL} ip saddr 192.0.2.0/24 accept;": [],
    f"policy drop; {USUAL} ip saddr 192.0.2.12 accept;": BOTH,
    f"policy drop; {USUAL} ip6 saddr ::/0 accept;": BOTH,
    f"policy drop; {USUAL} ip saddr @some accept;": [],
    'policy drop; iifname "wg*" accept;': BOTH,
    'policy drop; iifname "eth*" accept;': [],
    f"policy drop; {USUAL} meta l4proto icmp accept; jump opened;": [],
    "policy drop; udp sport 53 accept; meta pkttype multicast accept;": BOTH,
    "policy drop; meta pkttype host accept;": [],
    "goto opened; drop;": [],
    "jump opened; drop;": ["pings"],
    "policy drop; ct state vmap { established : accept, new : jump opened };": ["pings"],
}
IPTABLES = {
    "-A INPUT -p udp -m multiport --dports 53,4000:5000 -j REJECT": ["tunnels"],
    "-A INPUT ! -s 192.0.2.0/24 -j DROP": [],
    "-A INPUT ! -s 192.0.2.12 -p icmp --icmp-type echo-request -j DROP": ["pings"],
    '-A INPUT -m comment --comment "-j ACCEPT" -j DROP': BOTH,
    "-A INPUT -m recent --rcheck -j DROP": [],
    ":INPUT DROP\n-A INPUT -m conntrack --ctstate ESTABLISHED -j ACCEPT\n-A INPUT -i lo -j ACCEPT": BOTH,
    ":INPUT DROP\n-A INPUT -i eth+ -j ACCEPT": [],
    ":INPUT DROP\n-A INPUT -p udp --sport 53 -j ACCEPT\n-A INPUT -m pkttype --pkt-type multicast -j ACCEPT": BOTH,
    ":OUTPUT DROP\n-A OUTPUT -p icmp -j ACCEPT": ["tunnels"],
}


def dropped(result="fault"):
    tables, kinds = list(Outline.take().read()), {"tunnels": filters.udp(4789), "pings": filters.PINGS}
    return [
        name
        for name, each in kinds.items()
        if any(it.result == result for it in filters.between_hosts(tables, each, UNDERLAY))
    ]


@in_own_network
def test_what_nftables_rules_drop():
    rest = "set some { type ipv4_addr; }\nchain opened { udp dport { 53, 4000-5000 } accept; }"
    for rules, expected in NFTABLES.items():
        table = f"table inet t {{\n{rest}\nchain in {{ type filter hook input priority 0; {rules} }}\n}}\n"
        run("nft", "--file", "-", input=f"flush ruleset\n{table}")
        assert (dropped(), dropped("warning")) == (expected, BOTH if "@some accept" in rules else []), rules


@pytest.mark.parametrize("backend", ["nft", "legacy"])
@in_own_network
def test_what_iptables_rules_drop(backend):
    for rules, expected in IPTABLES.items():
        run(f"iptables-{backend}-restore", "--wait", input=f"*filter\n:INPUT ACCEPT\n:OUTPUT ACCEPT\n{rules}\nCOMMIT\n")
        assert dropped() == expected, rules


@in_own_network
def test_each_drop_of_guests_traffic_is_found_and_its_remedy_ends_it():
    def found():
        return [it.detail for it in filters.on_bridges(list(Outline.take().read()), [4, 6], ["br0"])]

    for family, hook, rule, is_fault in (
        ("bridge", "forward", "policy drop", True),
        ("bridge", "forward", 'iifname "vnet3" drop', False),
        ("inet", "forward", "ct state != { new, established, related } drop", True),
        ("inet", "forward", "ip saddr 172.17.0.0/16 drop", True),
        ("inet", "forward", 'iifname "wan" ip saddr 10.0.0.0/8 drop; ct state invalid drop', False),
        ("ip6", "forward", 'iifname "br0" drop', True),
        ("ip", "prerouting", 'ip daddr 172.17.0.2 iifname != "docker0" drop', True),
        ("ip", "postrouting", 'ip saddr 172.16.0.0/12 oifname != "docker0" drop', True),
    ):
        run("nft", f"flush ruleset; table {family} t {{ chain c {{ type filter hook {hook} priority 0; {rule}; }}; }}")
        assert len(found()) == is_fault, rule
        for remedy in found():
            run("sh", "-c", remedy.split("`")[1])
        assert found() == [], rule


@in_own_network
def test_a_reverse_path_check_drops_what_a_bridge_carries():
    check = "meta nfproto ipv6 fib saddr . mark . iif oif missing drop"  # As firewalld has it.
    run("nft", f"table inet t {{ chain c {{ type filter hook prerouting priority 10; {check}; }}; }}")
    tables = list(Outline.take().read())

    assert [len(list(filters.on_bridges(tables, versions, []))) for versions in ([4], [4, 6])] == [0, 1]
    assert dropped() == []


@in_own_network
def test_the_exception_stays_first_goes_when_forbidden_and_costs_no_process_meanwhile():
    def chain():
        return ["netmuster" in line for line in run("iptables-nft", "-S", "FORWARD").splitlines()[1:]]

    keeper = Keeper(Tables(), may_edit_iptables=True)
    run("iptables-nft", "-A", "FORWARD", "-j", "ACCEPT")
    keeper.look()
    assert chain() == [False]

    for expected in ([True, False, False], [True, False, False, False]):
        run("iptables-nft", "-I", "FORWARD", "-j", "DROP")
        keeper.look()
        assert chain() == expected

    keeper.look()
    run("nft", "add table ip other")
    with mock.patch.object(survey.programs, "run", side_effect=AssertionError):
        keeper.look()

    Keeper(Tables(), may_edit_iptables=False).look()
    assert chain() == [False] * 3


@in_own_network
def test_the_host_s_firewall_tracks_nothing_on_our_bridges():
    batch("ip", [f"link add name brq0 up group {SEALED} type bridge"])
    for end in ("one", "two"):
        batch("ip", [f"link add name to-{end} up master brq0 type veth peer name {end}", f"link set dev {end} up"])
    run("iptables-nft", "-A", "INPUT", "-m", "conntrack", "--ctstate", "INVALID", "-j", "DROP")
    a, b = (socket.socket(socket.AF_PACKET, socket.SOCK_RAW) for _ in range(2))
    a.bind(("one", 0))
    b.bind(("two", _IPV4))
    b.settimeout(0.1)

    def is_tracked(port):
        frame = Packet("10.0.0.1", "10.0.0.255", UDP, 9, port).frame("02:00:00:00:00:01", "ff:ff:ff:ff:ff:ff", b"")

        def has_arrived():
            a.send(frame)
            with suppress(TimeoutError):
                return b.recv(100) == frame

        wait_for(has_arrived, "the frame")
        return f"dport={port} " in run("conntrack", "-L")

    assert is_tracked(7001)
    Keeper(Tables(), may_edit_iptables=True).look()
    assert not is_tracked(7002)
