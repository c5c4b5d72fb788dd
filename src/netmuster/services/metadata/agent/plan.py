"""From wanted state to where the proxy listens, and for whom. No I/O."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from netmuster.extensions import (
    Confinement,
    Listener,
    NftChain,
    NftSet,
    NftTable,
    Port,
    Settings,
    StaticRoute,
    WantedState,
    stem,
)
from netmuster.services.dhcp.model import DHCP_INTERFACE, DHCP_NAMESPACE, DHCP_OWNER, DhcpAddition
from netmuster.services.metadata.model import Instance, MetadataService
from netmuster.services.metadata.settings import service_of
from netmuster.services.routers.model import INTERFACE_OWNER, INTERNAL_INTERFACE, ROUTER_NAMESPACE

TABLE = "ip netmuster-metadata"
_PORT, _VOUCHED = 80, 0x6D64
_PREFIXES = {DHCP_OWNER: (DHCP_NAMESPACE, DHCP_INTERFACE), INTERFACE_OWNER: (ROUTER_NAMESPACE, INTERNAL_INTERFACE)}

Callers = Mapping[str, Instance]  # By address.


@dataclass(frozen=True, slots=True)
class Door:
    """The proxy's place in one namespace."""

    namespace: str
    service: MetadataService
    subnets: Mapping[str, tuple[str, Callers]]  # By id, each with its interface.
    addition: DhcpAddition | None

    @property
    def listeners(self) -> Sequence[Listener]:
        return (Listener(self.namespace, "tcp", self.service.address, _PORT),)

    def rules(self) -> NftTable:
        """The proxy goes by a caller's address, so that must come with its own MAC, from its own network."""
        address, by_subnet = self.service.address, self.subnets.values()
        callers = [f'"{name}" . {it.mac} . {ip}' for name, its in by_subnet for ip, it in its.items()]
        known = f"iifname . ether saddr . ip saddr @callers tcp dport {_PORT}"
        # It is judged before any translation, which could bring another packet to this address.
        arriving = NftChain([f"ip daddr {address} {known} meta mark set {_VOUCHED}"], _hook("prerouting", "raw"))
        entering = NftChain([f"ip daddr {address} meta mark != {_VOUCHED} drop"], _hook("input", "filter"))
        sets = {"callers": NftSet("type ifname . ether_addr . ipv4_addr", callers)}
        return NftTable(sets, chains={"arriving": arriving, "entering": entering})


def configured_service(wanted: WantedState, settings: Settings) -> MetadataService | None:
    fleet = next(iter(wanted.all(MetadataService).values()), None)
    return service if fleet and (service := service_of(settings, fleet)).is_on else None


def plan_doors(wanted: WantedState, service: MetadataService) -> list[Door]:
    """A router on another project's network is only a guest there, and gets no door to it."""
    by_namespace, confined = defaultdict[str, list[Port]](list), wanted.all(Confinement)
    for port in wanted.service_ports():
        if port.device_owner in _PREFIXES and port.id not in confined:
            by_namespace[f"{_PREFIXES[port.device_owner][0]}{port.work_id}"].append(port)
    callers = wanted.grouped(Instance, _by_subnet)
    doors = (_door(namespace, ports, service, callers) for namespace, ports in by_namespace.items())
    return [door for door in doors if door.subnets]


def _door(namespace: str, ports: Sequence[Port], service: MetadataService, callers: Mapping[str, Callers]) -> Door:
    own = [(port, ip) for port in ports for ip in port.fixed_ips if ":" not in ip.ip_address]
    subnets = {
        ip.subnet_id: (_PREFIXES[port.device_owner][1] + stem(port.id), callers.get(ip.subnet_id, {}))
        for port, ip in own
    }
    # Also where there is a router, so that a guest's route holds when one comes or goes.
    routes = [
        StaticRoute(f"{service.address}/32", ip.ip_address) for port, ip in own if port.device_owner == DHCP_OWNER
    ]
    return Door(namespace, service, subnets, DhcpAddition(ports[0].network_id, routes=routes) if routes else None)


def _by_subnet(instance: Instance) -> list[tuple[str, str, Instance]]:
    return [(ip.subnet_id, ip.ip_address, instance) for ip in instance.fixed_ips]


def _hook(name: str, priority: str) -> str:
    return f"type filter hook {name} priority {priority}"
