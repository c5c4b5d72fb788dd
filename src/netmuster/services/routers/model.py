"""What a router's host is told."""

from netmuster.extensions import AgentKind, StaticRoute, Value

L3_AGENT = AgentKind("L3 agent", "netmuster-l3-agent", "l3_agent")

# The `device_owner` of each of a router's kinds of port.
INTERFACE_OWNER = "network:router_interface"
GATEWAY_OWNER = "network:router_gateway"
FLOATING_IP_OWNER = "network:floatingip"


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
