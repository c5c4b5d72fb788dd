"""The order of a move's steps, on the real kernel."""

import socket
from unittest import mock

import pytest
from msgspec.structs import replace

from netmuster.agent.linux import frames, link_flags, rtnetlink
from netmuster.agent.linux.devices import Devices
from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.linux.nft import Tables
from netmuster.agent.linux.programs import batch
from netmuster.agent.runtime.lulls import Lulls, has_moved_ports
from netmuster.agent.takeover import switch
from netmuster.agent.takeover.switch import Duties, Switch
from netmuster.agent.takeover.tokens import Holdings
from netmuster.extensions import Attachment, Settings
from netmuster.model.grants import Heir
from netmuster.model.names import OPEN
from netmuster.model.wanted import Network, Port
from tests.support.own_network import in_own_network

NETWORK = Network("net", "flat", "public", None, 1500, True)
OWNED = Port("port", NETWORK.id, "project", "fa:16:3e:00:00:01", (), True, "", "router", 1, token="01" * 16)
STANDBY = replace(OWNED, standby_for="other", token="02" * 16)
PROMOTED = replace(STANDBY, standby_for=None, claims=(OWNED.token,))
DEVICE = "qghport"


class Host:
    def __init__(self, port):
        machine = LinuxMachine(Settings())
        machine.tables = Tables(is_shared=True)
        bridge = machine.bridges.name(NETWORK)
        commands = [f"link add name {bridge} up type bridge"]
        for name, more in ((DEVICE, f"group {OPEN}"), ("uplink", "up")):
            commands += [f"link add name {name} master {bridge} {more} type veth peer name far-{name}"]
            commands += [f"link set far-{name} up"]
        batch("ip", commands)
        self.switch = Switch(machine, [])
        self.hold(port)
        self.wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK)
        self.wire.bind((bridge, 3))

    def hold(self, port, is_planned=False):
        attachment, moving = Attachment(port, NETWORK, ()), frozenset(["port"] * is_planned)
        owned = [] if port.standby_for else [attachment]
        self.switch.ensure("", Duties(Holdings({"port": attachment}, {}, "", ()), {}, owned, {}, moving))

    @property
    def is_up(self):
        return bool(link_flags.read(DEVICE) & link_flags.UP)

    def has_claimed(self):
        while True:
            try:
                if self.wire.recv(100)[12:14] == frames.CLAIM_TYPE.to_bytes(2):
                    return True
            except BlockingIOError:
                return False

    def is_claimed(self):
        self.wire.sendto(next(frames.claims(OWNED, [OWNED.token])), ("far-uplink", 0))


@pytest.mark.parametrize("is_planned", [False, True])
@in_own_network
def test_only_in_a_planned_move_does_the_new_host_serve_before_it_claims(is_planned):
    host, pauses = Host(STANDBY), []

    with mock.patch.object(switch, "time") as time:
        time.sleep = lambda _: pauses.append((host.is_up, host.has_claimed()))
        host.hold(PROMOTED, is_planned)

    assert (pauses, host.is_up, host.has_claimed()) == ([(True, False)] * is_planned, True, True)


@pytest.mark.parametrize("is_planned", [False, True])
@in_own_network
def test_only_in_a_planned_move_does_the_old_host_serve_until_it_is_claimed(is_planned):
    host, pauses = Host(OWNED), set()

    with mock.patch.object(switch, "time", monotonic=lambda: 0) as time:
        time.sleep = lambda _: pauses.add(host.is_up) or host.is_claimed()
        host.hold(STANDBY, is_planned)

    assert (pauses, host.is_up) == ({True} if is_planned else set(), False)


@in_own_network
def test_the_old_host_stops_though_no_claim_comes():
    host = Host(OWNED)

    host.hold(STANDBY, is_planned=True)

    assert not host.is_up


@in_own_network
def test_links_are_raised_no_faster_than_the_kernel_takes_up_their_carriers():
    batch("ip", [f"link add name near{n} type veth peer name far{n}" for n in range(120)])
    batch("ip", [f"link set far{n} up" for n in range(120)])
    (devices := Devices()).refresh()
    links, raised = [devices.all[f"near{n}"] for n in range(120)], [0]

    def count_raised(_):
        raised.append(sum(bool(link_flags.read(it.name) & link_flags.UP) for it in links))

    with mock.patch.object(rtnetlink, "_awaits_carrier", count_raised):
        rtnetlink.raise_links(links)

    # Each is three changes to the kernel, with its peer and its bridge, and it puts off any after the hundredth.
    assert raised[-1] == 120
    assert max(map(int.__sub__, raised[1:], raised)) * 3 < 100


def test_a_stream_of_the_servers_moves_leaves_most_of_the_time_for_other_work():
    lulls, resting = Lulls(), 0
    for tick in range(100, 1100):
        lulls.after_move(tick / 100)
        resting += bool(lulls.seconds_left(tick / 100))

    assert 100 < resting < 250
    lulls.after_takeover(11)
    assert lulls.seconds_left(11.3)


def test_building_rests_for_a_port_that_has_moved_but_not_for_a_new_one():
    known = {"port": Heir("port", "second", "mark")}

    assert not has_moved_ports(known, known | {"new": Heir("new", "second", "other mark")})
    assert has_moved_ports(known, {"port": Heir("port", "first", "next mark")})
    assert has_moved_ports(known, {})
