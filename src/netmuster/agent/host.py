"""A host's wanted state, the stages that build it, and what it has to report. Simulated hosts share this."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.overlay.member_filter import MemberFilter
from netmuster.agent.overlay.networks import Networks
from netmuster.agent.overlay.protocols import Protocols
from netmuster.agent.reconciler import Stage
from netmuster.agent.roles import check_extensions, extension_names
from netmuster.extensions.agent.role import Role
from netmuster.model.link import AgentReport, Delta, Facts, HostInterface, Key, Revision, Snapshot, Status
from netmuster.model.settings import Settings
from netmuster.model.state import WantedState

_MOST_PROBLEMS = 20


@dataclass(frozen=True, slots=True)
class Report:
    facts: Facts
    applied: Revision | None
    statuses: Mapping[Key, Status]


class Host:
    def __init__(self, id: str, settings: Settings, roles: Sequence[type[Role[Any]]], machine: LinuxMachine) -> None:
        check_extensions(settings)
        self._settings = settings
        member_filter, self._protocols = MemberFilter(settings.linux_bridge, machine.tables), Protocols()
        self.guard = Stage(member_filter)
        self._networks = Stage(Networks(machine, member_filter, self._protocols))
        self.stages = [
            Stage(self._protocols),
            self._networks,
            *(Stage(_role(each, machine, settings)) for each in roles),
        ]
        self.subscribed = [
            type for stage in self.stages if stage.extensions for type in stage.extensions.registry.types
        ]
        self.wanted = WantedState(
            id, [*self.subscribed, *(it for stage in self.stages for it in stage.builder.consumes)]
        )

    def take(self, updates: Sequence[Snapshot | Delta]) -> None:
        for update in updates:
            self.wanted.apply(update)

    def plan(self) -> None:
        for stage in (self.guard, *self.stages):
            stage.plan(self.wanted)

    def report(
        self, interfaces: Iterable[HostInterface], statuses: Iterable[Status], problems: Iterable[str] = ()
    ) -> Report:
        settings = self._settings
        problems = [*problems, *(problem for stage in (self.guard, *self.stages) for problem in stage.problems())]
        if len(problems) > _MOST_PROBLEMS:
            problems[_MOST_PROBLEMS:] = [f"... and {len(problems) - _MOST_PROBLEMS} more."]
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
            tunnels=self._protocols.report(self._networks.specs),
        )
        return Report(facts, self.wanted.revision, {(status.kind, status.id): status for status in statuses})


def _role(role: type[Role[Any]], machine: LinuxMachine, settings: Settings) -> Role[Any]:
    built = role(machine, settings)
    if role.extension_manager and (names := extension_names(role, settings)):
        built.extensions = role.extension_manager(names, settings, machine)
    return built


def _configurations(role: Role[Any], specs: Mapping[str, Any]) -> dict[str, Any]:
    loaded = {"extensions": list(role.extensions.loaded if role.extensions else ())} if role.extension_manager else {}
    return role.configurations(specs) | loaded
