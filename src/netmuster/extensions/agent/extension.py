"""What an agent extension implements. All of one extension's methods are called on its own thread, one at a time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from netmuster.extensions.agent.api import Connection, L2AgentExtensionAPI, L3AgentExtensionAPI
from netmuster.extensions.agent.drivers import Drivers
from netmuster.model.sections import Section
from netmuster.model.wanted import Value

Data = dict[str, Any]
"""A router or a port, as a hook gets it. It is the hook's own copy."""
Handler = TypeVar("Handler", bound=Callable[..., None])


@dataclass(frozen=True, slots=True)
class Context:
    """What every hook and handler is told of its call."""

    host: str  # This host's name.
    attempt: int  # 1, unless this call is a retry.


def consumes(*types: type[Value]) -> Callable[[Handler], Handler]:
    """Marks a method `(context, id, value)` as the handler of these types. `value` is None once it is withdrawn."""

    def mark(handler: Handler) -> Handler:
        handler.__dict__["consumes"] = types
        return handler

    return mark


class AgentExtension:
    """Built with no arguments. A method that raises is called again later, so each must be safe to repeat."""

    api: Any
    # Its own settings, by section. Declared here, a bad value stops the agent's start.
    sections: ClassVar[Mapping[str, type[Section]]] = {}
    drivers: ClassVar[Drivers | None] = None  # For an extension that leaves part of its work to a driver.
    driver: Any  # The one that the settings choose among `drivers`.

    def consume_api(self, api: Any) -> None:
        """Called first, with what becomes `api`."""
        self.api = api

    def initialize(self, connection: Connection, driver_type: str) -> None:
        """No hook or handler is called until this has returned."""

    def clean_up(self, context: Context) -> None:
        """Undo what it has done on the host and in its routers, but for its nftables tables.

        It is called after `initialize`, by `netmuster agent cleanup` and by an agent that no longer loads it.
        """

    def repair(self, context: Context) -> None:
        """Called every few seconds, to put back what someone else has undone."""


class L3AgentExtension(AgentExtension):
    """Is told of the routers on its host, standbys included."""

    api: L3AgentExtensionAPI

    def add_router(self, context: Context, data: Data) -> None:
        """Its namespace is built. Also called for each router that the agent finds when it starts."""

    def update_router(self, context: Context, data: Data) -> None:
        """Its ports, routes or floating IPs have changed."""

    def delete_router(self, context: Context, data: Data) -> None:
        """It is leaving this host. Its namespace is still there, with its links down."""

    def ha_state_change(self, context: Context, data: Data) -> None:
        """`data["state"]` has become "primary" or "backup"."""


class L2AgentExtension(AgentExtension):
    """Is told of the guests' ports on its host."""

    api: L2AgentExtensionAPI

    def handle_port(self, context: Context, data: Data) -> None:
        """A guest's port has a device on this host, or has changed."""

    def delete_port(self, context: Context, data: Data) -> None:
        """It has left this host. Its device may be gone already."""
