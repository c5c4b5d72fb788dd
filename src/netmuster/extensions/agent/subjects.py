"""The routers and ports that extensions are told of. What an extension reads from one is its own copy."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from netmuster.extensions.agent.machine import Namespace


@dataclass(frozen=True, slots=True)
class Subject:
    _data: dict[str, Any]
    incarnation: object = None  # Changes when its namespace or device is made anew, and extensions must start over.

    @property
    def id(self) -> str:
        return str(self._data["id"])

    @property
    def data(self) -> dict[str, Any]:
        """A copy of what the hooks get."""
        return deepcopy(self._data)

    @property
    def port_ids(self) -> list[str]:
        return [port["id"] for port in self._ports()]

    @property
    def network_ids(self) -> list[str]:
        return [port["network_id"] for port in self._ports()]

    @property
    def requirements(self) -> dict[str, list[str]]:
        """By port, the extensions that it requires."""
        return {port["id"]: list(port["required_extensions"]) for port in self._ports() if port["required_extensions"]}

    def _ports(self) -> list[dict[str, Any]]:
        return [self._data]


@dataclass(frozen=True, slots=True)
class PortInfo(Subject):
    """A guest's port that has a device on this host. `PortInfo(data)` makes one from what a hook gets."""

    @property
    def device(self) -> str:
        """The host's end of the port."""
        return str(self._data["device"])

    @property
    def network_id(self) -> str:
        return str(self._data["network_id"])


@dataclass(frozen=True, slots=True)
class RouterInfo(Subject):
    """A router that is built on this host."""

    namespace: Namespace | None = field(default=None, compare=False)

    @property
    def router(self) -> dict[str, Any]:
        """Neutron's name for `data`."""
        return self.data

    @property
    def ns_name(self) -> str:
        return f"qrouter-{self.id}"

    @property
    def project_id(self) -> str | None:
        return self._data.get("project_id")

    @property
    def internal_ports(self) -> list[dict[str, Any]]:
        return list(deepcopy(self._data.get("_interfaces", ())))

    def _ports(self) -> list[dict[str, Any]]:
        return [port for port in (*self._data.get("_interfaces", ()), self._data.get("gw_port")) if port]
