"""Puts a probe into a guest's port, as if the guest had sent it."""

import select
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from netmuster.extensions import Machine, NetmusterError, stem
from netmuster.services.trace.agent import frames
from netmuster.services.trace.model import Probe

ALL_TYPES = 3
SENDER = "nm-trace"

_QUESTIONS, _ANSWER_SECONDS = 3, 0.3
_one_at_a_time = threading.Lock()


def send(machine: Machine, probe: Probe, token: int) -> bool:
    """False if its next hop could not be found."""
    if (device := machine.guest_devices.get(stem(probe.port_id))) is None:
        raise NetmusterError("No device is plugged into its port.")
    with _one_at_a_time, _leading_into(machine, device.name, probe.mac) as wire:
        known = probe.next_mac and bytes.fromhex(probe.next_mac.replace(":", ""))
        if next_mac := known or _ask(wire, device.name, probe):
            wire.send(frames.probe_frame(probe, token, next_mac))
    return bool(next_mac)


@contextmanager
def _leading_into(machine: Machine, device: str, mac: str) -> Iterator[socket.socket]:
    """What the host sends on a tap goes to the guest. Only a redirect has it come the other way, past every rule."""
    with suppress(NetmusterError):
        machine.run("ip", "link", "del", "dev", SENDER)  # A crash may have left it.
    try:
        both = f"mtu 65535 type veth peer name {SENDER}-end mtu 65535"
        raising = (
            f"link set dev {each} addrgenmode none\nlink set dev {each} up" for each in (SENDER, f"{SENDER}-end")
        )
        machine.run("ip", "-batch", "-", input="\n".join([f"link add name {SENDER} {both}", *raising]))
        machine.run("tc", "qdisc", "add", "dev", SENDER, "clsact")
        own = "egress", "protocol", "all", "u32", "match", "ether", "src", mac
        machine.run(
            "tc", "filter", "add", "dev", SENDER, *own, "action", "mirred", "ingress", "redirect", "dev", device
        )
        with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
            wire.bind((SENDER, 0))
            yield wire
    finally:
        with suppress(NetmusterError):
            machine.run("ip", "link", "del", "dev", SENDER)


def _ask(wire: socket.socket, device: str, probe: Probe) -> bytes | None:
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as port:
        port.bind((device, ALL_TYPES))
        for _ in range(_QUESTIONS):
            wire.send(frames.question(probe))
            deadline = time.monotonic() + _ANSWER_SECONDS
            while (left := deadline - time.monotonic()) > 0 and select.select([port], [], [], left)[0]:
                frame, address = port.recvfrom(128)
                if address[2] == socket.PACKET_OUTGOING and frames.neighbour_talk(frame) == ("answer", probe.next_hop):
                    return frame[6:12]
    return None
