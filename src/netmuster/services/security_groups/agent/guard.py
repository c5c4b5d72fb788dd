"""Keeps the host's tables of security groups loaded, and says which ports may not be opened."""

import threading
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from msgspec import Struct, json

from netmuster.extensions import (
    GuestDevice,
    Machine,
    NetmusterError,
    NftTable,
    Port,
    PortGuard,
    Settings,
    WantedState,
    stem,
)
from netmuster.services.security_groups.agent import judging, tracking, zones
from netmuster.services.security_groups.agent.kernel import Kernel
from netmuster.services.security_groups.agent.plan import NO_PLAN, Plan, Planner, unguarded, with_unknown_groups
from netmuster.services.security_groups.agent.tracking import Tracked
from netmuster.services.security_groups.model import REQUIREMENT, Addresses, Group, PortGroups
from netmuster.services.security_groups.settings import SecurityGroupSettings

_ID = "of this host"
_NOTE = "security-groups"


class _Note(Struct, frozen=True):
    """What a later run must know. There is one for as long as anything may be loaded."""

    zones: zones.Zones
    flagged: frozenset[str]  # The bridges that were shown to br_netfilter.


@dataclass(frozen=True, slots=True)
class _Loaded:
    plan: Plan = NO_PLAN
    devices: Mapping[str, str] = field(default_factory=dict)  # By port, the name.
    closed: Mapping[str, str] = field(default_factory=dict)  # The same, for ports that are leaving.
    tracked: Mapping[str, Tracked] = field(default_factory=dict)
    bridges: frozenset[str] = frozenset()  # On which something depends on tracking.


