"""What makes a subnet valid. Pure checks on its values."""

from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from itertools import pairwise

from netmuster.extensions.server.subnets import check_for_ports, is_automatic, is_usable, usable
from netmuster.extensions.server.transaction import Row
from netmuster.extensions.server.values import check_unique
from netmuster.model.errors import BadRequest, Conflict, InvalidInput

Cidr = IPv4Network | IPv6Network


def spell(cidr: Cidr, number: int) -> str:
    return str(type(cidr.network_address)(number))


def pool_ranges(subnet: Row) -> list[range]:
    bounds = ((int(ip_address(pool["start"])), int(ip_address(pool["end"]))) for pool in subnet["allocation_pools"])
    return [range(first, last + 1) for first, last in sorted(bounds)]


def with_defaults(asked: Row) -> Row:
    """The gateway is the first usable address, and the pools are all the others."""
    cidr = ip_network(asked["cidr"])
    hosts = usable(cidr)
    subnet = {"gateway_ip": spell(cidr, hosts.start)} | asked
    if "allocation_pools" not in asked:
        spans = [hosts]
        if subnet["gateway_ip"] and is_usable(cidr, subnet["gateway_ip"]):
            gateway = int(ip_address(subnet["gateway_ip"]))
            spans = [range(hosts.start, gateway), range(gateway + 1, hosts.stop)]
        subnet["allocation_pools"] = [
            {"start": spell(cidr, span[0]), "end": spell(cidr, span[-1])} for span in spans if span
        ]
    return subnet


def check_subnet(subnet: Row, before: Row | None = None) -> None:
    cidr = ip_network(subnet["cidr"])
    if cidr.version != subnet["ip_version"]:
        raise InvalidInput(f"cidr {cidr} is not IPv{subnet['ip_version']}, as ip_version says.")
    if before is None:
        check_for_ports(str(cidr), cidr.version, range(int(cidr[0]), int(cidr[-1]) + 1))
    if subnet["enable_dhcp"] and cidr.num_addresses < 4:
        raise InvalidInput(f"{cidr} is too small for DHCP. Set enable_dhcp to false.")
    _check_ipv6_modes(subnet, cidr)
    _check_pools(subnet, cidr)
    if before and subnet["allocation_pools"] != before["allocation_pools"]:
        for pool in pool_ranges(subnet):
            check_for_ports(f"The allocation pool from {spell(cidr, pool.start)}", cidr.version, pool)
    _check_gateway(subnet, cidr)
    check_unique("dns_nameservers", subnet["dns_nameservers"])
    check_unique("host_routes", subnet["host_routes"])
    for route in subnet["host_routes"]:
        if {ip_network(route["destination"]).version, ip_address(route["nexthop"]).version} != {cidr.version}:
            raise InvalidInput(f"The host route to {route['destination']} is not IPv{cidr.version}, as the subnet is.")
        if not _is_a_machine(cidr, route["nexthop"]) and not ip_address(route["nexthop"]).is_unspecified:
            raise InvalidInput(f"The next hop {route['nexthop']} is a broadcast, multicast or loopback address.")


def _is_a_machine(cidr: Cidr, text: str) -> bool:
    address = ip_address(text)
    is_broadcast = address.version == 4 and (address.is_reserved or (address in cidr and not is_usable(cidr, text)))
    return not (is_broadcast or address.is_multicast or address.is_unspecified or address.is_loopback)


def _check_ipv6_modes(subnet: Row, cidr: Cidr) -> None:
    modes = {subnet["ipv6_ra_mode"], subnet["ipv6_address_mode"]} - {None}
    if not modes:
        return
    if cidr.version == 4:
        raise InvalidInput("ipv6_ra_mode and ipv6_address_mode are for IPv6 subnets only.")
    if len(modes) > 1:
        raise InvalidInput("ipv6_ra_mode and ipv6_address_mode must be the same when both are set.")
    if not subnet["enable_dhcp"]:
        raise InvalidInput("ipv6_ra_mode and ipv6_address_mode need enable_dhcp.")
    if is_automatic(subnet) and cidr.prefixlen != 64:
        raise InvalidInput(f"{modes.pop()} needs a /64, not {cidr}.")


def _check_pools(subnet: Row, cidr: Cidr) -> None:
    for pool in subnet["allocation_pools"]:
        name = f"The allocation pool {pool['start']}-{pool['end']}"
        if not (is_usable(cidr, pool["start"]) and is_usable(cidr, pool["end"])):
            raise BadRequest("OutOfBoundsAllocationPool", f"{name} goes beyond the usable addresses of {cidr}.")
        if int(ip_address(pool["start"])) > int(ip_address(pool["end"])):
            raise BadRequest("InvalidAllocationPool", f"{name} ends before it starts.")
    for lower, upper in pairwise(pool_ranges(subnet)):
        if upper.start < lower.stop:
            raise Conflict("OverlappingAllocationPools", f"Two allocation pools hold {spell(cidr, upper.start)}.")


def _check_gateway(subnet: Row, cidr: Cidr) -> None:
    if subnet["gateway_ip"] is None:
        return
    gateway = ip_address(subnet["gateway_ip"])
    # One outside the subnet is allowed, as some providers hand those out; guests get an on-link route to it.
    if gateway.version != cidr.version or not _is_a_machine(cidr, str(gateway)):
        raise InvalidInput(f"Gateway {gateway} is not valid on subnet {cidr}.")
    if any(int(gateway) in pool for pool in pool_ranges(subnet)):
        raise Conflict("GatewayConflictWithAllocationPools", f"Gateway {gateway} is inside an allocation pool.")
