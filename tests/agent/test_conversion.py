"""A fleet changes its tunnel protocol, in any order of events, and no host sends what its peer cannot receive."""

import random
from itertools import permutations

import pytest
from msgspec import Raw

from netmuster.agent.overlay.forwarding import Entry as Forwarding
from netmuster.agent.overlay.forwarding import forwarding_commands
from netmuster.agent.overlay.plan import plan_segments
from netmuster.agent.overlay.protocols import Protocols
from netmuster.model.link import Entry, Revision, Snapshot, encode
from netmuster.model.state import WantedState
from netmuster.model.tunnel_setup import TunnelSetup
from netmuster.model.wanted import Endpoint, Member, Network, Tunnels, TunnelZone

CHANGES = [("vxlan", "gre"), ("gre", "vxlan")]


class Host:
    """The real plan and report, on a kernel that is only the last plan."""

    def __init__(self, number, lacks=()):
        self.id, self.address = f"host{number}", f"192.0.2.{number}"
        self.protocols = Protocols()
        self.protocols.missing.update(lacks)
        self.segment = None
        self.inbox = []

    def apply(self, values):
        wanted = WantedState(self.id, (TunnelZone, TunnelSetup, Member, Tunnels, Network, Endpoint))
        wanted.apply(Snapshot(Revision("", 0), tuple(Entry(it.kind, it.id, Raw(encode(it))) for it in values)))
        self.protocols.plan(wanted)
        self.segment = plan_segments(wanted)["blue"]

    @property
    def tunnels(self):
        return self.segment.receives - self.protocols.missing


class Fleet:
    """One network on all hosts. Each takes the server's news in order, but in its own time."""

    def __init__(self, protocol, *hosts):
        self.hosts, self.said = list(hosts), {}
        self.change_to(protocol)
        self.settle()

    def change_to(self, protocol):
        self.protocol = protocol
        self.publish()

    def publish(self):
        values = [TunnelZone("zone", self.protocol), Network("blue", "vxlan", None, 7, 1450, True), *self.said.values()]
        for host in self.hosts:
            values += [Member(host.id, host.address), Endpoint(host.id, "blue", f"mac-{host.id}", host.id)]
        for host in self.hosts:
            host.inbox.append(values)

    def hear(self, host):
        said = host.protocols.report({"blue": host.segment})
        if said != self.said.get(host.id):
            self.said[host.id] = said
            self.publish()

    def settle(self, down=(), rng=None):
        """With `rng`, in a random order, and every pair must be connected after each step."""
        running = [host for host in self.hosts if host not in down]
        for _ in range(1000):
            if behind := [host for host in running if host.inbox]:
                host = rng.choice(behind) if rng else behind[0]
                host.apply(host.inbox.pop(0))
                assert not rng or self.is_whole()
            for host in running:
                if host.segment and not (rng and behind and rng.random() < 0.7):
                    self.hear(host)
            if not behind and not any(host.inbox for host in running):
                return
        raise AssertionError("The hosts never agree.")

    def is_whole(self):
        return all(a.segment.sends[b.address] in a.tunnels & b.tunnels for a, b in permutations(self.hosts, 2))

    def paths(self):
        return [sorted(host.segment.sends.values()) for host in self.hosts]


@pytest.mark.parametrize(("old", "new"), CHANGES)
def test_a_fleet_converts_without_splitting_and_drops_the_old_tunnels(old, new):
    for seed in range(50):
        fleet = Fleet(old, *map(Host, (1, 2, 3)))

        fleet.change_to(new)
        fleet.settle(rng=random.Random(seed))

        assert [host.tunnels for host in fleet.hosts] == [{new}] * 3


@pytest.mark.parametrize(("old", "new"), CHANGES)
@pytest.mark.parametrize("is_undone", [False, True])
def test_a_host_whose_agent_is_down_keeps_the_old_protocol_while_the_rest_move(old, new, is_undone):
    for rng in map(random.Random, range(50)):
        fleet = Fleet(old, Host(1), Host(2), down := Host(3))

        fleet.change_to(new)
        fleet.settle([down], rng)
        assert fleet.paths() == [["gre", "vxlan"], ["gre", "vxlan"], [old, old]]
        if is_undone:
            fleet.change_to(old)
            fleet.settle([down], rng)
        del down.inbox[:-1]  # It comes back to a snapshot.
        fleet.settle(rng=rng)

        assert [host.tunnels for host in fleet.hosts] == [{fleet.protocol}] * 3


def test_a_kernel_without_gre_keeps_vxlan_through_a_change_and_its_undoing():
    for rng in map(random.Random, range(50)):
        fleet = Fleet("vxlan", Host(1), Host(2), Host(3, lacks=["gre"]))

        fleet.change_to("gre")
        fleet.settle(rng=rng)
        assert fleet.paths() == [["gre", "vxlan"], ["gre", "vxlan"], ["vxlan", "vxlan"]]
        fleet.change_to("vxlan")
        fleet.settle(rng=rng)

        assert [host.tunnels for host in fleet.hosts] == [{"vxlan"}] * 3


def test_a_kernel_without_gre_joins_a_gre_fleet_over_vxlan_until_it_has_the_module():
    fleet = Fleet("gre", Host(1), Host(2))

    fleet.hosts.append(late := Host(3, lacks=["gre"]))
    fleet.publish()
    fleet.settle()

    assert fleet.is_whole()
    late.protocols.missing.clear()
    fleet.settle(rng=random.Random(1))
    assert [host.tunnels for host in fleet.hosts] == [{"gre"}] * 3


def test_a_host_is_not_ready_while_the_kernel_refuses_one_of_its_new_tunnels():
    fleet = Fleet("vxlan", Host(1), stuck := Host(2))
    stuck.protocols.unbuilt.add("blue")

    fleet.change_to("gre")
    fleet.settle(rng=random.Random(1))

    assert fleet.paths() == [["vxlan"], ["vxlan"]]


def test_a_mac_is_moved_to_its_new_tunnel_before_its_old_route_goes():
    segment = Fleet("gre", Host(1), Host(2)).hosts[0].segment
    found = [
        Forwarding("mac-host2", "vxlan-7", "static"),
        Forwarding("mac-host2", "vxlan-7", "permanent", "192.0.2.2"),
        Forwarding("00:00:00:00:00:00", "vxlan-7", "permanent", "192.0.2.2"),
        Forwarding("mac-of-a-guest", "tap0", "static"),
    ]

    assert forwarding_commands(segment, {"vxlan-7", "g000007c0000202"}, found, {}) == [
        "fdb replace mac-host2 dev g000007c0000202 master static sticky",
        "fdb del 00:00:00:00:00:00 dev vxlan-7 self dst 192.0.2.2",
        "fdb del mac-host2 dev vxlan-7 self dst 192.0.2.2",
    ]
