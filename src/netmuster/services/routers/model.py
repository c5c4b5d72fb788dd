"""What a router's host is told, and what other features may ask of routers."""

from typing import Any, Protocol, TypeVar

from netmuster.extensions import AgentKind, StaticRoute, Value

L3_AGENT = AgentKind("L3 agent", "netmuster-l3-agent", "l3_agent")

# The `device_owner` of each of a router's kinds of port.
INTERFACE_OWNER = "network:router_interface"
GATEWAY_OWNER = "network:router_gateway"
FLOATING_IP_OWNER = "network:floatingip"

ROUTER_NAMESPACE, INTERNAL_INTERFACE = "qrouter-", "qr-"  # Before the router's id, and the `stem` of the port's.

ADDRESS_SCOPES = "address_scopes"  # What a router's port in a scope requires of its host.


class Router(Value, frozen=True):
    kind = "router"
    project_id: str
    name: str
    up: bool
    snat: bool
    routes: tuple[StaticRoute, ...]
    epoch: int


class FloatingIp(Value, frozen=True):
    kind = "floatingip"
    router_id: str
    address: str
    fixed_address: str
    port_id: str
    epoch: int


Tx = TypeVar("Tx", contravariant=True)  # The server's transaction, which a model cannot import.


class FloatingIpRouting(Protocol[Tx]):
    """The collection of floating IPs, for a feature that leads one to guests while it has no port of its own."""

    def find_target(self, tx: Tx, floating: dict[str, Any], port_id: str, address: str | None) -> tuple[str, str]:
        """The port's address and the id of the router that leads there, if the caller may point it at that."""

    def put_on_router(self, tx: Tx, id: str, router_id: str | None) -> None:
        """Or on none. It is DOWN until the router's host has reported on its new epoch."""
