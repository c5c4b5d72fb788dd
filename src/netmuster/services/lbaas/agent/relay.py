"""The routes and rules with which a load balancer's connections go on at the host that it has left. No I/O.

The new host alone speaks for its ports. It passes the old connections' packets to each port's twin on the old
host, and sends on what comes back from there. Clients' connections are the new host's if it saw them open, and those
to members if they come from its half of the source ports.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_interface, ip_network
from typing import NamedTuple

from msgspec import Struct

from netmuster.extensions import Interface, NftChain, NftSet, NftTable, Twin
from netmuster.services.lbaas.agent.plan import Balancer

TABLE = "netdev netmuster"
_LOWER_PORTS, _UPPER_PORTS = (4096, 32767), (32768, 60999)  # The second is what a namespace starts with.
_OTHER_HOST = {4: "192.0.0.8", 6: "100::1"}  # As a next hop. Both are reserved, and neither is ever on the wire.
_BEHIND_THE_PORTS = "metric 2048"
_IP = {4: "ip", 6: "ip6"}
# In an ICMP error, parts of the packet that it is about: its destination and both ports, and its source port.
_QUOTED_CLIENT = {4: "@th,192,32 . @th,240,16 . @th,224,16", 6: "@th,256,128 . @th,400,16 . @th,384,16"}
_QUOTED_PORT = {4: "@th,224,16", 6: "@th,384,16"}
_ERROR = {4: "icmp type destination-unreachable", 6: "icmpv6 type { destination-unreachable, packet-too-big }"}
_OPENING, _ANSWERING = "tcp flags & (syn | ack) == syn", "tcp flags & (syn | ack) == syn | ack"


class Client(NamedTuple):
    address: str
    port: int
    vip: str
    vip_port: int


class Leftovers(Struct, frozen=True):
    """What the old host has said of its connections."""

    relay_id: str
    first_port: int  # Of those that it calls members from.
    clients: frozenset[Client] | None = None  # None until it has stopped taking new ones.

    @property
    def ports(self) -> tuple[int, int]:
        return _UPPER_PORTS if self.first_port >= _UPPER_PORTS[0] else _LOWER_PORTS

    @property
    def free_ports(self) -> tuple[int, int]:
        return _LOWER_PORTS if self.ports == _UPPER_PORTS else _UPPER_PORTS


class _Vip(NamedTuple):
    n: int  # Tells its sets from those of the other addresses.
    address: str
    version: int
    ports: str


def routes_of_old_host(balancer: Balancer) -> Iterator[str]:
    """For `ip`. The kernel takes to them by itself, the moment that the port's own link goes down."""
    for interface in balancer.interfaces:
        twin, port = balancer.twins[interface.attachment.port.id].name, interface.attachment.port
        own = {it.version: it.ip for it in map(ip_interface, reversed(interface.attachment.addresses))}
        for version in own:
            yield f"neighbour replace {_OTHER_HOST[version]} lladdr {port.mac} dev {twin} nud permanent"
        for prefix, _ in _ways(interface):
            way = f"via {_OTHER_HOST[prefix.version]} dev {twin} onlink src {own[prefix.version]}"
            for table in filter(None, ("main", interface.table)):
                yield f"route replace {prefix} table {table} {way} {_BEHIND_THE_PORTS}"


def with_rules_of_old_host(table: NftTable | None, balancer: Balancer) -> NftTable | None:
    """While both hosts serve, a packet of one of the new host's connections may still come here. It will be sent
    again, unless the kernel answers it. Only that answer is a reset with no other flag."""
    if not balancer.twins:
        return table
    rules = [f'oifname "{each.name}" tcp flags == rst drop' for each in balancer.interfaces]
    table = table or NftTable()
    return replace(table, chains={**table.chains, "strays": NftChain(rules, "type filter hook output priority 0")})


def neighbours_of_new_host(balancer: Balancer) -> Iterator[str]:
    """For `ip`."""
    assert balancer.relay
    for interface in balancer.interfaces:
        mac = balancer.relay.twins[interface.attachment.port.id].mac
        for version in _versions(interface):
            yield f"neighbour replace {_OTHER_HOST[version]} lladdr {mac} dev {interface.name} nud permanent"


def table_of_new_host(balancer: Balancer, leftovers: Leftovers) -> NftTable:
    assert balancer.relay
    addresses = [ip_interface(it).ip for each in balancer.interfaces for it in each.attachment.addresses]
    own = {version: _one_of(it for it in addresses if it.version == version) for version in _IP}
    ports = _one_of(balancer.ports)
    vips = [_Vip(n, address, ip_address(address).version, ports) for n, address in enumerate(balancer.addresses)]
    sets = {"overflowed": NftSet("type inet_proto; flags dynamic; size 1")}
    for vip in vips:
        sets |= _clients_of(vip, [each for each in leftovers.clients or () if each.vip == vip.address])
    chains: dict[str, NftChain] = {}
    for n, interface in enumerate(balancer.interfaces):
        twin = balancer.relay.twins[interface.attachment.port.id]
        hook = f'type filter hook ingress device "{interface.name}" priority 0'
        to_old = [f'fwd {_IP[it]} to {_OTHER_HOST[it]} device "{interface.name}"' for it in _versions(interface)]
        chains |= {
            f"port-{n}": NftChain(list(_sorting(n, interface, twin, vips, own, leftovers)), hook),
            **{f"client-{n}-{vip.n}": NftChain(list(_from_client(n, vip, leftovers))) for vip in vips},
            f"to-old-{n}": NftChain(to_old),
            f"from-old-{n}": NftChain(list(_from_old_host(interface, vips, own))),
        }
    return NftTable(sets, chains=chains)


