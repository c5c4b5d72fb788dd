"""What a load balancer needs of its host, whichever API it was made through. No I/O."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network

from netmuster.extensions import (
    Attachment,
    Interface,
    InterfaceKind,
    Port,
    Relay,
    StaticRoute,
    Status,
    Subnet,
    WantedState,
    with_usable_routes,
)
from netmuster.services.lbaas.agent.control import Reading
from netmuster.services.lbaas.model import Backend, Frontend
from netmuster.services.security_groups.model import Rule

PORT_KIND = InterfaceKind("lb-", has_known_addresses=True)
_VIP_TABLE = 28269  # One that the host's `rt_tables` is unlikely to name, as `ip` would then list it by that.


@dataclass(frozen=True, slots=True)
class Groups:
    """What the security groups of a VIP's port allow."""

    port_id: str
    device: str
    is_stateful: bool
    rules: Sequence[Rule]
    remotes: Mapping[str, Sequence[str]]  # The addresses that each rule's `remote_id` stands for.


@dataclass(frozen=True, slots=True)
class Wires:
    interfaces: Sequence[Interface]
    relay: Relay | None = None
    twins: Mapping[str, Interface] = field(default_factory=dict)  # By port, on the host that it is leaving.


@dataclass(frozen=True, slots=True)
class Balancer(ABC):
    wires: Wires
    addresses: Sequence[str]  # The VIPs.
    frontends: Sequence[Frontend]
    backends: Sequence[Backend]
    groups: Groups | None

    @abstractmethod
    def statuses(self, reading: Reading) -> Iterator[Status]:
        """Of its parts, in the words of their API."""

    @property
    def interfaces(self) -> Sequence[Interface]:
        return self.wires.interfaces

    @property
    def relay(self) -> Relay | None:
        return self.wires.relay

    @property
    def twins(self) -> Mapping[str, Interface]:
        return self.wires.twins

    @property
    def ports(self) -> list[int]:
        return [each.port for each in self.frontends]

    @property
    def has_left(self) -> bool:
        """It has moved, and this host carries the connections that it had."""
        return self.relay is not None and self.relay.has_switched and (self.is_standby or not self.interfaces)

    @property
    def is_serving(self) -> bool:
        return bool(self.frontends)

    @property
    def is_standby(self) -> bool:
        return any(each.attachment.port.standby_for for each in self.interfaces)


class Wiring:
    """The interfaces of all of a host's load balancers."""

    def __init__(self, wanted: WantedState) -> None:
        self._wanted = wanted
        self._ports, self._cidrs = defaultdict[str | None, list[Port]](list), defaultdict[str, list[str]](list)
        for port in wanted.service_ports():
            self._ports[port.work_id].append(port)
        for subnet in wanted.ordered(Subnet):
            self._cidrs[subnet.network_id].append(subnet.cidr)
        self._relays = {relay.resource_id: relay for relay in wanted.all(Relay).values()}

    def of(self, id: str, vip_port_id: str | None, called_from: Callable[[Attachment], Iterable[str]]) -> Wires:
        """`called_from` gives the members' addresses that a port other than the VIP's leads to."""
        relay, by_id = self._relays.get(id), {port.id: Attachment.of(port, self._wanted) for port in self._ports[id]}
        twins = {
            port_id: Interface(PORT_KIND.prefix, by_id.pop(twin.id))
            for port_id, twin in (relay.twins.items() if relay else ())
            if twin.id in by_id
        }
        connected = [subnet.cidr for each in by_id.values() for subnet in each.subnets.values()]
        interfaces = [
            _toward_clients(each, self._cidrs[each.network.id])
            if each.port.id == vip_port_id
            else _toward_members(each, self._cidrs[each.network.id], called_from(each), connected)
            for each in by_id.values()
        ]
        return Wires(with_usable_routes(interfaces), relay, twins)


def _routes(attachment: Attachment) -> dict[str, StaticRoute]:
    unusable = {"0.0.0.0", "::", *(ip.ip_address for ip in attachment.port.fixed_ips)}
    given = (route for subnet in attachment.subnets.values() for route in subnet.routes)
    routes = {route.destination: route for route in given if route.nexthop not in unusable}
    return {route.destination: route for route in attachment.default_routes()} | routes


def _toward_clients(attachment: Attachment, on_wire: list[str]) -> Interface:
    """Replies leave the way that their requests came, even for a client on a members' subnet. Else they would miss a
    floating IP's translation, or be taken for spoofed."""
    routes = tuple(_routes(attachment).values())
    return Interface(PORT_KIND.prefix, attachment, routes, on_link=tuple(on_wire), table=_VIP_TABLE)


def _toward_members(
    attachment: Attachment, on_wire: list[str], members: Iterable[str], connected: list[str]
) -> Interface:
    """This side's wire and gateway lead to its members alone, so that the others are called from the VIP's port."""
    routes, on_link = _routes(attachment), []
    way_out = next((routes.pop(to) for to in list(routes) if to.endswith("/0")), None)
    known, near = [ip_network(it) for it in (*routes, *connected)], [ip_network(it) for it in on_wire]
    versions = {subnet.version for subnet in attachment.subnets.values()}
    for address in map(ip_address, dict.fromkeys(members)):
        if address.version not in versions or any(address in network for network in known):
            continue
        if any(address in network for network in near):
            on_link.append(str(ip_network(address)))
        elif way_out:
            routes[str(address)] = StaticRoute(str(ip_network(address)), way_out.nexthop)
    return Interface(PORT_KIND.prefix, attachment, tuple(routes.values()), on_link=tuple(on_link))
