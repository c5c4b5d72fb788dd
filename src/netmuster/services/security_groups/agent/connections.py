"""Keeps the tracking of connections in step with the ports that have groups."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

from msgspec import Struct, json

from netmuster.extensions import VXLAN_PORT, Machine, NftTable
from netmuster.services.security_groups.agent import tracking, zones
from netmuster.services.security_groups.agent.kernel import Kernel
from netmuster.services.security_groups.agent.plan import LocalPort
from netmuster.services.security_groups.agent.roster import Filtered
from netmuster.services.security_groups.agent.tracked import Tracked, TrackedElements

_NOTE = "security-groups"


class _Note(Struct, frozen=True):
    """What a later run must know."""

    zones: zones.Zones
    flagged: frozenset[str]  # The bridges that were shown to br_netfilter.


class Connections:
    def __init__(self, machine: Machine, budget: int | None) -> None:
        self._machine, self._budget, self._kernel = machine, budget, Kernel(machine)
        self.vxlan_port = VXLAN_PORT
        self._tracked: Mapping[str, Tracked] = {}
        self._elements = TrackedElements()
        self._bridges: frozenset[str] = frozenset()  # On which a reply needs tracking to pass.

    @cached_property
    def _note(self) -> _Note | None:
        content = self._machine.recall(_NOTE)
        return json.decode(content, type=_Note) if content else None

    @property
    def has_begun(self) -> bool:
        """From before this or an earlier run first loads anything, until `end`."""
        return self._note is not None

    def end(self) -> None:
        self._keep_note(None)

    def is_intact(self) -> bool:
        return not self._kernel.unflagged(self._bridges)

    @contextmanager
    def changing(self, ports: Mapping[str, LocalPort], filtered: Mapping[str, Filtered]) -> Iterator[None]:
        """Around a change of the rules. Tracking begins before those that need it, and ends after them."""
        note = self._note or _Note(zones.Zones({}, {}), frozenset())
        new_zones = note.zones.following(each.port for each in filtered.values())
        tracked = {
            id: Tracked(each.port, new_zones.by_network[each.kind.network_id], each.kind.is_open)
            for id, each in filtered.items()
            if each.kind.is_stateful
        }
        bridges = frozenset(each.port.bridge.name for each in tracked.values() if not each.is_open)
        zones.clear_for_arrivals(self._machine, note.zones, new_zones)
        unflagged = self._kernel.unflagged(bridges)
        self._keep_note(_Note(new_zones, flagged := note.flagged | {name for name, _ in unflagged}))
        ending = {id: self._tracked[id] for id in self._tracked.keys() - tracked.keys() if id in ports}
        self._track(ports, ending | tracked if filtered or ending else None)
        self._kernel.flag(unflagged)
        yield
        self._tracked, self._bridges = tracked, bridges
        if ending:
            self._track(ports, tracked if filtered else None)
        self._kernel.unflag(flagged - bridges)
        zones.clear_after_departures(self._machine, note.zones, new_zones)
        self._keep_note(_Note(new_zones, flagged & bridges))

    def _track(self, ports: Mapping[str, LocalPort], tracked: Mapping[str, Tracked] | None) -> None:
        """The tables stay while there are only stateless ports, since they hold the count of what is still open."""
        tables: dict[str, NftTable | None] = dict.fromkeys(tracking.TABLES)
        if tracked is not None:
            tracker, budget = self._kernel.tracker, self._budget or self._kernel.usual_budget()
            tables |= tracking.tables(tracker, ports, self._elements.of(tracked), budget, self.vxlan_port)
        for name, table in tables.items():
            self._machine.keep_table(name, table)

    def _keep_note(self, note: _Note | None) -> None:
        if note != self._note:
            self._machine.remember(_NOTE, json.encode(note) if note else None)
            self._note = note
