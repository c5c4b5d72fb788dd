"""The `router` plugin, which every server has."""

from pathlib import Path

from netmuster.extensions.server import Alias, ServicePlugin, Settings, used_by
from netmuster.services.routers.model import ADDRESS_SCOPES
from netmuster.services.routers.server import floating_ips, floating_remnants, gateway, interfaces, scopes
from netmuster.services.routers.server.extra_routes import atomic_routes
from netmuster.services.routers.server.routers import Routers, RouterWork, has_failover
from netmuster.services.routers.server.wiring import FLOATING_ADDRESS, GATEWAY, INTERFACE
from netmuster.services.routers.trace import RouterTracer

_HA = Alias("l3-ha", "HA Router", "A router has a standby on another host, which takes over if its own fails.")


def plugin(settings: Settings) -> ServicePlugin:
    return ServicePlugin(
        "router",
        aliases=(
            Alias("router", "Neutron L3 Router", "Routers between subnets, with gateways and floating IPs."),
            Alias(
                "ext-gw-mode", "Neutron L3 Configurable external gateway mode", "A gateway's SNAT can be turned off."
            ),
            Alias("extraroute", "Neutron Extra Route", "Routers have routes of their own."),
            Alias(
                "extraroute-atomic", "Atomically add/remove extra routes", "Changes routes without replacing them all."
            ),
            Alias("l3_agent_scheduler", "L3 Agent Scheduler", "Schedules routers to L3 agents."),
            Alias("router_availability_zone", "Router Availability Zone", "Routers take zone hints."),
            Alias("fip-port-details", "Floating IP Port Details", "A floating IP describes the port that it leads to."),
            *([_HA] if has_failover(settings) else []),
        ),
        collections=(Routers(), floating_ips.FloatingIps()),
        routes=(*interfaces.interface_routes(), *atomic_routes()),
        work=(RouterWork(),),
        tracers=(RouterTracer,),
        built_in_requirements=(ADDRESS_SCOPES,),
        port_kinds=(INTERFACE, GATEWAY, FLOATING_ADDRESS),
        migrations=Path(__file__).with_name("migrations"),
        watchers=(
            used_by("network", gateway.projects_on, "use_as_external"),
            ("subnets", gateway.on_subnet_change),
            ("subnets", interfaces.on_subnet_change),
            ("ports", floating_ips.on_port_change),
            ("ports", scopes.on_port_change),
            ("networks", scopes.on_network_change),
            ("floating_ips", floating_remnants.on_floating_ip_change),
            ("remnants", floating_remnants.on_remnant_change),
        ),
    )
