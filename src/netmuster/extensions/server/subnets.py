"""What plugins, and the core, ask of subnets' rows."""

from ipaddress import IPv4Network, IPv6Network, ip_address

from netmuster.extensions.server.transaction import Row, Transaction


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
