"""What the agent offers to an extension. All of it may be called from any thread."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from netmuster.extensions.agent.machine import Machine, Namespace
from netmuster.extensions.agent.nft import NftTable
from netmuster.extensions.agent.subjects import PortInfo, RouterInfo, Subject
from netmuster.model.errors import NetmusterError
from netmuster.model.link import Status
from netmuster.model.settings import Settings
from netmuster.model.wanted import Value

V = TypeVar("V", bound=Value)


@dataclass(frozen=True, slots=True)
class View:
    """All that extensions can see. It is replaced whole, so its parts always agree."""

    values: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # By kind and id.
    subjects: Mapping[str, Subject] = field(default_factory=dict)


class Connection:
    """An extension's end of the link to the server."""

    def __init__(self, view: Callable[[], View]) -> None:
        self._view = view

    def values(self, type: type[V]) -> Mapping[str, V]:
        """By id, the latest objects of a type that it consumes, whether or not its handler has seen them yet."""
        return self._view().values.get(type.kind, {})


class AgentExtensionAPI:
    def __init__(
        self,
        name: str,
        settings: Settings,
        machine: Machine,
        view: Callable[[], View],
        report: Callable[[Status], None],
    ) -> None:
        self.settings = settings
        self.table = f"ext-{name}"  # Its nftables table. A bare name such as "log" would be one of nft's own words.
        self._machine = machine
        self._view = view
        self._report = report

    def report(self, status: Status) -> None:
        """For `take_status` of the collection that `status.kind` names. Its id must be one that this host knows."""
        self._report(status)


class L3AgentExtensionAPI(AgentExtensionAPI):
    """An L3 extension's `api`. It may be called from any thread."""

    def get_router_info(self, router_id: str) -> RouterInfo | None:
        """None unless it is built on this host."""
        info = self._view().subjects.get(router_id)
        return info if isinstance(info, RouterInfo) else None

    def get_routers(self) -> list[RouterInfo]:
        return [info for info in self._view().subjects.values() if isinstance(info, RouterInfo)]

    def get_routers_in_project(self, project_id: str) -> list[RouterInfo]:
        return [info for info in self.get_routers() if info.project_id == project_id]

    def get_router_hosting_port(self, port_id: str) -> RouterInfo | None:
        return next((info for info in self.get_routers() if port_id in info.port_ids), None)

    def is_router_in_namespace(self, router_id: str) -> bool:
        """Whether it is built on this host."""
        return self.get_router_info(router_id) is not None

    def run(self, router_id: str, *command: str, input: str | None = None) -> str:
        """Run a program in the router's namespace, with no shell. Returns its output, or raises with its message."""
        return self._namespace(router_id).run(*command, input=input)

    def keep_rules(self, router_id: str, rules: NftTable | str | None) -> None:
        """Make the router's table `inet ext-NAME` so, in one step. The agent repairs it if anyone else changes it.

        An `NftTable` is changed in place. Text is the table's body, which is replaced whole. None removes it.
        """
        self._namespace(router_id).keep_table(f"inet {self.table}", rules)

    def _namespace(self, router_id: str) -> Namespace:
        info = self.get_router_info(router_id)
        if info is None or info.namespace is None:
            raise NetmusterError(f"Router {router_id} is not on this host.")
        return info.namespace


class L2AgentExtensionAPI(AgentExtensionAPI):
    """An L2 extension's `api`. It may be called from any thread."""

    def get_port_info(self, port_id: str) -> PortInfo | None:
        """None unless it has a device on this host."""
        info = self._view().subjects.get(port_id)
        return info if isinstance(info, PortInfo) else None

    def get_ports(self) -> list[PortInfo]:
        return [info for info in self._view().subjects.values() if isinstance(info, PortInfo)]

    def run(self, *command: str, input: str | None = None) -> str:
        """Run a program on the host, with no shell. Returns its output, or raises with its message."""
        return self._machine.run(*command, input=input)

    def keep_rules(self, rules: NftTable | str | None) -> None:
        """Make the host's table `bridge ext-NAME` so, in one step. The agent repairs it if anyone else changes it.

        An `NftTable` is changed in place. Text is the table's body, which is replaced whole. None removes it.
        """
        self._machine.keep_table(f"bridge {self.table}", rules)
