"""Many service ports on one network, on the real kernel. Leaves are made small, so that a few fill three levels."""

import re
from collections import Counter
from typing import ClassVar
from unittest import mock

import pytest
from msgspec.structs import replace

from netmuster.agent.linux import frames, leaves
from netmuster.agent.linux.frame_sender import FrameSender
from netmuster.agent.linux.programs import ProgramFailed, batch, run
from netmuster.agent.runtime.spanning_tree import SpanningTree
from netmuster.client.waiting import wait_for
from netmuster.extensions import InterfaceKind, stem
from tests.support.crowded_host import (
    CrowdedHost,
    Gateways,
    asking,
    device_of,
    gateway,
    mac_of,
    soliciting,
)
from tests.support.own_network import in_own_network

pytestmark = pytest.mark.slow
PORTS = [gateway(n) for n in range(12)]
FIRST, DEEPEST = PORTS[0], PORTS[-1]
WAY_DOWN = [f"trd0a1b2c3d.{n}" for n in (0, 2, 4)]


class AsReleased(Gateways):
    ports: ClassVar = {"gateway": InterfaceKind("qg-")}


@pytest.fixture(autouse=True)
def small_leaves(monkeypatch):
    for name in ("ON_THE_ROOT", "ON_A_LEAF", "ABREAST"):
        monkeypatch.setattr(leaves, name, 2)


def standing_by(ports):
    return [replace(each, standby_for="another") for each in ports]


def only_for(port, *trunks):
    return dict.fromkeys([device_of(port), *trunks], 1)


@pytest.mark.parametrize("is_borrowed", [False, True])
@in_own_network
def test_a_frame_is_copied_only_to_those_that_it_concerns(is_borrowed):
    host = CrowdedHost(is_borrowed)
    assert host.serve(PORTS) == []
    assert sorted(Counter(map(host.bridge_of, PORTS)).values()) == [2] * 6
    assert all(map(host.answers, PORTS))

    elsewhere = gateway(99, has_ipv6=True)
    of_others = [
        *frames.claims(elsewhere, [elsewhere.token]),
        *frames.announcements(elsewhere, mark=frames.FOR_SWITCHES),
        asking("10.0.0.100"),
        asking("10.0.0.100", to=mac_of(gateway(98))),
        soliciting("fd00::100"),
    ]
    assert host.copies(of_others, DEEPEST) == {}
    assert host.copies([asking("10.0.0.1")], DEEPEST) == only_for(FIRST)
    assert host.copies([asking("10.0.0.11")], DEEPEST) == only_for(PORTS[10], *WAY_DOWN)

    (request, advertisement), everyone = frames.announcements(elsewhere), {device_of(each) for each in PORTS}
    for gratuitous in (request, request[:21] + b"\2" + request[22:], advertisement):
        assert host.copies([gratuitous], DEEPEST).keys() >= everyone

    assert host.copies(frames.claims(PORTS[10], [PORTS[10].token]), DEEPEST) == dict.fromkeys(WAY_DOWN, 1)
    assert host.copies(frames.claims(FIRST, [FIRST.token]), DEEPEST) == {}
    assert sorted(host.fenced()) == [device_of(FIRST), device_of(PORTS[10])]
    assert host.copies([asking("10.0.0.11")], DEEPEST) == dict.fromkeys(WAY_DOWN, 1)

    dual = gateway(11, has_ipv6=True)
    assert host.serve([*PORTS[:11], dual]) == []
    assert host.answers(dual, soliciting("fd00::c"))

    assert host.serve([FIRST]) == []
    assert [name for name in host.machine.devices.all if "." in name] == []
    assert "floods" not in run("nft", "list", "tables")


