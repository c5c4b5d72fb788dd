"""A port that spanning tree holds back on the operator's bridge passes nothing, so it is not ACTIVE yet."""

from collections.abc import Collection

from netmuster.agent.linux.devices import Device, Devices
from netmuster.agent.linux.leaves import Leaf


class SpanningTree:
    def __init__(self, devices: Devices, mapped: Collection[str]) -> None:
        self._devices, self._mapped = devices, mapped
        self._holding: set[str | None] = set()  # A port waits out its time even if STP is turned off meanwhile.

    def held_back(self) -> dict[str, str]:
        """By the first 11 characters of their ids, the ports, each with the reason."""
        mapped = filter(None, map(self._devices.all.get, self._mapped))
        if not (bridges := self._holding | {each.name for each in mapped if each.has_stp}):
            return {}
        self._devices.refresh()  # For the ports that this very cycle has raised.
        waiting = [it for it in self._devices.all.values() if it.master in bridges and it.is_ours and _is_waiting(it)]
        self._holding = {it.master for it in waiting}
        reasons = {it.name: f"Spanning tree on {it.master} does not forward for it yet." for it in waiting}
        serving = (it for it in self._devices.all.values() if it.port and it.is_up) if reasons else ()
        return {str(it.port): reason for it in serving if (reason := reasons.get(_on_the_root(it)))}


def _on_the_root(port: Device) -> str:
    """The device by which the network's own bridge reaches it."""
    return leaf.path[0].trunk if (leaf := Leaf.named(port.master)) else port.name


def _is_waiting(device: Device) -> bool:
    # A tap is plugged before its guest starts, and has no carrier until then.
    return device.is_up and not device.forwards and (device.has_carrier or device.kind != "tun")
