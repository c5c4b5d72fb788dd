"""A host's wanted state, the stages that build it, and what it has to report. Simulated hosts share this."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from msgspec import json
from msgspec.structs import replace

from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.overlay.encryption import Encryption
from netmuster.agent.overlay.leaf_bridges import LeafBridges
from netmuster.agent.overlay.member_filter import MemberFilter
from netmuster.agent.overlay.networks import Networks
from netmuster.agent.overlay.protocols import Protocols
from netmuster.agent.overlay.seating import Seating
from netmuster.agent.ports import quarantine
from netmuster.agent.ports.quarantine import Quarantine
from netmuster.agent.ports.role import L2Role
from netmuster.agent.runtime.roles import check_extensions, extension_names, load_builders
from netmuster.agent.runtime.rule_repair import RuleRepair
from netmuster.agent.runtime.spanning_tree import SpanningTree
from netmuster.agent.runtime.stage import Stage
from netmuster.agent.takeover.handovers import Handovers
from netmuster.agent.takeover.neighbours import Neighbours
from netmuster.agent.takeover.releases import Releases
from netmuster.agent.takeover.shelter import Shelter
from netmuster.agent.takeover.switch import FurtherAddresses, Switch
from netmuster.agent.takeover.takeovers import Announced, Takeovers
from netmuster.extensions.agent.role import HostBuilder, PortGuard, Role
from netmuster.model.agents import L2_AGENT
from netmuster.model.grants import TYPES
from netmuster.model.link import (
    AgentReport,
    Delta,
    Facts,
    Failure,
    HostInterface,
    Key,
    Revision,
    Snapshot,
    Status,
    Taken,
)
from netmuster.model.names import stem
from netmuster.model.release import VERSION
from netmuster.model.settings import Settings
from netmuster.model.state import WantedState
from netmuster.model.wanted import Port, Tunnels, Watch

_STUCK_BUILDS = 4
_MOST_PROBLEMS = 20
_MOST_FAILURES = 200  # A host with more answers for the rest, whatever other hosts say of them.


@dataclass(frozen=True, slots=True)
class Report:
    facts: Facts
    applied: Revision | None
    statuses: Mapping[Key, Status]
    backlog: int = 0
    holds_work: bool = False  # As owner or standby.
    is_stuck: bool = False  # Though it still reports.
    taken: Sequence[Taken] = ()


@dataclass(slots=True)
class _Agent:
    role: Role[Any]
    stage: Stage
    addresses: FurtherAddresses = field(default_factory=lambda: FurtherAddresses({}))
    _specs: Mapping[str, Any] | None = None
    _served: Mapping[str, Any] = field(default_factory=dict)  # Those of them that are not standbys.
    _last_good: dict[str, Any] = field(default_factory=dict)

    def plan_addresses(self, wanted: WantedState) -> None:
        with self.stage.containing("given its further addresses"):
            self.addresses = wanted.derived(self._addresses)

    def _addresses(self, wanted: WantedState) -> FurtherAddresses:
        return FurtherAddresses(dict(self.role.further_addresses(wanted)))

    def configurations(self) -> dict[str, Any]:
        with self.stage.containing("reported"):
            if (specs := self.stage.specs) is not self._specs:
                self._served = {id: spec for id, spec in specs.items() if not self.role.is_standby(spec)}
                self._specs = specs
            self._last_good = _sendable(self.role.configurations(self._served))
        return self._last_good


class Host:
    def __init__(self, id: str, settings: Settings, roles: Sequence[type[Role[Any]]], machine: LinuxMachine) -> None:
        check_extensions(settings)
        self.settings = settings
        self._spanning_tree = SpanningTree(machine.devices, settings.linux_bridge.bridge_mappings.values())
        member_filter = MemberFilter(settings.linux_bridge, machine)
        self._protocols, self.encryption = Protocols(), Encryption(machine)
        self._member_filter = member_filter
        self._networks = Stage(Networks(machine, member_filter, self._protocols, self.encryption))
        built = [_role(each, machine, settings) for each in roles]
        neighbours = Neighbours(machine, built)
        self._builders = [Stage(each(machine, settings)) for each in load_builders(settings)]
        for role in (each for each in built if isinstance(each, L2Role)):
            role.guards = [it.builder for it in self._builders if isinstance(it.builder, PortGuard)]
        self._agents = [_Agent(role, Stage(role)) for role in built]
        seating = Seating(machine, built)
        before = [
            [Stage(self._protocols), Stage(self.encryption)],
            [self._networks],
            [Stage(LeafBridges(machine, seating))],
        ]
        of_roles, after = [agent.stage for agent in self._agents], [Stage(neighbours), Stage(Handovers(built))]
        late = [it for it in self._builders if isinstance(it.builder, HostBuilder) and it.builder.follows_roles]
        self.tiers = [
            *before,
            [*(it for it in self._builders if it not in late), *of_roles],
            after[:1],
            after[1:],
            late,
        ]
        # In the order of planning, in which every builder has contributed before a role asks.
        self.routine = [*chain(*before), *self._builders, *of_roles, *after]
        # A move or an eviction must not wait behind slower work.
        self.switch, self.takeovers = Switch(machine, built), Takeovers()
        self.urgent = [Stage(seating), Stage(self.switch), Stage(member_filter)]
        self.urgent += [Stage(Shelter(machine, seating)), Stage(Quarantine(machine.devices))]
        self.urgent += [Stage(RuleRepair(machine.tables)), Stage(Releases(machine.devices, self._status_of))]
        self.stages = [*self.urgent, *self.routine]
        self._scheduled = [agent.stage for agent in self._agents if agent.role.kind != L2_AGENT]
        self.subscribed = [type for it in self.stages if it.extensions for type in it.extensions.registry.types]
        consumed = (type for stage in self.stages for type in stage.builder.consumes)
        self.wanted = WantedState(id, [Watch, *TYPES, *consumed, *neighbours.types], lasting=self.subscribed)
        self._planned: Revision | None = None  # What the routine stages last planned for.
        self._tunnels: Tunnels | None = None
        self._statuses: dict[Key, Status] = {}
        self._of_extensions: Sequence[Status] = ()

    @property
    def is_stuck(self) -> bool:
        """The server then takes its standbys away, which is too much for one resource that hangs."""
        stuck_builds = sum(stage.stuck_jobs for stage in self.routine)
        return stuck_builds >= _STUCK_BUILDS or any(stage.stuck_jobs for stage in self.urgent)

    def noun_of(self, work_id: str) -> str:
        return next((stage.builder.noun for stage in self._scheduled if work_id in stage.specs), "work")

    def take(self, updates: Sequence[Snapshot | Delta]) -> None:
        for update in updates:
            self.wanted.apply(update)
        if updates:
            self.takeovers.amend(self.wanted)

    def take_over(
        self, lost: Collection[str], announced: Collection[Announced], statuses: Mapping[Key, Status]
    ) -> bool:
        """Takes the `lost` hosts' work, and follows what others have `announced`. Returns whether that is news."""

        def is_built(port: Port) -> bool:
            return (status := statuses.get((Port.kind, port.id))) is not None and status.state == "ACTIVE"

        has_taken = self.takeovers.take(self.wanted, lost, is_built, time.monotonic())
        if is_news := self.takeovers.hear(announced) or has_taken:
            self.takeovers.amend(self.wanted)
        return is_news

    def plan(self, stages: Sequence[Stage] | None = None) -> None:
        for stage in stages or self.stages:
            if isinstance(stage.builder, Switch):
                for agent in self._agents:
                    agent.plan_addresses(self.wanted)
                self._offer_contributions()
            stage.plan(self.wanted)
            if stage is self.routine[-1]:
                self._planned = self.wanted.revision
            if isinstance(stage.builder, HostBuilder):
                self._offer_contributions()
            elif isinstance(stage.builder, Role) and stage.builder.kind == L2_AGENT:
                stage.spared = quarantine.shut_ports(self.wanted)

    def observe(self, of_extensions: Iterable[Status] = ()) -> Mapping[Key, Status]:
        """What there is to report, as the same object while that does not change."""
        stages = (*self.routine, *self.urgent)  # The urgent ones go last, as they answer from the others.
        changes, further = [stage.observe() for stage in stages], list(of_extensions)
        if any(changes) or further != self._of_extensions:
            self._statuses, self._of_extensions = {}, further
            for stage in stages:
                self._statuses |= stage.statuses
            self._statuses |= {(status.kind, status.id): status for status in further}
        return self._statuses

    def report(
        self,
        interfaces: Iterable[HostInterface],
        statuses: Mapping[Key, Status],
        problems: Iterable[str] = (),
        is_built: bool = True,
        failures: Iterable[Failure] = (),
    ) -> Report:
        """`failures` are the machine's and the extensions'. One with no `work_id` is sure to be the host's own."""
        agents = tuple(AgentReport(agent.role.kind, self._configurations(agent)) for agent in self._agents)
        settings, failures = self.settings, [*failures, *self._failures()]
        of_work = [each for each in failures if each.work_id]
        own = [each for each in failures if not each.work_id] + of_work[_MOST_FAILURES:]
        problems = [*problems, *(each.text for each in own)]
        if len(problems) > _MOST_PROBLEMS:
            problems[_MOST_PROBLEMS:] = [f"... and {len(problems) - _MOST_PROBLEMS} more."]
        if is_built:
            self._tunnels = self._protocols.report(self._networks.specs)
        facts = Facts(
            name=settings.default.host,
            zone=settings.agent.availability_zone,
            tunnel_address=str(settings.vxlan.local_ip or ""),
            interfaces=tuple(interfaces),
            physical_networks=settings.linux_bridge.physical_networks,
            agents=agents,
            problems=tuple(problems),
            tunnels=self._tunnels,
            has_faults=any(not each.extension for each in own),
            failing_extensions=tuple(sorted({each.extension for each in own if each.extension})),
            failures=tuple(of_work[:_MOST_FAILURES]),
            version=VERSION,
            can_encrypt=self.encryption.can_encrypt,
            tunnel_keys=None if self._member_filter.covered is None else self.encryption.report,
        )
        holds_work = any(stage.specs for stage in self._scheduled)
        statuses = self._with_waiting_ports(self._with_shut_ports(statuses))
        return Report(facts, self.wanted.revision, statuses, holds_work=holds_work, taken=self.takeovers.taken)

    def _with_waiting_ports(self, statuses: Mapping[Key, Status]) -> Mapping[Key, Status]:
        held, reasons = self._spanning_tree.held_back(), dict[Key, str]()
        for port in (each for each in self.wanted.all(Port).values() if stem(each.id) in held) if held else ():
            of_work = (key for stage in self._scheduled for key in stage.keys_of(port.work_id or ""))
            keys = (Port.kind, port.id), *(key for key in of_work if key[0] != Port.kind)
            reasons |= dict.fromkeys(keys, held[stem(port.id)])
        waiting = {
            key: replace(statuses[key], state="DOWN", reason=reason)
            for key, reason in reasons.items()
            if key in statuses and statuses[key].state == "ACTIVE"
        }
        return {**statuses, **waiting} if waiting else statuses

    def _with_shut_ports(self, statuses: Mapping[Key, Status]) -> Mapping[Key, Status]:
        if unusable := {(status.kind, status.id): status for status in quarantine.statuses(self.wanted)}:
            statuses = {**statuses, **unusable}
        if impaired := quarantine.impaired_work(self.wanted):
            errors = {
                key: replace(status, state="ERROR", reason=f"One of its ports passes nothing. {impaired[status.id]}")
                for key, status in statuses.items()
                if status.id in impaired and status.state == "ACTIVE"
            }
            statuses = {**statuses, **errors}
        return statuses

    def _offer_contributions(self) -> None:
        of_builders = (each for stage in self._builders for each in stage.contributions)
        self.wanted.take_contributions([*(agent.addresses for agent in self._agents), *of_builders])

    def _status_of(self, key: Key) -> Status | None:
        if self._planned != self.wanted.revision:
            return None
        return next((stage.statuses[key] for stage in self.routine if key in stage.statuses), None)

    def _configurations(self, agent: _Agent) -> dict[str, Any]:
        role, configurations = agent.role, agent.configurations()
        for stage in self._builders:
            assert isinstance(stage.builder, HostBuilder)
            with stage.containing(f"reported for the {role.kind.agent_type}"):
                configurations = _sendable(stage.builder.configurations(role.kind)) | configurations
        if role.extension_manager or role.built_in_extensions:
            loaded = role.extensions.loaded if role.extensions else ()
            return configurations | {"extensions": [*loaded, *role.built_in_extensions]}
        return configurations

    def _failures(self) -> Iterator[Failure]:
        yield from (Failure("", each.reason) for each in self.wanted.unread.values())
        for stage in self.stages:
            is_by_work = stage in self._scheduled or isinstance(stage.builder, Neighbours)
            yield from (Failure(id if id and is_by_work else "", text) for id, text in stage.failures())


def _role(role: type[Role[Any]], machine: LinuxMachine, settings: Settings) -> Role[Any]:
    built = role(machine, settings)
    if role.extension_manager and (names := extension_names(role, settings)):
        built.extensions = role.extension_manager(names, settings, machine)
    return built


def _sendable(configurations: Mapping[str, Any]) -> dict[str, Any]:
    """What JSON cannot hold fails here, for its builder, and not later on the link."""
    return json.decode(json.encode(dict(configurations)), type=dict[str, Any])
