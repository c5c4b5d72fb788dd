"""From wanted state to what each router needs. No I/O."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address, ip_network

from netmuster.extensions.agent.machine import Attachment, Interface
from netmuster.model.state import WantedState
from netmuster.model.wanted import GATEWAY_OWNER, FloatingIp, Port, Router, StaticRoute


@dataclass(frozen=True, slots=True)
class RouterPlan:
    router: Router
    gateway: Interface | None
    internal: Sequence[Interface]
    floating_ips: Sequence[FloatingIp]

    @property
    def interfaces(self) -> list[Interface]:
        return [*self.internal, *filter(None, [self.gateway])]

    @property
    def public_address(self) -> str | None:
        """The gateway's own IPv4 address."""
        own = self.gateway.attachment.port.fixed_ips if self.gateway else ()
        return next((ip.ip_address for ip in own if ":" not in ip.ip_address), None)


def plan_routers(wanted: WantedState) -> dict[str, RouterPlan]:
    ports, floating_ips = defaultdict[str | None, list[Port]](list), defaultdict[str, list[FloatingIp]](list)
    for _, port in sorted(wanted.all(Port).items()):
        ports[port.work_id].append(port)
    for _, floating in sorted(wanted.all(FloatingIp).items()):
        floating_ips[floating.router_id].append(floating)
    return {id: _plan(router, ports[id], floating_ips[id], wanted) for id, router in wanted.all(Router).items()}


def _plan(router: Router, ports: list[Port], floating_ips: list[FloatingIp], wanted: WantedState) -> RouterPlan:
    gateway, internal = None, []
    for port in ports:
        attachment = Attachment.of(port, wanted)
        routes = [route for route in router.routes if _leads_through(route, attachment)]
        if port.device_owner == GATEWAY_OWNER:
            overridden = {route.destination for route in router.routes}
            routes += [route for route in attachment.default_routes() if route.destination not in overridden]
            gateway = Interface("qg-", attachment, tuple(routes), tuple(f"{each.address}/32" for each in floating_ips))
        else:
            internal.append(Interface("qr-", attachment, tuple(routes)))
    return RouterPlan(router, gateway, internal, floating_ips)


def _leads_through(route: StaticRoute, attachment: Attachment) -> bool:
    return any(ip_address(route.nexthop) in ip_network(subnet.cidr) for subnet in attachment.subnets.values())
