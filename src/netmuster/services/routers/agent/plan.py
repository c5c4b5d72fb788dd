"""From wanted state to what each router needs. No I/O."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network
from typing import Any

from netmuster.extensions import Attachment, Interface, InterfaceKind, Port, Subnet, WantedState
from netmuster.services.dhcp.model import Lease
from netmuster.services.port_forwarding.model import ForwardedAddress
from netmuster.services.routers.agent.scopes import Scopes
from netmuster.services.routers.model import GATEWAY_OWNER, INTERNAL_INTERFACE, FloatingIp, Router
from netmuster.services.subnet_pools.model import SubnetScope

GATEWAY, INTERNAL = (
    InterfaceKind(prefix, is_router=True, has_known_addresses=True) for prefix in ("qg-", INTERNAL_INTERFACE)
)


@dataclass(frozen=True, slots=True)
class RouterPlan:
    router: Router
    gateway: Interface | None
    internal: Sequence[Interface]
    floating_ips: Sequence[FloatingIp]
    external_cidrs: Sequence[str] = ()  # Of all the subnets on the gateway's network.
    forwarded: Sequence[ForwardedAddress] = ()
    scope_ids: Mapping[str, str] = field(default_factory=dict)  # By id, for those of its subnets that are in one.
    with_options: frozenset[str] = frozenset()  # The ids of its SLAAC subnets on which a port has DHCPv6 options.

    @property
    def interfaces(self) -> list[Interface]:
        return [*self.internal, *filter(None, [self.gateway])]

    @property
    def public_address(self) -> str | None:
        """The gateway's own IPv4 address."""
        own = self.gateway.attachment.port.fixed_ips if self.gateway else ()
        return next((ip.ip_address for ip in own if ":" not in ip.ip_address), None)

    @property
    def is_standby(self) -> bool:
        return any(each.attachment.port.standby_for for each in self.interfaces)

    def scopes(self, version: int) -> Scopes:
        return Scopes(version, self.gateway, self.internal, self.scope_ids)

    def untranslated(self, version: int) -> list[str]:
        """The prefixes behind it whose own addresses may show outside."""
        if (scopes := self.scopes(version)).external:
            return scopes.routed_cidrs
        behind = [
            *(subnet.cidr for each in self.internal for subnet in each.attachment.subnets.values()),
            *(route.destination for each in self.internal for route in each.routes),
        ]
        return [it for it in behind if (":" in it) == (version == 6) and (version == 6 or not self.router.snat)]

    def reaches(self, address: str) -> bool:
        """For packets from anywhere."""
        usable = (each.attachment for each in self.internal if each.attachment.is_up)
        return any(_is_on(address, each) and _may_forward(each) for each in usable)

    def data(self) -> dict[str, Any]:
        """As extensions get it, under Neutron's keys."""
        router = self.router
        return {
            "id": router.id,
            "name": router.name,
            "project_id": router.project_id,
            "tenant_id": router.project_id,
            "admin_state_up": router.up,
            "enable_snat": router.snat,
            "routes": [{"destination": route.destination, "nexthop": route.nexthop} for route in router.routes],
            "ha_state": "backup" if self.is_standby else "primary",
            "gw_port": self.gateway and self.gateway.attachment.data(self.gateway.name),
            "_interfaces": [each.attachment.data(each.name) for each in self.internal],
            "_floatingips": [
                {
                    "id": it.id,
                    "floating_ip_address": it.address,
                    "fixed_ip_address": it.fixed_address,
                    "port_id": it.port_id,
                }
                for it in self.floating_ips
            ],
        }