def _clients_of(vip: _Vip, old: Sequence[Client]) -> dict[str, NftSet]:
    key = f"type ipv{vip.version}_addr . inet_service . inet_service"
    quoted = [f"{int(ip_address(it.address)):#x} . {it.port} . {it.vip_port}" for it in old]
    return {
        f"old-{vip.n}": NftSet(key, [f"{it.address} . {it.port} . {it.vip_port}" for it in old]),
        f"quoted-{vip.n}": NftSet(f"typeof {_QUOTED_CLIENT[vip.version]}", quoted),
        f"new-{vip.n}": NftSet(f"{key}; flags dynamic; size 262144"),
        f"answered-{vip.n}": NftSet(f"{key}; flags dynamic, timeout; timeout 3s; size 65535"),
    }


def _sorting(
    n: int, interface: Interface, twin: Twin, vips: Sequence[_Vip], own: dict[int, str], leftovers: Leftovers
) -> Iterator[str]:
    ports = "-".join(map(str, leftovers.ports))
    yield f"ether daddr != {interface.attachment.port.mac} accept"
    yield f"ether saddr {twin.mac} goto from-old-{n}"
    for vip in vips:
        yield f"{_IP[vip.version]} daddr {vip.address} tcp dport {vip.ports} goto client-{n}-{vip.n}"
        # Word that a packet was too big is for the host that sent it.
        error = f"{_IP[vip.version]} daddr {vip.address} {_ERROR[vip.version]} {_QUOTED_PORT[vip.version]} {vip.ports}"
        yield f"{error} {_QUOTED_CLIENT[vip.version]} @quoted-{vip.n} goto to-old-{n}"
        yield f"{error} accept"
    for version in _versions(interface):
        yield f"{_IP[version]} daddr {own[version]} tcp dport {ports} goto to-old-{n}"
        yield f"{_ERROR[version]} {_QUOTED_PORT[version]} {ports} goto to-old-{n}"


def _from_client(n: int, vip: _Vip, leftovers: Leftovers) -> Iterator[str]:
    """Until the old host has named its clients, every new one is noted. If they are too many, the old ones give way."""
    client = f"{_IP[vip.version]} saddr . tcp sport . tcp dport"
    yield "meta l4proto @overflowed accept" if leftovers.clients is None else f"{client} != @old-{vip.n} accept"
    yield f"{client} @answered-{vip.n} goto to-old-{n}"
    yield f"{_OPENING} add @new-{vip.n} {{ {client} }} accept"
    yield f"{_OPENING} add @overflowed {{ meta l4proto }} accept"
    yield f"{client} @new-{vip.n} accept"
    yield f"goto to-old-{n}"


def _from_old_host(interface: Interface, vips: Sequence[_Vip], own: dict[int, str]) -> Iterator[str]:
    # A client that was opening at the switch tries again, as does the old host. The first to pass here decides.
    for vip in vips:
        to_client = f"{_IP[vip.version]} saddr {vip.address} tcp sport {vip.ports}"
        client = f"{_IP[vip.version]} daddr . tcp dport . tcp sport"
        yield f"{to_client} {client} @new-{vip.n} drop"
        yield f"{to_client} {_ANSWERING} add @answered-{vip.n} {{ {client} }}"
    for prefix, hop in _ways(interface):
        ip = _IP[prefix.version]
        packets = f"meta l4proto tcp {ip} saddr {own[prefix.version]} {ip} daddr {prefix}"
        yield f'{packets} fwd {ip} to {hop or f"{ip} daddr"} device "{interface.name}"'
    yield "drop"


def _ways(interface: Interface) -> Sequence[tuple[IPv4Network | IPv6Network, str | None]]:
    """Each prefix with its next hop, if it has one, in the order in which the kernel would choose."""
    connected = [ip_interface(address).network for address in interface.attachment.addresses]
    ways: dict[IPv4Network | IPv6Network, str | None] = dict.fromkeys(map(ip_network, interface.on_link))
    ways |= {ip_network(route.destination): route.nexthop for route in interface.routes}
    ways |= dict.fromkeys(connected)
    versions = _versions(interface)
    return sorted((way for way in ways.items() if way[0].version in versions), key=lambda way: -way[0].prefixlen)


def _versions(interface: Interface) -> list[int]:
    return sorted({ip_interface(address).version for address in interface.attachment.addresses})


def _one_of(values: Iterable[object]) -> str:
    return "{ " + ", ".join(map(str, values)) + " }"
