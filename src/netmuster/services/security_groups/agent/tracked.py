"""The ports whose connections are tracked, as elements of the sets and maps that do it. No I/O."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from netmuster.extensions import changed_keys
from netmuster.services.security_groups.agent import budgets
from netmuster.services.security_groups.agent.plan import LocalPort

Elements = Mapping[str, Mapping[str, str]]  # By set or map, empty ones too, and then by bridge and MAC.


class Tracked(NamedTuple):
    """A stateful port. Each network has a zone, so that tenants with equal addresses do not meet."""

    port: LocalPort
    zone: int
    is_open: bool


class TrackedElements:
    """It follows changes, so that one more port costs little more among thousands."""

    def __init__(self) -> None:
        self._ports: Mapping[str, Tracked] = {}
        self._holders = defaultdict[tuple[str, str], set[str]](set)  # Ports may share a MAC, by their address pairs.
        self._elements = defaultdict[str, dict[str, str]](dict)

    def of(self, ports: Mapping[str, Tracked]) -> Elements:
        touched = set()
        for id in changed_keys(self._ports, ports):
            for place in (left := _places(self._ports.get(id))):
                self._holders[place].remove(id)
            for place in (taken := _places(ports.get(id))):
                self._holders[place].add(id)
            touched |= left | taken
        self._ports = ports
        for bridge, mac in touched:
            self._rewrite(bridge, mac)
        return self._elements

    def _rewrite(self, bridge: str, mac: str) -> None:
        key = f'"{bridge}" . {mac}'
        for own in self._elements.values():
            own.pop(key, None)
        if not (ids := self._holders[bridge, mac]):
            del self._holders[bridge, mac]
            return
        # An open port may lose its tracking, which one that shares its MAC cannot do without.
        port, zone, is_open = min((self._ports[id] for id in ids), key=lambda it: (it.is_open, it.port.id))
        values = {"open-zones" if is_open else "zones": str(zone), **budgets.charges(port.project_id, is_open)}
        if port.bridge.is_operators:
            values |= {"operators": f'"{bridge}"', "watched": mac}
        for name, value in values.items():
            self._elements[name][key] = value


def _places(tracked: Tracked | None) -> set[tuple[str, str]]:
    return {(tracked.port.bridge.name, mac) for mac in tracked.port.macs} if tracked else set()
