"""The routes and rules with which a pool's connections go on at the host that it has left. No I/O.

The new host alone speaks for the pool's ports. It passes the old connections' packets to each port's twin on the old
host, and sends on what comes back from there. Clients' connections are the new host's if it saw them open, and those
to members if they come from its half of the source ports.
"""

from collections.abc import Iterator, Sequence
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_interface, ip_network

from msgspec import Struct

from netmuster.extensions import Interface, NftChain, NftSet, NftTable, Twin
from netmuster.services.lbaas.agent.plan import Balancer
from netmuster.services.lbaas.model import Vip

TABLE = "netdev netmuster"
_LOWER_PORTS, _UPPER_PORTS = (4096, 32767), (32768, 60999)  # The second is what a namespace starts with.
_OTHER_HOST = {4: "192.0.0.8", 6: "100::1"}  # As a next hop. Both are reserved, and neither is ever on the wire.
_BEHIND_THE_PORTS = "metric 2048"
_IP = {4: "ip", 6: "ip6"}
# In an ICMP error, the destination and the source port of the packet that it is about.
_QUOTED_CLIENT = {4: "@th,192,32 . @th,240,16", 6: "@th,256,128 . @th,400,16"}
_QUOTED_PORT = {4: "@th,224,16", 6: "@th,384,16"}
_ERROR = {4: "icmp type destination-unreachable", 6: "icmpv6 type { destination-unreachable, packet-too-big }"}
_OPENING, _ANSWERING = "tcp flags & (syn | ack) == syn", "tcp flags & (syn | ack) == syn | ack"


class Leftovers(Struct, frozen=True):
    """What the old host has said of its connections."""

    relay_id: str
    first_port: int  # Of those that it calls members from.
    clients: frozenset[tuple[str, int]] | None = None  # None until it has stopped taking new ones.

    @property
    def ports(self) -> tuple[int, int]:
        return _UPPER_PORTS if self.first_port >= _UPPER_PORTS[0] else _LOWER_PORTS

    @property
    def free_ports(self) -> tuple[int, int]:
        return _LOWER_PORTS if self.ports == _UPPER_PORTS else _UPPER_PORTS


def routes_of_old_host(balancer: Balancer) -> Iterator[str]:
    """For `ip`. The kernel takes to them by itself, the moment that the port's own link goes down."""
    for interface in balancer.interfaces:
        twin, port = balancer.twins[interface.attachment.port.id].name, interface.attachment.port
        own = {it.version: it.ip for it in map(ip_interface, reversed(interface.attachment.addresses))}
        for version in own:
            yield f"neighbour replace {_OTHER_HOST[version]} lladdr {port.mac} dev {twin} nud permanent"
        for prefix, _ in _ways(interface):
            way = f"via {_OTHER_HOST[prefix.version]} dev {twin} onlink src {own[prefix.version]}"
            yield f"route replace {prefix} {way} {_BEHIND_THE_PORTS}"


def neighbours_of_new_host(balancer: Balancer) -> Iterator[str]:
    """For `ip`."""
    assert balancer.relay
    for interface in balancer.interfaces:
        mac = balancer.relay.twins[interface.attachment.port.id].mac
        for version in _versions(interface):
            yield f"neighbour replace {_OTHER_HOST[version]} lladdr {mac} dev {interface.name} nud permanent"


def table_of_new_host(balancer: Balancer, leftovers: Leftovers) -> NftTable:
    assert balancer.vip
    assert balancer.relay
    addresses = [ip_interface(it).ip for each in balancer.interfaces for it in each.attachment.addresses]
    own = {version: "{ " + ", ".join(str(it) for it in addresses if it.version == version) + " }" for version in _IP}
    version = ip_address(balancer.vip.address).version
    client = f"type ipv{version}_addr . inet_service"
    old = [(ip_address(address), port) for address, port in leftovers.clients or ()]
    sets = {
        "old": NftSet(client, [f"{address} . {port}" for address, port in old]),
        "quoted": NftSet(f"typeof {_QUOTED_CLIENT[version]}", [f"{int(address):#x} . {port}" for address, port in old]),
        "new": NftSet(f"{client}; flags dynamic; size 262144"),
        "answered": NftSet(f"{client}; flags dynamic, timeout; timeout 3s; size 65535"),
        "overflowed": NftSet("type inet_service; flags dynamic; size 1"),
    }
    chains: dict[str, NftChain] = {}
    for n, interface in enumerate(balancer.interfaces):
        twin = balancer.relay.twins[interface.attachment.port.id]
        hook = f'type filter hook ingress device "{interface.name}" priority 0'
        to_old = [f'fwd {_IP[it]} to {_OTHER_HOST[it]} device "{interface.name}"' for it in _versions(interface)]
        chains |= {
            f"port-{n}": NftChain(list(_sorting(n, interface, twin, balancer.vip, own, leftovers)), hook),
            f"client-{n}": NftChain(list(_from_client(n, balancer.vip, leftovers))),
            f"to-old-{n}": NftChain(to_old),
            f"from-old-{n}": NftChain(list(_from_old_host(interface, balancer.vip, own))),
        }
    return NftTable(sets, chains=chains)


def _sorting(
    n: int, interface: Interface, twin: Twin, vip: Vip, own: dict[int, str], leftovers: Leftovers
) -> Iterator[str]:
    ports, of_vip = "-".join(map(str, leftovers.ports)), ip_address(vip.address).version
    yield f"ether daddr != {interface.attachment.port.mac} accept"
    yield f"ether saddr {twin.mac} goto from-old-{n}"
    yield f"{_family(vip)} daddr {vip.address} tcp dport {vip.protocol_port} goto client-{n}"
    # Word that a packet was too big is for the host that sent it.
    to_vip = f"{_ERROR[of_vip]} {_QUOTED_PORT[of_vip]} {vip.protocol_port}"
    yield f"{to_vip} {_QUOTED_CLIENT[of_vip]} @quoted goto to-old-{n}"
    yield f"{to_vip} accept"
    for version in _versions(interface):
        yield f"{_IP[version]} daddr {own[version]} tcp dport {ports} goto to-old-{n}"
        yield f"{_ERROR[version]} {_QUOTED_PORT[version]} {ports} goto to-old-{n}"


def _from_client(n: int, vip: Vip, leftovers: Leftovers) -> Iterator[str]:
    """Until the old host has named its clients, every new one is noted. If they are too many, the old ones give way."""
    client = f"{_family(vip)} saddr . tcp sport"
    yield "tcp dport @overflowed accept" if leftovers.clients is None else f"{client} != @old accept"
    yield f"{client} @answered goto to-old-{n}"
    yield f"{_OPENING} add @new {{ {client} }} accept"
    yield f"{_OPENING} add @overflowed {{ tcp dport }} accept"
    yield f"{client} @new accept"
    yield f"goto to-old-{n}"


def _from_old_host(interface: Interface, vip: Vip, own: dict[int, str]) -> Iterator[str]:
    # A client that was opening at the switch tries again, as does the old host. The first to pass here decides.
    to_client = f"{_family(vip)} saddr {vip.address} tcp sport {vip.protocol_port}"
    client = f"{_family(vip)} daddr . tcp dport"
    yield f"{to_client} {client} @new drop"
    yield f"{to_client} {_ANSWERING} add @answered {{ {client} }}"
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


def _family(vip: Vip) -> str:
    return _IP[ip_interface(vip.address).version]
