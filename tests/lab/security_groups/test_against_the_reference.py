"""Real packets against the reference, over random groups, rules and changes. NETMUSTER_SEEDS=5,6 tries others."""

import itertools
import os
import random
import select
import socket
from collections import Counter
from contextlib import ExitStack
from ipaddress import ip_network

import pytest

from netmuster.client.api import Refusal
from netmuster.lab.guests import plug_guest
from tests.lab.security_groups.reference import Reference, addresses_of
from tests.support.packets import ICMP, ICMP6, SCTP, TCP, UDP, Packet, ethernet
from tests.support.sockets import socket_in
from tests.support.tenants import Tenant

pytestmark = pytest.mark.slow

SEEDS = [int(each) for each in os.environ.get("NETMUSTER_SEEDS", "1").split(",")]
ROUNDS, PACKETS = 25, 150
GUESTS = {"a": ("host1", True), "b": ("host1", True), "c": ("host1", False)}  # Each one's host, and if it is stateful.
GUESTS |= {"d": ("host2", True), "e": ("host2", False), "f": ("host2", True)}
PORTS = 1, 22, 80, 81, 443, 65535
ICMP_TYPES = {4: (0, 8, 13), 6: (128, 129, 200)}
_ANY_ETHERTYPE, _SO_RCVBUFFORCE = 3, 33


class Changes:
    def __init__(self, site, chance):
        self._api, self._chance, self._tenant = site.api, chance, Tenant(site)
        network = self._tenant.network("10.0.0.0/24", "fd00::/64")
        self._groups = {kind: [self._tenant.group(stateful=kind) for _ in range(3)] for kind in (True, False)}
        self._address_group = self._api.create("address-groups")["id"]
        self._ports, self._rules = {}, []
        for name, (host, _) in GUESTS.items():
            port = self._api.create(
                "ports", name=name, network_id=network["id"], security_groups=self._some_groups(name)
            )
            plug_guest(site.lab, name, host, port, network["mtu"])
            self._ports[name] = port
        for _ in range(30):
            self._add_rule()

    def make_one(self):
        changes = self._add_rule, self._remove_rule, self._regroup, self._pair, self._list_addresses
        self._chance.choices(changes, [3, 3, 2, 1, 1])[0]()

    def _add_rule(self):
        pick, version = self._chance.choice, self._chance.choice([4, 6])
        groups = [*self._groups[True], *self._groups[False]]
        low, high = sorted(self._chance.choices(PORTS, k=2))
        what = pick(
            [
                {},
                {"protocol": pick(["tcp", "udp", "17", "icmp", "vrrp", "113"])},
                {"protocol": pick(["tcp", "6", "udp", "sctp"]), "port_range_min": low, "port_range_max": high},
                {"protocol": "icmp", "port_range_min": pick(ICMP_TYPES[version]), "port_range_max": pick([None, 0, 1])},
            ]
        )
        prefix = pick([each for each in self._prefixes() if (":" in each) == (version == 6)])
        remotes = (
            {"remote_ip_prefix": prefix},
            {"remote_group_id": pick(groups)},
            {"remote_address_group_id": self._address_group},
        )
        way = {"direction": pick(["ingress", "ingress", "egress"]), "ethertype": f"IPv{version}"}
        try:
            self._tenant.rule(pick(groups), **way, **what, **pick([{}, *remotes]))
        except Refusal as refusal:
            if refusal.status != 409:  # The group has it already.
                raise

    def _remove_rule(self):
        groups = self._api.list("security-groups")
        # Not by id, which is no part of the seed.
        mine = [next(it for it in groups if it["id"] == id) for own in self._groups.values() for id in own]
        rules = self._chance.choice(mine)["security_group_rules"]
        keys = "direction", "ethertype", "protocol", "port_range_min", "port_range_max", "remote_ip_prefix"
        if rules := sorted(rules, key=lambda rule: str([rule[key] for key in keys])):
            self._api.delete("security-group-rules", self._chance.choice(rules)["id"])

    def _regroup(self):
        name = self._chance.choice(list(GUESTS))
        self._api.update("ports", self._ports[name]["id"], security_groups=self._some_groups(name))

    def _pair(self):
        name = self._chance.choice(list(GUESTS))
        pairs = self._chance.sample(_spare_addresses(name), self._chance.randint(0, 3))
        self._api.update("ports", self._ports[name]["id"], allowed_address_pairs=[{"ip_address": it} for it in pairs])

    def _list_addresses(self):
        prefix = self._chance.choice(self._prefixes())
        verb = "remove" if prefix in self._api.show("address-groups", self._address_group)["addresses"] else "add"
        self._api.call("PUT", f"/address-groups/{self._address_group}/{verb}_addresses", {"addresses": [prefix]})

    def _some_groups(self, name):
        return self._chance.sample(self._groups[GUESTS[name][1]], self._chance.choice([0, 1, 1, 2, 2, 2, 3]))

    def _prefixes(self):
        own = [ip["ip_address"] for port in self._ports.values() for ip in port["fixed_ips"]]
        spare = [each for name in GUESTS for each in _spare_addresses(name)]
        return [*(str(ip_network(each)) for each in own + spare), "10.0.0.0/30", "10.0.0.0/8", "fd00::/126", "fd00::/8"]


