"""A host's wanted state, the stages that build it, and what it has to report. Simulated hosts share this."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from netmuster.agent.failover.handovers import Handovers
from netmuster.agent.failover.switch import Switch
from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.overlay.member_filter import MemberFilter
from netmuster.agent.overlay.networks import Networks
from netmuster.agent.overlay.protocols import Protocols
from netmuster.agent.reconciler import Stage
from netmuster.agent.roles import check_extensions, extension_names
from netmuster.extensions.agent.role import Role
from netmuster.model.agents import L2_AGENT
from netmuster.model.link import AgentReport, Delta, Facts, HostInterface, Key, Revision, Snapshot, Status
from netmuster.model.settings import Settings
from netmuster.model.state import WantedState
from netmuster.model.wanted import Tunnels, Watch

_MOST_PROBLEMS = 20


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
        member_filter, self._protocols = MemberFilter(settings.linux_bridge, machine.tables), Protocols()
        self._networks = Stage(Networks(machine, member_filter, self._protocols))
        built = [_role(each, machine, settings) for each in roles]
        # A move or an eviction must not wait behind slower work.
        self.urgent = [Stage(Switch(machine)), Stage(member_filter)]
        self.routine = [Stage(self._protocols), self._networks, *map(Stage, built), Stage(Handovers(built))]
        self.stages = [*self.urgent, *self.routine]
        self._scheduled = [it for it in self.stages if isinstance(it.builder, Role) and it.builder.kind != L2_AGENT]
        self.subscribed = [type for it in self.stages if it.extensions for type in it.extensions.registry.types]
        consumed = (type for stage in self.stages for type in stage.builder.consumes)
        self.wanted = WantedState(id, [Watch, *self.subscribed, *consumed])
        self._tunnels: Tunnels | None = None

    def take(self, updates: Sequence[Snapshot | Delta]) -> None:
        for update in updates:
            self.wanted.apply(update)

    def plan(self, stages: Sequence[Stage] | None = None) -> None:
        for stage in stages or self.stages:
            stage.plan(self.wanted)

    def report(
        self,
        interfaces: Iterable[HostInterface],
        statuses: Iterable[Status],
        problems: Iterable[str] = (),
        is_built: bool = True,
    ) -> Report:
        settings, faults = self.settings, [problem for stage in self.stages for problem in stage.problems()]
        problems = [*problems, *faults]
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
            has_faults=bool(faults),
        )
        by_key = {(status.kind, status.id): status for status in statuses}
        return Report(facts, self.wanted.revision, by_key, holds_work=any(stage.specs for stage in self._scheduled))


def _role(role: type[Role[Any]], machine: LinuxMachine, settings: Settings) -> Role[Any]:
    built = role(machine, settings)
    if role.extension_manager and (names := extension_names(role, settings)):
        built.extensions = role.extension_manager(names, settings, machine)
    return built


def _configurations(role: Role[Any], specs: Mapping[str, Any]) -> dict[str, Any]:
    loaded = {"extensions": list(role.extensions.loaded if role.extensions else ())} if role.extension_manager else {}
    return role.configurations({id: it for id, it in specs.items() if not role.is_standby(it)}) | loaded