class SecurityGroups(PortGuard[Plan]):
    """One set of tables serves every port, so whichever call comes first after a change loads it for all."""

    noun = "security groups"
    requirement = REQUIREMENT
    consumes = (PortGroups, Group, Addresses)

    def __init__(self, machine: Machine, settings: Settings) -> None:
        super().__init__(machine, settings)
        self._budget = settings.section("securitygroup", SecurityGroupSettings).connections_per_project
        self._planner, self._judging, self._kernel = Planner(machine.bridge_of), judging.Judging(), Kernel(machine)
        self._plan, self._loaded = NO_PLAN, _Loaded()
        self._checked: tuple[Plan, Mapping[str, GuestDevice]] | None = None  # What `_loaded` is known to suit.
        self._stranded: Mapping[str, str] = {}
        self._lock = threading.Lock()

    @cached_property
    def _note(self) -> _Note | None:
        content = self.machine.recall(_NOTE)
        return json.decode(content, type=_Note) if content else None

    def plan(self, wanted: WantedState) -> Mapping[str, Plan]:
        self._plan = self._planner.plan(wanted)
        return {_ID: self._plan} if self._plan.memberships else {}

    def barred(self, wanted: WantedState) -> Mapping[str, str]:
        unknown = wanted.derived(with_unknown_groups)
        return {
            **self._stranded,
            **dict.fromkeys(unknown, "It is shut, as this host does not know its security groups."),
        }

    def admit(self, port: Port) -> None:
        reason = "They have not come yet."
        try:
            if port.id in self._plan.memberships or port.id in self._loaded.devices:
                self._catch_up()
        except (NetmusterError, OSError) as error:  # It may be another port's rules that fail. `ensure` reports it.
            reason = str(error)
        if REQUIREMENT in port.requires and not self._covers(port):
            raise NetmusterError(f"Its security groups are not loaded. {reason}")

    def found(self) -> Iterable[str]:
        return [_ID] if self._note else []

    def ensure(self, id: str, spec: Plan) -> None:
        self._catch_up(is_audit=spec is self._loaded.plan)

    def is_intact(self, id: str, spec: Plan) -> bool:
        return self._is_current()

    def remove(self, ids: Collection[str]) -> None:
        self._catch_up(is_audit=True)

    def _covers(self, port: Port) -> bool:
        device = self.machine.guest_devices.get(stem(port.id))
        name = self._loaded.devices.get(port.id)
        return name is not None and (device is None or device.name == name)

    def _is_current(self) -> bool:
        plan, devices, loaded = self._plan, self.machine.guest_devices, self._loaded
        if plan is not loaded.plan or self._kernel.unflagged(loaded.bridges):
            return False
        if not (self._checked and self._checked[0] is plan and self._checked[1] is devices):
            if self._names(plan, devices) != (loaded.devices, loaded.closed):
                return False
            self._checked = plan, devices
        return True

    def _names(self, plan: Plan, devices: Mapping[str, GuestDevice]) -> tuple[dict[str, str], dict[str, str]]:
        """A port with no device has its rules already, under the name that a hypervisor would give its tap."""
        names = {
            port.id: device.name if (device := devices.get(stem(port.id))) else port.usual_device
            for port, _ in plan.filtered()
        }
        earlier = {**self._loaded.closed, **self._loaded.devices}
        leaving = (id for id in earlier.keys() - names.keys() if not (id in plan.ports and plan.ports[id].is_open))
        return names, {id: it.name for id in leaving if (it := devices.get(stem(id))) and it.is_ours}

    def _catch_up(self, is_audit: bool = False) -> None:
        with self._lock:
            if self._is_current() and not (is_audit or self._stranded):
                return
            plan = self._plan
            try:
                self._load(plan, *self._names(plan, self.machine.guest_devices))
            except Exception as error:
                reason = f"It is shut, as its security groups cannot be loaded. {error}"
                self._stranded = dict.fromkeys(unguarded(self._loaded.plan, plan), reason)
                raise
            self._stranded = {}

    def _load(self, plan: Plan, devices: Mapping[str, str], closed: Mapping[str, str]) -> None:
        note = self._note or _Note(zones.Zones({}, {}), frozenset())
        new_zones = note.zones.following(port for port, _ in plan.filtered())
        stateful = [port for port, group_ids in plan.filtered() if plan.is_stateful(group_ids)]
        tracked = {port.id: Tracked(port, new_zones.by_network[port.network_id]) for port in stateful}
        bridges = frozenset(port.bridge.name for port in stateful if not port.is_open)

        # Tracking begins before the rules that need it, and ends after them.
        zones.clear_for_arrivals(self.machine, note.zones, new_zones)
        unflagged = self._kernel.unflagged(bridges)
        self._keep_note(_Note(new_zones, flagged := note.flagged | {name for name, _ in unflagged}))
        still_needed = {id: it for id, it in self._loaded.tracked.items() if id in plan.ports} | tracked
        self._track(plan, still_needed)
        self._kernel.flag(unflagged)
        if devices or closed:
            self.machine.keep_table(judging.TABLE, self._judging.table(plan, devices, closed.values()))
            self.machine.keep_stopgap(judging.TABLE, judging.STOPGAP)
        else:
            self.machine.keep_stopgap(judging.TABLE, None)
            self.machine.keep_table(judging.TABLE, None)
        self._loaded, self._checked = _Loaded(plan, devices, closed, tracked, bridges), None
        if len(still_needed) > len(tracked):
            self._track(plan, tracked)
        self._kernel.unflag(flagged - bridges)
        zones.clear_after_departures(self.machine, note.zones, new_zones)
        self._keep_note(_Note(new_zones, flagged & bridges) if devices or closed else None)

    def _track(self, plan: Plan, tracked: Mapping[str, Tracked]) -> None:
        tables: dict[str, NftTable | None] = dict.fromkeys(tracking.TABLES)
        if tracked:
            tracker, budget = self._kernel.tracker, self._budget or self._kernel.usual_budget()
            tables |= tracking.tables(tracker, plan.ports, tracked.values(), budget)
        for name, table in tables.items():
            self.machine.keep_table(name, table)

    def _keep_note(self, note: _Note | None) -> None:
        if note != self._note:
            self.machine.remember(_NOTE, json.encode(note) if note else None)
            self._note = note
