"""What plugins, and the core, ask of subnets' rows."""

from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import InvalidInput

_NOT_FOR_PORTS = {
    ip_network("0.0.0.0/8"): "reserved",
    ip_network("127.0.0.0/8"): "loopback",
    ip_network("224.0.0.0/4"): "multicast",
    ip_network("240.0.0.0/4"): "reserved",
    ip_network("::/96"): "loopback and reserved",
    ip_network("::ffff:0:0/96"): "IPv4-mapped",
    ip_network("fe80::/10"): "link-local",
    ip_network("ff00::/8"): "multicast",
}


def subnets_of(tx: Transaction, network_id: str) -> list[Row]:
    """A network's subnets, in the order of their creation."""
    return sorted(tx.find(tx.table("subnet"), network_id=network_id), key=lambda subnet: subnet["position"])


def is_automatic(subnet: Row) -> bool:
    """Whether addresses follow from the MAC, so that every port of the network has one."""
    return not {subnet["ipv6_address_mode"], subnet["ipv6_ra_mode"]}.isdisjoint({"slaac", "dhcpv6-stateless"})


def usable(cidr: IPv4Network | IPv6Network) -> range:
    """The addresses that a port can have, as numbers."""
    first, last = int(cidr.network_address), int(cidr.broadcast_address)
    if cidr.num_addresses <= 2:
        return range(first, last + 1)
    return range(first + 1, last if cidr.version == 4 else last + 1)


def is_usable(cidr: IPv4Network | IPv6Network, address: str) -> bool:
    """Whether a port on a subnet with this CIDR could have the address: it is inside, and is no broadcast address."""
    parsed = ip_address(address)
    return parsed.version == cidr.version and int(parsed) in usable(cidr)


def check_for_ports(name: str, version: int, numbers: range) -> None:
    """Refuses a run of addresses, called `name` in the error, if it has any of a kind that no port can have."""
    for special, kind in _NOT_FOR_PORTS.items():
        if special.version == version and numbers.start <= int(special[-1]) and int(special[0]) < numbers.stop:
            raise InvalidInput(f"{name} overlaps {special}, the {kind} addresses, which ports cannot have.")
