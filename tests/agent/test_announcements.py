import socket

import pytest

from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.linux.programs import batch
from netmuster.agent.takeover.switch import Duties, Switch
from netmuster.agent.takeover.tokens import Holdings
from netmuster.extensions import Attachment, Settings
from netmuster.model.wanted import FixedIp, Network, Port
from tests.support.own_network import in_own_network

pytestmark = pytest.mark.slow
NETWORK = Network("net", "flat", "public", None, 1500, True)
_EVERY_PROTOCOL, _ARP = 3, b"\x08\x06"


def taken_over(n):
    addresses, stay = (FixedIp("subnet", f"10.0.0.{n}"),), {"token": f"{n:032x}", "claims": (f"{n + 9:032x}",)}
    port = Port(f"port{n}", NETWORK.id, "project", f"fa:16:3e:00:00:0{n}", addresses, True, "", None, 1, **stay)
    return Attachment(port, NETWORK, ())


@in_own_network
def test_a_port_that_moves_on_at_once_is_announced_no_more():
    machine, leaving, staying = LinuxMachine(Settings()), taken_over(1), taken_over(2)
    switch, bridge = Switch(machine, []), machine.bridges.name(NETWORK)
    batch("ip", [f"link add name {bridge} up type bridge"])
    wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    wire.bind((bridge, _EVERY_PROTOCOL))
    wire.settimeout(30)

    for owned in ([leaving, staying], [staying]):
        switch.ensure("", Duties(Holdings({}, {}, "", ()), {}, owned, {}))

    senders = []
    while senders.count(2) < 4:
        if (frame := wire.recv(100))[12:14] == _ARP:
            senders.append(frame[11])
    assert senders[-2:] == [2, 2]
