"""Counts the addresses of networks and their subnets. No range is ever walked, so its size does not matter."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from ipaddress import ip_network
from socket import AF_INET, AF_INET6, inet_pton
from typing import Any

from sqlalchemy import Select, Table, case, func, select

from netmuster.extensions.server import Row, Transaction, grouped, is_usable

_DETAILS = "ip_availability_details"
_DETAIL_KEYS = (
    "total_ips_in_subnet",
    "total_ips_in_allocation_pool",
    "used_ips_in_subnet",
    "used_ips_in_allocation_pool",
)
_SUBNET_KEYS = ("position", "id", "name", "ip_version", "cidr", "gateway_ip", "allocation_pools")
_COUNT_KEYS = ("used", "at_gateway", "at_first")
_Select = Select[*tuple[Any, ...]]


def availabilities(tx: Transaction, networks: Sequence[Row], versions: Collection[int] = (4, 6)) -> list[Row]:
    """Only subnets of those IP versions are shown and counted."""
    counts = _subnets_with_counts(tx.table("subnet"), tx.registry.allocations)
    by_network = grouped(tx, counts, (network["id"] for network in networks))
    found = []
    for network in networks:
        rows = (dict(zip((*_SUBNET_KEYS, *_COUNT_KEYS), it, strict=True)) for it in by_network[network["id"]])
        wanted = sorted((row for row in rows if row["ip_version"] in versions), key=lambda row: row["position"])
        found.append(_of_network(network, [_of_subnet(tx, subnet) for subnet in wanted]))
    return found


@cache
def _subnets_with_counts(subnets: Table, addresses: Table) -> _Select:
    is_gateway = case((addresses.c.ip_address == subnets.c.gateway_ip, 1))
    is_first = case((subnets.c.cidr.startswith(addresses.c.ip_address + "/"), 1))  # As an IPv6 gateway may be.
    counts = (func.count(each) for each in (addresses.c.ip_address, is_gateway, is_first))
    chosen = select(subnets.c.network_id, *subnets.c[_SUBNET_KEYS], *counts)
    return chosen.select_from(subnets.outerjoin(addresses)).group_by(subnets.c.id)


def _of_network(network: Row, subnets: list[Row]) -> Row:
    return {
        "network_id": network["id"],
        "network_name": network["name"],
        "project_id": network["project_id"],
        "tenant_id": network["project_id"],
        **_sums(subnets, ("total_ips", "used_ips")),
        _DETAILS: _sums([subnet[_DETAILS] for subnet in subnets], _DETAIL_KEYS),
        "subnet_ip_availability": subnets,
    }


def _sums(rows: Sequence[Row], keys: Iterable[str]) -> Row:
    return {key: sum(row[key] for row in rows) for key in keys}


def _of_subnet(tx: Transaction, subnet: Row) -> Row:
    size = ip_network(subnet["cidr"]).num_addresses
    usable = size if size <= 2 else size - (2 if subnet["ip_version"] == 4 else 1)
    pools = sorted((_number(pool["start"]), _number(pool["end"])) for pool in subnet["allocation_pools"])
    pooled = sum(last - first + 1 for first, last in pools)
    details = usable, pooled, subnet["used"], _used_in_pools(tx, subnet, pools, usable - pooled)
    return {
        "subnet_id": subnet["id"],
        "subnet_name": subnet["name"],
        "ip_version": subnet["ip_version"],
        "cidr": subnet["cidr"],
        "total_ips": pooled or size,  # As in Neutron, for a subnet with no pools.
        "used_ips": subnet["used"],
        _DETAILS: dict(zip(_DETAIL_KEYS, details, strict=True)),
    }


def _used_in_pools(tx: Transaction, subnet: Row, pools: list[tuple[int, int]], outside: int) -> int:
    """Addresses are stored as text, which SQL cannot compare. But most pools leave out only the gateway."""
    if not (pools and subnet["used"]):
        return 0
    cidr = ip_network(subnet["cidr"])
    at_usable: int = subnet["used"] - (0 if is_usable(cidr, str(cidr[0])) else subnet["at_first"])
    if outside == 0:
        return at_usable
    if outside == 1 and subnet["gateway_ip"] and is_usable(cidr, subnet["gateway_ip"]):
        return int(at_usable - subnet["at_gateway"])
    held = tx.registry.allocations
    numbers = sorted(map(_number, tx.values(select(held.c.ip_address).where(held.c.subnet_id == subnet["id"]))))
    return sum(bisect_right(numbers, last) - bisect_right(numbers, first - 1) for first, last in pools)


def _number(address: str) -> int:
    return int.from_bytes(inet_pton(AF_INET6 if ":" in address else AF_INET, address))
