"""A port that spanning tree holds back on the operator's bridge passes nothing, so it is not ACTIVE yet. No I/O."""

from collections.abc import Mapping

from netmuster.agent.linux.devices import Device, Devices


def bridges_with_stp(devices: Devices, mapped: Mapping[str, str]) -> set[str]:
    return {name for name in mapped.values() if name in devices.all and devices.all[name].has_stp}


def held_back(devices: Devices, bridges: set[str]) -> dict[str, str]:
    """By the first 11 characters of their ids, the ports, each with the reason."""
    waiting = (it for it in devices.all.values() if it.master in bridges and _is_waiting(it)) if bridges else ()
    return {it.port: f"Spanning tree on {it.master} does not forward for it yet." for it in waiting if it.port}


def _is_waiting(device: Device) -> bool:
    # A tap is plugged before its guest starts, and has no carrier until then.
    return device.is_up and not device.forwards and (device.has_carrier or device.kind != "tun")