def plan_routers(wanted: WantedState) -> dict[str, RouterPlan]:
    ports, floating_ips = defaultdict[str | None, list[Port]](list), defaultdict[str, list[FloatingIp]](list)
    for port in wanted.service_ports():
        ports[port.work_id].append(port)
    for floating in wanted.ordered(FloatingIp):
        floating_ips[floating.router_id].append(floating)
    forwarded = defaultdict[str, list[ForwardedAddress]](list)
    for address in wanted.ordered(ForwardedAddress):
        forwarded[address.router_id].append(address)
    cidrs = defaultdict[str, list[str]](list)
    for subnet in wanted.ordered(Subnet):
        cidrs[subnet.network_id].append(subnet.cidr)
    return {
        id: _plan(router, ports[id], floating_ips[id], forwarded[id], cidrs, wanted)
        for id, router in wanted.all(Router).items()
    }


def floating_addresses(wanted: WantedState) -> dict[str, list[str]]:
    """By the gateway port that answers for them."""
    by_router = defaultdict[str | None, list[str]](list)
    for floating in wanted.all(FloatingIp).values():
        by_router[floating.router_id].append(floating.address)
    for forwarded in wanted.all(ForwardedAddress).values():
        by_router[forwarded.router_id].append(forwarded.address)
    return {port.id: by_router[port.work_id] for port in wanted.service_ports() if port.device_owner == GATEWAY_OWNER}


def _plan(
    router: Router,
    ports: list[Port],
    floating_ips: list[FloatingIp],
    forwarded: list[ForwardedAddress],
    cidrs: Mapping[str, list[str]],
    wanted: WantedState,
) -> RouterPlan:
    gateway, internal = None, []
    for port in ports:
        attachment = Attachment.of(port, wanted)
        routes = [route for route in router.routes if _is_on(route.nexthop, attachment)]
        if port.device_owner == GATEWAY_OWNER:
            overridden = {route.destination for route in router.routes}
            routes += [route for route in attachment.default_routes() if route.destination not in overridden]
            addresses = [each.address for each in floating_ips] + [each.address for each in forwarded]
            floating, on_link = tuple(f"{it}/32" for it in addresses), tuple(cidrs[port.network_id])
            gateway = Interface(GATEWAY.prefix, attachment, tuple(routes), floating, on_link)
        else:
            internal.append(Interface(INTERNAL.prefix, attachment, tuple(routes)))
    external_cidrs = cidrs[gateway.attachment.network.id] if gateway else ()
    scoped = (wanted.all(SubnetScope).get(ip.subnet_id) for port in ports for ip in port.fixed_ips)
    scope_ids = {each.id: each.scope_id for each in scoped if each}
    with_options = _with_options(internal, wanted)
    return RouterPlan(router, gateway, internal, floating_ips, external_cidrs, forwarded, scope_ids, with_options)


def _with_options(internal: Sequence[Interface], wanted: WantedState) -> frozenset[str]:
    """Leases are read only for a SLAAC subnet, since each change to one then makes the plans anew."""
    slaac = (id for each in internal for id, subnet in each.attachment.subnets.items() if subnet.ra_mode == "slaac")
    return frozenset(id for id in slaac if id in wanted.grouped(Lease, _by_subnet_if_it_has_options))


def _by_subnet_if_it_has_options(lease: Lease) -> list[tuple[str, str, bool]]:
    has_options = any(option.ip_version == 6 for option in lease.options)
    return [(id, lease.id, True) for id in {ip.subnet_id for ip in lease.fixed_ips} if has_options]


def anycast_gateways(interface: Interface) -> list[str]:
    """Others' addresses that Linux would answer for: where it forwards, it takes the first of each IPv6 prefix."""
    own = {ip.ip_address for ip in interface.attachment.port.fixed_ips}
    firsts = {it.gateway for it in interface.attachment.subnets.values() if it.cidr.startswith(f"{it.gateway}/")}
    return sorted(it for it in firsts - own if it and ":" in it)


def _may_forward(attachment: Attachment) -> bool:
    sources = attachment.confinement.sources if attachment.confinement else None
    return sources is None or "0.0.0.0/0" in sources


def _is_on(address: str, attachment: Attachment) -> bool:
    return any(ip_address(address) in ip_network(subnet.cidr) for subnet in attachment.subnets.values())
