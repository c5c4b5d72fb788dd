"""Points a network's traffic at its tunnels, as the cluster dictates."""

import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import msgspec

from netmuster.agent.linux import rtnetlink
from netmuster.agent.linux.devices import Device
from netmuster.agent.linux.programs import ProgramFailed, run
from netmuster.agent.overlay import gre, vxlan
from netmuster.agent.overlay.plan import Segment
from netmuster.model.changes import changed_keys


class Entry(msgspec.Struct, frozen=True):
    """A forwarding entry as `bridge` prints it: the bridge's own, or with `dst` a VXLAN device's."""

    mac: str
    ifname: str
    state: str
    dst: str | None = None


class Entries:
    """Reads a bridge's entries. The first reading of each comes from one of them all, which makes start-up quick."""

    def __init__(self) -> None:
        self._known: set[str] = set()
        self._by_device: dict[str, list[Entry]] | None = None
        self._lock = threading.Lock()

    def forget(self) -> None:
        """Before anything else may change them."""
        self._by_device = None

    def drop(self, bridges: Collection[str]) -> None:
        self._known.difference_update(bridges)

    def mark_changed(self, bridge: str) -> None:
        """Its tunnels have been changed, so what was read before says nothing of them."""
        self._known.add(bridge)

    def of(self, bridge: str, tunnels: Collection[str]) -> list[Entry]:
        if bridge in self._known:
            return _read("br", bridge)
        self._known.add(bridge)
        with self._lock:
            if (by_device := self._by_device) is None:
                self._by_device = by_device = {}  # First, so that a `forget` during the reading counts.
                try:
                    for entry in _read():
                        by_device.setdefault(entry.ifname, []).append(entry)
                except ProgramFailed:
                    self.forget()
                    raise
            return [entry for name in tunnels for entry in by_device.pop(name, ())]


def _read(*selection: str) -> list[Entry]:
    return msgspec.json.decode(run("bridge", "-json", "fdb", "show", *selection), type=list[Entry])


def forwarding_commands(
    segment: Segment, tunnels: Collection[str], entries: Iterable[Entry], devices: Mapping[str, Device]
) -> Sequence[str]:
    """For `bridge`. Each new path is complete before the old one goes, so a change of protocol loses nothing.

    `tunnels` are those that are built. Any of them that `devices` lacks is new, and floods as it should already.
    """
    entries = [entry for entry in entries if entry.ifname in tunnels]
    routes = {(entry.mac, entry.dst) for entry in entries if entry.dst}
    add_routes, drop_routes = (
        vxlan.route_commands(segment, routes) if vxlan.device_name(segment) in tunnels else ([], [])
    )
    gretaps = [devices[name] for name in tunnels if name in devices and devices[name].kind == "gretap"]
    flood, silence = gre.flood_commands(segment, gretaps)

    tunnel_to = {peer: _tunnel(segment, peer) for peer in segment.sends}
    wanted = {mac: tunnel_to[peer] for mac, peer in segment.remote.items() if tunnel_to[peer] in tunnels}
    found = {entry.mac: entry.ifname for entry in entries if entry.state == "static" and not entry.dst}
    return [
        *add_routes,
        *flood,
        # Sticky, or a local guest could draw a remote port's traffic by sending from its MAC.
        *(f"fdb replace {mac} dev {name} master static sticky" for mac, name in sorted(wanted.items() - found.items())),
        *(f"fdb del {mac} dev {found[mac]} master" for mac in sorted(found.keys() - wanted.keys())),
        *silence,
        *drop_routes,
    ]


def repointings(
    before: Mapping[str, Segment], after: Mapping[str, Segment], devices: Mapping[str, Device]
) -> Iterator[bytes]:
    """For `rtnetlink`: the MACs that have moved, on networks that are built. It reads nothing."""
    for id in before.keys() & after.keys():
        for mac, peer, tunnel in _arrivals(before[id], after[id], devices):
            if after[id].sends[peer] == "vxlan":
                yield rtnetlink.route(mac, devices[tunnel], peer)
            yield rtnetlink.pin(mac, devices[tunnel])


def _arrivals(before: Segment, after: Segment, devices: Collection[str]) -> Iterator[tuple[str, str, str]]:
    """Each MAC that is at a new peer, with that peer and the tunnel to it."""
    for mac in changed_keys(before.remote, after.remote):
        if (peer := after.remote.get(mac)) and (tunnel := _tunnel(after, peer)) in devices:
            yield mac, peer, tunnel


def step_commands(before: Segment, after: Segment, devices: Collection[str]) -> Iterator[str]:
    """For `bridge`: from one segment's entries to the next's, where the two differ only in their remote MACs."""
    for mac, peer, tunnel in _arrivals(before, after, devices):
        if after.sends[peer] == "vxlan":
            yield f"fdb replace {mac} dev {tunnel} self dst {peer} permanent"
        yield f"fdb replace {mac} dev {tunnel} master static sticky"
    for mac in changed_keys(before.remote, after.remote):
        old, new = before.remote.get(mac), after.remote.get(mac)
        if old and not new:
            yield f"fdb del {mac} dev {_tunnel(before, old)} master"
        if old and before.sends[old] == "vxlan" and not (new and after.sends[new] == "vxlan"):
            yield f"fdb del {mac} dev {_tunnel(before, old)} self dst {old}"


def _tunnel(segment: Segment, peer: str) -> str:
    return gre.device_name(segment, peer) if segment.sends[peer] == "gre" else vxlan.device_name(segment)