@in_own_network
def test_a_takeover_is_copied_to_no_port_and_each_bridge_forgets_where_the_ports_were():
    host = CrowdedHost()
    host.serve([*PORTS[:11], *standing_by([DEEPEST])])
    for frame in frames.announcements(DEEPEST):  # From its owner, so each bridge has it behind the way up.
        host.wire.send(frame)
    wait_for(lambda: run("bridge", "fdb", "show").count(DEEPEST.mac) == 6, "all bridges to learn it")

    def take_over():
        host.serve([*PORTS[:11], replace(DEEPEST, claims=("ab" * 16,))])
        while host.wire.recv(100)[6:14] != mac_of(DEEPEST) + b"\x08\x06":
            yield from ()

    assert host.copies(take_over(), FIRST) == {}
    assert host.answers(DEEPEST, asking("10.0.0.12", to=mac_of(DEEPEST)))

    host.serve([*PORTS[:11], *standing_by([DEEPEST])])
    assert not re.search(rf"{DEEPEST.mac} dev trd\S+\.[24] ", run("bridge", "fdb", "show"))


@in_own_network
def test_a_port_with_nothing_to_claim_is_announced_once_it_serves_but_not_at_a_restart():
    host, ports = CrowdedHost(is_borrowed=True), PORTS[:2]
    host.serve(standing_by([FIRST]))

    def announced():
        with mock.patch.object(FrameSender, "announce") as announce:
            host.serve(ports)
            host.serve(ports)
        return [frame[6:12] for call in announce.call_args_list for _, frame in call.args[0]]

    assert announced() == list(map(mac_of, ports))
    host.restart()
    assert announced() == []


@in_own_network
def test_a_port_that_is_built_to_serve_is_reached_though_the_kernel_s_announcement_is_lost():
    host = CrowdedHost()
    host.serve(PORTS[:11])
    host.wire.send(*frames.announcements(DEEPEST))
    wait_for(lambda: run("bridge", "fdb", "show").count(DEEPEST.mac) == 6, "all bridges to learn it")
    losing = 'type filter hook prerouting priority -300; arp operation request iifname "qgh*" drop'
    run("nft", f"table bridge losing {{ chain lose {{ {losing}; }}; }}")

    host.serve(PORTS)
    host.serve(PORTS)
    assert host.answers(DEEPEST, asking("10.0.0.12", to=mac_of(DEEPEST)))


@in_own_network
def test_what_a_release_built_stays_where_it_is_but_for_standbys_and_so_does_all_at_a_restart():
    host, ports = CrowdedHost(), [*PORTS[:4], *standing_by(PORTS[4:8])]
    host.restart(AsReleased)
    host.serve(ports)
    root, indexes = host.bridge_of(FIRST), {name: it.index for name, it in host.machine.devices.all.items()}
    assert set(map(host.bridge_of, ports)) == {root}

    host.restart()
    assert host.serve(ports) == []
    assert [host.bridge_of(each) == root for each in ports] == [True] * 4 + [False] * 4
    assert host.copies([asking("10.0.0.100")], FIRST) == {}

    host.serve(PORTS[2:8])
    host.wire.send(*frames.claims(PORTS[7], [PORTS[7].token]))
    wait_for(host.fenced, "the claim")
    seats = list(map(host.bridge_of, PORTS[2:8]))
    host.restart()
    assert host.serve(PORTS[2:8]) == []
    assert list(map(host.bridge_of, PORTS[2:8])) == seats
    assert all(host.machine.devices.all[it].index == indexes[it] for it in map(device_of, PORTS[2:8]))
    assert host.fenced() == [device_of(PORTS[7])]


@in_own_network
def test_leaves_are_repaired_and_their_ports_wait_for_spanning_tree_with_the_trunk():
    host = CrowdedHost(is_borrowed=True)
    host.serve(PORTS)
    batch("ip", ["link del dev brq0a1b2c3d.2", "link del dev trd0a1b2c3d.0"])
    assert host.serve(PORTS) == []
    assert all(map(host.answers, PORTS))

    batch("ip", ["link set dev br-ex type bridge stp_state 1", "link del dev trd0a1b2c3d.1"])
    host.serve(PORTS)
    held = SpanningTree(host.machine.devices, ["br-ex"]).held_back()
    assert held.keys() == {stem(PORTS[n].id) for n in (4, 5, 8, 9)}


@in_own_network
def test_a_full_bridge_is_named():
    ends = [f"link add name a{n} master full type veth peer name b{n}" for n in range(512)]
    with pytest.raises(ProgramFailed, match=r"the bridge has 1,023 ports.*b511 master full"):
        batch("ip", ["link add name full type bridge", *ends, *(f"link set dev b{n} master full" for n in range(512))])
