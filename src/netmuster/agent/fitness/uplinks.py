"""Checks that the devices by which guests' traffic leaves the machine are connected. No I/O."""

from collections.abc import Collection, Iterator, Mapping

from msgspec import Struct

from netmuster.agent.fitness.finding import Finding
from netmuster.agent.linux.devices import Device, nics_behind

NOTE = "uplinks"


class Noted(Struct, frozen=True):
    """What the agent leaves for the doctor, which may be run without the agent's settings."""

    devices: dict[str, str]  # By physical network.
    had_nics: frozenset[str]  # The devices among those that it has seen with one.


def check(mapped: Mapping[str, str], had_nics: Collection[str], devices: Mapping[str, Device]) -> Iterator[Finding]:
    """A mapped device that is missing, or a bridge that is down, is a fault of the mappings."""
    for physical_network, name in sorted(mapped.items()):
        if (device := devices.get(name)) is None or (device.kind == "bridge" and not device.is_up):
            continue
        nics, loss = nics_behind(device, devices), f"The physical network {physical_network} is cut off"
        if live := [nic.name for nic in nics if nic.has_carrier]:
            yield Finding("uplinks", "ok", f"{physical_network} has a carrier on {', '.join(live)}.")
        elif nics:
            yield Finding("uplinks", "fault", f"{loss}. {' '.join(map(why_no_carrier, nics))}")
        elif name in had_nics:
            remedy = f"Put it back with `ip link set dev NIC master {name}`."
            yield Finding("uplinks", "fault", f"{loss}. {name} has lost its NIC. {remedy}")


def why_no_carrier(nic: Device) -> str:
    """With the remedy."""
    if nic.is_up:
        return f"{nic.name} has no carrier. Check its cable, and the port of the switch."
    return f"{nic.name} is down. Run `ip link set dev {nic.name} up`."
