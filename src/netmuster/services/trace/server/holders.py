"""Which ports have an address."""

from collections.abc import Callable
from functools import cache
from ipaddress import ip_address, ip_network
from typing import Any

from sqlalchemy import ColumnElement, CompoundSelect, Select, Table, bindparam, select

from netmuster.extensions.server import Row, Transaction, is_service_port
from netmuster.services.trace.server import pairs

_MOST = 100


def with_fixed_ip(tx: Transaction, address: str, *conditions: ColumnElement[bool]) -> list[Row]:
    by_address = _by_address(tx.table("port"), tx.registry.allocations)
    return tx.rows(by_address.where(*conditions) if conditions else by_address, address=address)


def on_network(tx: Transaction, network_id: str, address: str) -> list[Row]:
    """By its fixed address. Each hop asks, and the replies of a pool's members all ask the same."""
    return tx.memo(_neighbours)(network_id, address)


def _neighbours(tx: Transaction) -> Callable[[str, str], list[Row]]:
    ports = tx.table("port")
    statement = _by_address(ports, tx.registry.allocations).where(ports.c.network_id == bindparam("network"))
    return cache(lambda network_id, address: tx.rows(statement, network=network_id, address=address))


@cache
def _by_address(ports: Table, held: Table) -> Select[*tuple[Any, ...]]:
    joined = select(ports).join(held, held.c.port_id == ports.c.id)
    return joined.where(held.c.ip_address == bindparam("address")).limit(_MOST)


def with_pair(tx: Transaction, address: str, *conditions: ColumnElement[bool]) -> list[Row]:
    """Those on a host that may use it besides their own, the ones that are up first. "Any address" claims none."""
    ports = tx.table("port")
    having = ports.select().where(ports.c.id.in_(pairs.covering(address, shortest=1)), ports.c.host_id.is_not(None))
    found = tx.rows(having.where(*conditions).limit(_MOST))
    return sorted(found, key=lambda port: (port["status"] != "ACTIVE", port["id"]))


def users_of(tx: Transaction, address: str) -> CompoundSelect[str]:
    held = tx.registry.allocations
    return select(held.c.port_id).where(held.c.ip_address == address).union_all(pairs.covering(address))


def pairs_cover(port: Row, address: str) -> bool:
    prefixes = (ip_network(pair["ip_address"], strict=False) for pair in port["allowed_address_pairs"])
    return any(prefix.prefixlen and ip_address(address) in prefix for prefix in prefixes)


def only_reserves(port: Row) -> bool:
    """As one does that keeps an address for others to share by their allowed address pairs."""
    return not (port["host_id"] or is_service_port(port))


def addresses_of(port: Row) -> list[str]:
    return [ip["ip_address"] for ip in port["fixed_ips"]]
