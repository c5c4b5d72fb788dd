"""A host's wanted state, the stages that build it, and what it has to report. Simulated hosts share this."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.overlay.member_filter import MemberFilter
from netmuster.agent.overlay.networks import Networks
from netmuster.agent.overlay.protocols import Protocols
from netmuster.agent.ports import quarantine
from netmuster.agent.ports.quarantine import Quarantine
from netmuster.agent.runtime.reconciler import Stage
from netmuster.agent.runtime.roles import check_extensions, extension_names
from netmuster.agent.takeover.handovers import Handovers
from netmuster.agent.takeover.neighbours import Neighbours
from netmuster.agent.takeover.releases import Releases
from netmuster.agent.takeover.switch import Switch
from netmuster.extensions.agent.role import Role
from netmuster.model.agents import L2_AGENT
from netmuster.model.link import AgentReport, Delta, Facts, Failure, HostInterface, Key, Revision, Snapshot, Status
from netmuster.model.settings import Settings
from netmuster.model.state import WantedState
from netmuster.model.wanted import Tunnels, Watch

_MOST_PROBLEMS = 20
_MOST_FAILURES = 200  # A host with more answers for the rest, whatever other hosts say of them.


@dataclass(frozen=True, slots=True)
class Report:
    facts: Facts
    applied: Revision | None
    statuses: Mapping[Key, Status]
    backlog: int = 0
    holds_work: bool = False  # As owner or standby.


class Host:
    def __init__(self, id: str, settings: Settings, roles: Sequence[type[Role[Any]]], machine: LinuxMachine) -> None:
        check_extensions(settings)
        self.settings = settings
        member_filter = MemberFilter(settings.linux_bridge, machine.tables, machine.devices)
        self._protocols = Protocols()
        self._networks = Stage(Networks(machine, member_filter, self._protocols))
        built = [_role(each, machine, settings) for each in roles]
        self.routine = [Stage(self._protocols), self._networks, *map(Stage, built)]
        self.routine += [Stage(Neighbours(machine, built)), Stage(Handovers(built))]
        # A move or an eviction must not wait behind slower work.
        self.urgent = [Stage(Switch(machine)), Stage(member_filter), Stage(Quarantine(machine.devices))]
        self.urgent.append(Stage(Releases(machine.devices, self.routine)))
        self.stages = [*self.urgent, *self.routine]
        self._scheduled = [it for it in self.stages if isinstance(it.builder, Role) and it.builder.kind != L2_AGENT]
        self.subscribed = [type for it in self.stages if it.extensions for type in it.extensions.registry.types]
        consumed = (type for stage in self.stages for type in stage.builder.consumes)
        self.wanted = WantedState(id, [Watch, *consumed], lasting=self.subscribed)
        self._tunnels: Tunnels | None = None

    def take(self, updates: Sequence[Snapshot | Delta]) -> None:
        for update in updates:
            self.wanted.apply(update)

    def plan(self, stages: Sequence[Stage] | None = None) -> None:
        for stage in stages or self.stages:
            stage.plan(self.wanted)
            if isinstance(stage.builder, Role) and stage.builder.kind == L2_AGENT:
                stage.spared = quarantine.shut_ports(self.wanted)

    def report(
        self,
        interfaces: Iterable[HostInterface],
        statuses: Iterable[Status],
        problems: Iterable[str] = (),
        is_built: bool = True,
        failures: Iterable[Failure] = (),
    ) -> Report:
        """`failures` are the extensions'. One with no `work_id` is sure to be the host's own."""
        settings, failures = self.settings, [*self._failures(), *failures]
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
            agents=tuple(
                AgentReport(stage.builder.kind, _configurations(stage.builder, stage.specs))
                for stage in self.stages
                if isinstance(stage.builder, Role)
            ),
            problems=tuple(problems),
            tunnels=self._tunnels,
            has_faults=any(not each.extension for each in own),
            failing_extensions=tuple(sorted({each.extension for each in own if each.extension})),
            failures=tuple(of_work[:_MOST_FAILURES]),
        )
        by_key = {(status.kind, status.id): status for status in (*statuses, *quarantine.statuses(self.wanted))}
        if impaired := quarantine.impaired_work(self.wanted):
            for key, status in by_key.items():
                if status.id in impaired and status.state == "ACTIVE":
                    reason = f"One of its ports passes nothing. {impaired[status.id]}"
                    by_key[key] = replace(status, state="ERROR", reason=reason)
        return Report(facts, self.wanted.revision, by_key, holds_work=any(stage.specs for stage in self._scheduled))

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


def _configurations(role: Role[Any], specs: Mapping[str, Any]) -> dict[str, Any]:
    loaded = {"extensions": list(role.extensions.loaded if role.extensions else ())} if role.extension_manager else {}
    return role.configurations({id: it for id, it in specs.items() if not role.is_standby(it)}) | loaded
