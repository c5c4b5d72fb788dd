"""Keeps the host's tables of security groups loaded, and says which ports may not be opened."""

import threading
from collections.abc import Collection, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass

from netmuster.extensions import (
    GuestDevice,
    Machine,
    NetmusterError,
    Port,
    PortGuard,
    Settings,
    TunnelSetup,
    WantedState,
    stem,
)
from netmuster.services.security_groups.agent import judging
from netmuster.services.security_groups.agent.connections import Connections
from netmuster.services.security_groups.agent.plan import NO_PLAN, Plan, Planner, unguarded, with_unknown_groups
from netmuster.services.security_groups.agent.roster import Filtered, Roster
from netmuster.services.security_groups.model import REQUIREMENT, Addresses, Group, PortGroups
from netmuster.services.security_groups.settings import SecurityGroupSettings

_ID = "of this host"
_UNKNOWN = "It is shut, as this host does not know its security groups."


@dataclass(frozen=True, slots=True)
class _State:
    """All that the tables follow from."""

    plan: Plan
    ports: Mapping[str, Filtered]
    closed: Mapping[str, str]  # By port, the devices that have lost their groups and are still on their bridges.


class SecurityGroups(PortGuard[Plan]):
    """One set of tables serves every port, so whichever call comes first after a change loads it for all."""

    noun = "security groups"
    requirement = REQUIREMENT
    consumes = (PortGroups, Group, Addresses, TunnelSetup)

    def __init__(self, machine: Machine, settings: Settings) -> None:
        super().__init__(machine, settings)
        budget = settings.section("securitygroup", SecurityGroupSettings).connections_per_project
        self._planner, self._roster, self._judging = Planner(machine.bridge_of), Roster(), judging.Judging()
        self._connections = Connections(machine, budget)
        self._plan, self._ensured, self._loaded = NO_PLAN, NO_PLAN, _State(NO_PLAN, {}, {})
        self._seen: Mapping[str, GuestDevice] = {}  # The devices that `_loaded` is known to suit.
        self._stranded: Mapping[str, str] = {}
        self._has_failed = False
        self._lock = threading.Lock()

    def plan(self, wanted: WantedState) -> Mapping[str, Plan]:
        self._plan = self._planner.plan(wanted)
        return {_ID: self._plan} if self._plan.memberships else {}

    def barred(self, wanted: WantedState) -> Mapping[str, str]:
        return {**self._stranded, **dict.fromkeys(wanted.derived(with_unknown_groups), _UNKNOWN)}

    def admit(self, port: Port) -> None:
        reason = "They have not come yet."
        try:
            is_due = not (self._has_failed and self._covers(port))  # Or each port would try what has just failed.
            if is_due and (port.id in self._plan.memberships or port.id in self._loaded.ports):
                self._catch_up()
        except (NetmusterError, OSError) as error:  # It may be another port's rules that fail. `ensure` reports it.
            reason = str(error)
        if REQUIREMENT in port.requires and not self._covers(port):
            raise NetmusterError(f"Its security groups are not loaded. {reason}")

    def found(self) -> Iterable[str]:
        return [_ID] if self._connections.has_begun else []

    def ensure(self, id: str, spec: Plan) -> None:
        self._catch_up(is_audit=spec is self._ensured)
        self._ensured = spec

    def is_intact(self, id: str, spec: Plan) -> bool:
        if not self._lock.acquire(blocking=False):
            return True
        try:
            return self._due() is None
        finally:
            self._lock.release()

    def remove(self, ids: Collection[str]) -> None:
        self._catch_up(is_audit=True)

    def _covers(self, port: Port) -> bool:
        loaded, device = self._loaded.ports.get(port.id), self.machine.guest_devices.get(stem(port.id))
        return loaded is not None and (device is None or device.name == loaded.device)

    def _due(self) -> _State | None:
        """What is to be loaded, if that is not loaded already."""
        plan, devices, loaded = self._plan, self.machine.guest_devices, self._loaded
        is_sound = not self._has_failed and self._connections.is_intact()
        if is_sound and plan is loaded.plan and devices is self._seen:
            return None
        self._roster.follow(plan, devices)
        ports = self._roster.ports
        left = {*loaded.closed, *(() if ports is loaded.ports else loaded.ports.keys() - ports.keys())} - ports.keys()
        leaving = (id for id in left if id not in plan.ports or plan.ports[id].is_guarded)
        closed = {id: device.name for id in leaving if (device := devices.get(stem(id))) and device.is_ours}
        if is_sound and (plan, ports, closed) == (loaded.plan, loaded.ports, loaded.closed):
            self._loaded, self._seen = _State(plan, ports, closed), devices
            return None
        return _State(plan, ports, closed)

    def _catch_up(self, is_audit: bool = False) -> None:
        with self._lock:
            if (state := self._due() or (self._loaded if is_audit else None)) is None:
                return
            try:
                self._load(state, is_audit)
            except Exception as error:
                reason = f"It is shut, as its security groups cannot be loaded. {error}"
                self._stranded = dict.fromkeys(unguarded(self._loaded.plan, state.plan), reason)
                self._has_failed = True
                raise
            self._stranded, self._has_failed, self._seen = {}, False, {}

    def _load(self, state: _State, is_audit: bool) -> None:
        plan, loaded, machine = state.plan, self._loaded, self.machine
        have_ports_changed = state.ports is not loaded.ports or plan.ports != loaded.plan.ports
        is_audit |= plan.vxlan_port != self._connections.vxlan_port
        self._connections.vxlan_port = plan.vxlan_port
        is_tracking_due = have_ports_changed or is_audit or self._has_failed or not self._connections.is_intact()
        with self._connections.changing(plan.ports, state.ports) if is_tracking_due else nullcontext():
            if state.ports or state.closed:
                machine.keep_table(judging.TABLE, self._judging.table(plan, state.ports, state.closed.values()))
                machine.keep_stopgap(judging.TABLE, judging.STOPGAP)
            else:
                machine.keep_table(judging.TABLE, None)
            self._loaded = state
        if not (state.ports or state.closed):
            self._connections.end()
