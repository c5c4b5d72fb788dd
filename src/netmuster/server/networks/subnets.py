"""Subnets."""

from collections.abc import Iterator
from functools import lru_cache
from ipaddress import ip_network
from typing import Annotated, Literal

from pydantic import Field
from sqlalchemy import bindparam, select

from netmuster.extensions.server.access import Audience, Permissions
from netmuster.extensions.server.attributes import REQUIRED, STANDARD, fixed, writable
from netmuster.extensions.server.collection import Resource
from netmuster.extensions.server.publishing import Item, network_topic
from netmuster.extensions.server.subnets import is_automatic
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.extensions.server.values import NULL_IS_EMPTY, Body, Cidr, IpAddress, IpVersion, RouteBody, Text, Uuid
from netmuster.model.errors import Conflict, InvalidInput, NotAllowed
from netmuster.model.wanted import StaticRoute, Subnet
from netmuster.server.networks.allocation import assign, takes_slaac_addresses
from netmuster.server.networks.ports import IS_SERVICE_PORT, service_ports_of
from netmuster.server.networks.segments import check_takes_ports
from netmuster.server.networks.subnet_rules import check_subnet, with_defaults
from netmuster.server.store.tables import ip_allocations, networks, ports, subnets

IPV6_MIN_MTU = 1280

_SIBLINGS = select(subnets.c.cidr, subnets.c.position).where(subnets.c.network_id == bindparam("network"))

Ipv6Mode = Literal["slaac", "dhcpv6-stateful", "dhcpv6-stateless"] | None


class AllocationPool(Body):
    start: IpAddress
    end: IpAddress


@lru_cache(4096)
def _span(cidr: str) -> tuple[int, int, int]:
    """Its IP version, and its first and last address. Parsing each sibling anew would be most of a creation's cost."""
    parsed = ip_network(cidr)
    return parsed.version, int(parsed[0]), int(parsed[-1])


class Subnets(Resource):
    name = "subnet"
    table = subnets
    service_operations = frozenset({"list", "show"})
    attributes = (
        *STANDARD,
        writable("name", Text, ""),
        fixed("network_id", Uuid, REQUIRED),
        fixed("ip_version", IpVersion, REQUIRED),
        fixed("cidr", Cidr),  # Where a request has none, the first guard chooses one or refuses.
        writable("gateway_ip", IpAddress | None),
        writable("allocation_pools", Annotated[list[AllocationPool], Field(max_length=256)]),
        writable("enable_dhcp", bool, True),
        writable("dns_nameservers", Annotated[list[IpAddress], Field(max_length=5), NULL_IS_EMPTY], []),
        writable("host_routes", Annotated[list[RouteBody], Field(max_length=20), NULL_IS_EMPTY], []),
        fixed("ipv6_ra_mode", Ipv6Mode, None),
        fixed("ipv6_address_mode", Ipv6Mode, None),
    )
    permissions = Permissions(see=[Audience.SHARED.of("network"), Audience.OWNER.of("network")])

    def create(self, tx: Transaction, values: Row) -> Row:
        network = tx.load("network", values["network_id"])
        if not tx.caller.owns(network):
            raise NotAllowed(f"Only its own project may add a subnet to network {network['id']}.")
        subnet = with_defaults(values)
        check_subnet(subnet)
        if subnet["ip_version"] == 6 and network["mtu"] < IPV6_MIN_MTU:
            message = f"IPv6 needs an MTU of at least {IPV6_MIN_MTU}, and the network has {network['mtu']}."
            raise Conflict("NetworkMTUSubnetConflict", message)
        check_takes_ports(network["mtu"])
        siblings, (version, first, last) = tx.rows(_SIBLINGS, network=network["id"]), _span(subnet["cidr"])
        for sibling in siblings:
            its_version, its_first, its_last = _span(sibling["cidr"])
            if its_version == version and its_first <= last and first <= its_last:
                raise InvalidInput(
                    f"Requested subnet with cidr: {subnet['cidr']} for network: {network['id']} "
                    f"overlaps with another subnet, {sibling['cidr']}."
                )
        subnet = tx.insert(subnets, subnet | {"position": 1 + max((each["position"] for each in siblings), default=0)})
        if is_automatic(subnet):
            for port in filter(takes_slaac_addresses, tx.find(ports, network_id=network["id"])):
                fixed_ips = assign(tx, port, [*port["fixed_ips"], {"subnet_id": subnet["id"]}])
                tx.update(ports, port, {"fixed_ips": fixed_ips})
        tx.touch(networks, network["id"])
        return subnet

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        check_subnet(row | changes, row)
        tx.update(subnets, row, changes)
        tx.touch(networks, row["network_id"])

    def delete(self, tx: Transaction, row: Row) -> None:
        holders = ports.select().join(ip_allocations).where(ip_allocations.c.subnet_id == row["id"])
        stays = ~service_ports_of(kind for kind in tx.registry.service_ports.kinds if kind.leaves_subnet)
        needs_it = stays & IS_SERVICE_PORT if is_automatic(row) else stays
        if in_use := tx.rows(holders.where(needs_it).limit(1)):
            raise Conflict(
                "SubnetInUse",
                f"Unable to complete operation on subnet {row['id']}: "
                f"One or more ports have an IP allocation from this subnet, such as {in_use[0]['id']}.",
            )
        for port in tx.rows(holders):
            tx.update(ports, port, {"fixed_ips": [ip for ip in port["fixed_ips"] if ip["subnet_id"] != row["id"]]})
        tx.delete(subnets, row)
        tx.touch(networks, row["network_id"])

    def publish(self, row: Row) -> Iterator[Item]:
        subnet = Subnet(
            id=row["id"],
            network_id=row["network_id"],
            cidr=row["cidr"],
            gateway=row["gateway_ip"],
            dhcp=row["enable_dhcp"],
            dns=tuple(row["dns_nameservers"]),
            routes=tuple(StaticRoute(**route) for route in row["host_routes"]),
            ra_mode=row["ipv6_ra_mode"],
            address_mode=row["ipv6_address_mode"],
        )
        yield Item(network_topic(row["network_id"]), subnet)
