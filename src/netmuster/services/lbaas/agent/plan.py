"""From wanted state to what each pool needs. No I/O."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network

from netmuster.extensions import (
    Attachment,
    Interface,
    InterfaceKind,
    Port,
    Relay,
    StaticRoute,
    Subnet,
    WantedState,
    with_usable_routes,
)
from netmuster.services.lbaas.model import Association, Monitor, Pool, PoolMember, Vip

PORT_KIND = InterfaceKind("lb-", has_known_addresses=True)


@dataclass(frozen=True, slots=True)
class Balancer:
    pool: Pool
    vip: Vip | None
    interfaces: Sequence[Interface]
    members: Sequence[PoolMember]
    monitors: Mapping[Association, Monitor]
    relay: Relay | None = None
    twins: Mapping[str, Interface] = field(default_factory=dict)  # By port, on the host that it is leaving.

    @property
    def has_left(self) -> bool:
        """It has moved, and this host carries the connections that it had."""
        return self.relay is not None and self.relay.has_switched and (self.is_standby or not self.interfaces)

    @property
    def is_serving(self) -> bool:
        return self.pool.up and self.vip is not None and self.vip.up

    @property
    def checks(self) -> list[Monitor]:
        """None on a standby, which reaches no member and would take over with all of them marked as failed."""
        return [monitor for monitor in self.monitors.values() if monitor.up and not self.is_standby]

    @property
    def is_standby(self) -> bool:
        return any(each.attachment.port.standby_for for each in self.interfaces)


def plan_balancers(wanted: WantedState) -> dict[str, Balancer]:
    vips = {vip.pool_id: vip for vip in wanted.all(Vip).values()}
    ports, members = defaultdict[str | None, list[Port]](list), defaultdict[str, list[PoolMember]](list)
    monitors = defaultdict[str, dict[Association, Monitor]](dict)
    for port in wanted.service_ports():
        ports[port.work_id].append(port)
    for member in wanted.ordered(PoolMember):
        members[member.pool_id].append(member)
    for association in wanted.ordered(Association):
        monitors[association.pool_id][association] = wanted.all(Monitor)[association.monitor_id]
    cidrs = defaultdict[str, list[str]](list)
    for subnet in wanted.ordered(Subnet):
        cidrs[subnet.network_id].append(subnet.cidr)
    relays, balancers = {relay.resource_id: relay for relay in wanted.all(Relay).values()}, {}
    for id, pool in wanted.all(Pool).items():
        relay, by_id = relays.get(id), {port.id: Attachment.of(port, wanted) for port in ports[id]}
        twins = {
            port_id: Interface(PORT_KIND.prefix, by_id.pop(twin.id))
            for port_id, twin in (relay.twins.items() if relay else ())
            if twin.id in by_id
        }
        attachments = list(by_id.values())
        interfaces = [
            _interface(each, vips[id], members[id], attachments, cidrs[each.network.id]) for each in attachments
        ]
        interfaces = with_usable_routes(interfaces)
        balancers[id] = Balancer(pool, vips.get(id), interfaces, members[id], monitors[id], relay, twins)
    return balancers


def _interface(
    attachment: Attachment, vip: Vip, members: list[PoolMember], both: list[Attachment], on_link: list[str]
) -> Interface:
    unusable = {"0.0.0.0", "::", *(ip.ip_address for ip in attachment.port.fixed_ips)}
    given = (route for subnet in attachment.subnets.values() for route in subnet.routes)
    routes = {route.destination: route for route in given if route.nexthop not in unusable}
    routes = {route.destination: route for route in attachment.default_routes()} | routes
    if attachment.port.id != vip.port_id:
        # Replies to clients must leave the way that they came, so this side's wire and gateway lead to members alone.
        way_out = next((routes.pop(to) for to in list(routes) if to.endswith("/0")), None)
        known = [ip_network(it) for it in (*routes, *(it.cidr for each in both for it in each.subnets.values()))]
        near, on_link = [ip_network(it) for it in on_link], []
        for address in (ip_address(member.address) for member in members):
            if any(address in network for network in known):
                continue
            if any(address in network for network in near):
                on_link.append(str(ip_network(address)))
            elif way_out:
                routes[str(address)] = StaticRoute(str(ip_network(address)), way_out.nexthop)
    return Interface(PORT_KIND.prefix, attachment, tuple(routes.values()), on_link=tuple(on_link))