def _spare_addresses(name):
    n = list(GUESTS).index(name) + 1
    return [f"10.{n}.0.1", f"10.{n}.0.0/24", f"fd00:{n}::1", f"fd00:{n}::/64"]


class Wire(ExitStack):
    """The guests have no addresses, so they say only what they are made to."""

    def __init__(self, site):
        super().__init__()
        self._macs = {port["name"]: port["mac_address"] for port in site.api.list("ports")}
        self._tokens, self._sockets = itertools.count(), {}
        self.heard = set()
        for name in GUESTS:
            wire = self._sockets[name] = self.enter_context(socket_in(site, name, socket.AF_PACKET, socket.SOCK_RAW))
            wire.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 2**22)
            wire.bind(("eth0", _ANY_ETHERTYPE))

    def send(self, sender, receiver, packet):
        """Returns what `heard` will hold if it arrives."""
        token = b"token%07d" % next(self._tokens)
        head = self._macs[sender], self._macs[receiver]
        if packet:
            self._sockets[sender].send(packet.frame(*head, token))
        else:
            probe = bytes.fromhex("08060001080006040001") + ethernet("", head[0]) + bytes(14)
            self._sockets[sender].send(ethernet(*head) + probe + token)
        return receiver, token

    def listen(self, expected):
        """Until those have come, and an ARP probe that follows them down every path."""
        awaited = {*expected, *(self.send(*ends, None) for ends in itertools.permutations(GUESTS, 2))}
        names = {wire: name for name, wire in self._sockets.items()}
        while ready := select.select(list(names), [], [], 0 if awaited <= self.heard else 10)[0]:
            self.heard.update((names[wire], wire.recv(2000)[-12:]) for wire in ready)


def random_packet(chance, reference, unique):
    sender, receiver = chance.sample(list(GUESTS), 2)
    version = chance.choice([4, 6])

    def address(name):
        own = [ip_network(each) for each in addresses_of(reference.ports[name])]
        prefix = chance.choice([each for each in own if each.version == version])
        return str(prefix[min(7, prefix.num_addresses - 1)])

    ends, protocol = (address(sender), address(receiver)), chance.choice([TCP, TCP, UDP, UDP, SCTP, ICMP, ICMP, None])
    if protocol is None:  # With no ports, the kernel has one connection for two addresses. So one side always opens it.
        return sender, receiver, Packet(*ends, 112 if sender < receiver else 113)
    if protocol == ICMP:
        kind = {"icmp_type": chance.choice(ICMP_TYPES[version]), "icmp_code": chance.choice([0, 0, 1])}
        return sender, receiver, Packet(*ends, ICMP if version == 4 else ICMP6, unique, **kind)
    if chance.random() < 0.2:  # It poses as an answer.
        return sender, receiver, Packet(*ends, protocol, chance.choice(PORTS), unique, is_answer=True)
    return sender, receiver, Packet(*ends, protocol, unique, chance.choice(PORTS))


@pytest.mark.parametrize("seed", SEEDS)
def test_packets_pass_exactly_where_the_reference_says(start_site, seed):
    site, chance, unique = start_site(hosts=2), random.Random(seed), itertools.count(2000)
    changes, tally, forbidden = Changes(site, chance), Counter(), {}

    def judge(kind, cases):
        """Returns those that were delivered."""
        sent = {wire.send(*case[:3]): case for case in cases}
        allowed = {key: case for key, case in sent.items() if reference.delivers(*case)}
        forbidden.update({key: case for key, case in sent.items() if key not in allowed})
        wire.listen(allowed)
        assert [case for key, case in allowed.items() if key not in wire.heard] == [], f"lost, among the {kind}"
        assert [forbidden[key] for key in wire.heard & forbidden.keys()] == [], f"let through, among the {kind}"
        tally.update({(kind, "passed"): len(allowed), (kind, "dropped"): len(sent) - len(allowed)})
        return list(allowed.values())

    def answers(cases):
        return [(receiver, sender, it.answer(), it) for sender, receiver, it in cases if it.answer()]

    with Wire(site) as wire:
        opened = []
        for _ in range(ROUNDS):
            for _ in range(3):
                changes.make_one()
            site.settle()
            reference = Reference(site.api)
            judge("answers after a change", answers(opened))
            judge("openings after a change", opened)
            opened = judge("openings", [random_packet(chance, reference, next(unique)) for _ in range(PACKETS)])
            judge("answers", answers(opened))

    print(tally)
    assert len(tally) == 8
    assert min(tally.values()) > 0, tally
