"""Containers' veths. Each one's alias says whose it is, so the kernel keeps the only record."""

import hashlib
import socket
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from netmuster.agent.linux import guest_devices, link_flags, netns
from netmuster.agent.linux.devices import Device
from netmuster.agent.linux.programs import ProgramFailed, batch
from netmuster.agent.plugging.wiring import Wiring
from netmuster.model.errors import NetmusterError

_CARRIER_SECONDS = 3


def network_key(cni_network: str) -> str:
    """How the keys of its attachments begin."""
    return f"cni-{_digest(cni_network)[:12]}-"


def attachment_key(cni_network: str, container_id: str, interface: str) -> str:
    return network_key(cni_network) + _digest(container_id, interface)


def attachments(devices: Iterable[Device]) -> Mapping[Device, tuple[str, str]]:
    """Each container's veth, with its key and its port's id."""
    aliases = ((device, device.alias.split(":")) for device in devices if guest_devices.made_as(device))
    return {device: (parts[2], parts[3]) for device, parts in aliases if len(parts) == 4}


def has_interface(namespace: Path, interface: str) -> bool:
    with netns.inside(namespace):
        return any(name == interface for _, name in socket.if_nameindex())


def plug(wiring: Wiring, namespace: Path, interface: str, key: str) -> None:
    batch("ip", guest_devices.veth_commands(wiring.id, wiring.mac, wiring.mtu, str(namespace), interface, key))
    configure(wiring, namespace, interface)


def configure(wiring: Wiring, namespace: Path | str | int, interface: str) -> None:
    with netns.inside(namespace):
        batch("ip", list(wiring.commands(interface, socket.if_nametoindex(interface))))


def await_carrier(outer: str, namespace: Path, interface: str) -> None:
    """The kernel takes up a change of carrier in its own time, and until then the link drops all."""
    deadline = time.monotonic() + _CARRIER_SECONDS
    while True:
        with netns.inside(namespace):
            inner = link_flags.read(interface)
        if inner & link_flags.read(outer) & link_flags.RUNNING:
            return
        if time.monotonic() > deadline:
            raise NetmusterError(f"{interface} has no carrier after {_CARRIER_SECONDS} s.")
        time.sleep(0.001)


def unplug(outer: str) -> None:
    try:
        batch("ip", [f"link del dev {outer}"])
    except ProgramFailed:
        with suppress(OSError):  # It has gone with its namespace meanwhile.
            socket.if_nametoindex(outer)
            raise


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:32]
