"""Subnet pools."""

from typing import Annotated

from pydantic import AfterValidator, Field
from sqlalchemy import bindparam, select

from netmuster.extensions.server import (
    ADMIN,
    REQUIRED,
    STANDARD,
    Attribute,
    Audience,
    BadRequest,
    InvalidInput,
    NotFound,
    Permissions,
    Resource,
    Row,
    Sharing,
    Transaction,
    fixed,
    writable,
)
from netmuster.extensions.server.values import NOT_BOOLEAN, Text, Uuid
from netmuster.services.subnet_pools.server import membership
from netmuster.services.subnet_pools.server.prefixes import Prefixes, compact, spans_of, version_of
from netmuster.services.subnet_pools.server.spans import BITS, without
from netmuster.services.subnet_pools.server.tables import allocations, pools

_LENGTHS = ("min_prefixlen", "default_prefixlen", "max_prefixlen")
_USUAL_MINIMUM = {4: 8, 6: 64}
_A_SUBNET = select(allocations.c.id).where(allocations.c.pool_id == bindparam("pool")).limit(1)
_USERS = select(allocations.c.project_id).where(allocations.c.pool_id == bindparam("pool")).distinct()


def _projects_using(tx: Transaction, pool: Row) -> list[str]:
    return tx.values(_USERS, pool=pool["id"])


def _length(given: int | str) -> int:
    if not str(given).isdecimal() or not 1 <= int(given) <= 128:
        raise ValueError("expected a prefix length from 1 to 128")
    return int(given)


# Neutron shows these as text, and clients send them either way.
_Length = Annotated[int | str, NOT_BOOLEAN, AfterValidator(_length)]
_Quota = Annotated[int, Field(ge=0, le=2**53), NOT_BOOLEAN]


class Pools(Resource):
    name = "subnetpool"
    noun = "subnet pool"
    table = pools
    permissions = Permissions(see=[Audience.SHARED], use=[Audience.SHARED])
    sharing = Sharing(name, users=_projects_using, check=membership.check_guest)
    attributes = (
        *STANDARD,
        writable("name", Text, ""),
        writable("prefixes", Prefixes, REQUIRED),
        *(writable(name, _Length, recorded=True) for name in _LENGTHS),
        writable("default_quota", _Quota | None, None),
        writable("address_scope_id", Uuid | None, None),
        writable("is_default", bool, False, by=ADMIN),
        fixed("shared", bool, False, by=ADMIN),
        Attribute("ip_version", int),
    )

    def not_found(self, id: str) -> NotFound:
        return NotFound("SubnetPoolNotFound", f"Subnet pool {id} could not be found.")

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        for row in rows:
            row.update({name: str(row[name]) for name in _LENGTHS})

    def create(self, tx: Transaction, values: Row) -> Row:
        version = version_of(values["prefixes"][0])
        least = values.get("min_prefixlen", _USUAL_MINIMUM[version])
        pool = {"min_prefixlen": least, "default_prefixlen": least, "max_prefixlen": BITS[version]} | values
        pool |= {"ip_version": version, "prefixes": compact(version, spans_of(version, values["prefixes"]))}
        _check(tx, pool)
        if pool["address_scope_id"]:
            membership.check_entry(tx, pool)
        return tx.insert(pools, pool)

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        if "prefixes" in changes:
            changes = changes | {"prefixes": _grown(row, changes["prefixes"])}
        pool = row | changes
        _check(tx, pool)
        moves = pool["address_scope_id"] != row["address_scope_id"]
        if pool["address_scope_id"] and moves:
            membership.check_entry(tx, pool)
        elif pool["address_scope_id"] and pool["prefixes"] != row["prefixes"]:
            membership.check_may_claim(tx, pool, "IllegalSubnetPoolUpdate")
        tx.update(pools, row, changes)
        if moves:
            membership.move(tx, pool)

    def delete(self, tx: Transaction, row: Row) -> None:
        if tx.rows(_A_SUBNET, pool=row["id"]):
            raise BadRequest("SubnetPoolDeleteError", f"Subnet pool {row['id']} still has subnets.")
        tx.delete(pools, row)


def _grown(pool: Row, prefixes: list[str]) -> list[str]:
    version = pool["ip_version"]
    spans = spans_of(version, prefixes)
    if any(without(spans_of(version, pool["prefixes"]), spans)):
        raise BadRequest(
            "IllegalSubnetPoolPrefixUpdate",
            "The new prefixes must hold all the old. To drop some, use remove_prefixes.",
        )
    return compact(version, spans)


def _check(tx: Transaction, pool: Row) -> None:
    version = pool["ip_version"]
    if not pool["min_prefixlen"] <= pool["default_prefixlen"] <= pool["max_prefixlen"] <= BITS[version]:
        lengths = " <= ".join(f"{name} ({pool[name]})" for name in _LENGTHS)
        raise BadRequest("IllegalSubnetPoolPrefixBounds", f"An IPv{version} pool needs {lengths} <= {BITS[version]}.")
    other = pool["is_default"] and tx.first(pools, is_default=True, ip_version=version)
    if other and other["id"] != pool.get("id"):
        raise InvalidInput(f"Subnet pool {other['id']} is the default for IPv{version} already.")
