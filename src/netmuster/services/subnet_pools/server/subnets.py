"""What pools add to subnets: three attributes, and the rule for the subnets of one network."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any, NewType

from pydantic import Field
from sqlalchemy import Select, Table, bindparam, select

from netmuster.extensions.server import BadRequest, ExtraFields, InvalidInput, Row, Transaction, fixed, grouped
from netmuster.extensions.server.values import NOT_BOOLEAN, Uuid
from netmuster.services.subnet_pools.server.allocation import allocate
from netmuster.services.subnet_pools.server.tables import allocations, pools

# Only a request has these two. Types of their own keep them from being filters.
_Length = NewType("_Length", int)
_Flag = NewType("_Flag", bool)
_POOL_IDS = select(allocations.c.id, allocations.c.pool_id)


class SubnetFields(ExtraFields):
    resource = "subnet"
    attributes = (
        fixed("subnetpool_id", Uuid | None),
        fixed("prefixlen", Annotated[_Length, Field(ge=1, le=128), NOT_BOOLEAN] | None, recorded=True),
        fixed("use_default_subnetpool", _Flag | None, recorded=True),
    )

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        found = grouped(tx, _POOL_IDS, [row["id"] for row in rows])
        for row in rows:
            row["subnetpool_id"] = next(iter(found[row["id"]]), None)

    def columns(self, tx: Transaction, row: Row | None, given: Row) -> Row:
        """The CIDR depends on the subnet's other values too, so these go on to `from_pool`, which sees them all."""
        return given


@contextmanager
def from_pool(tx: Transaction, before: Row | None, values: Row | None) -> Iterator[None]:
    """Guards subnets: gives a new one its addresses, if it asks a pool for them. It must be the first guard."""
    if before or values is None:
        yield
        return
    values.setdefault("id", str(uuid.uuid4()))
    pool, length = _chosen_pool(tx, values), values.pop("prefixlen", None)
    if pool:
        values |= allocate(tx, pool, values, length)
    elif length:
        raise InvalidInput("prefixlen needs subnetpool_id or use_default_subnetpool.")
    elif "cidr" not in values:
        raise BadRequest("HTTPBadRequest", "A subnet needs cidr, subnetpool_id or use_default_subnetpool.")
    yield
    _check_affinity(tx, values, pool)  # Only now is the network known to be the caller's.


def _chosen_pool(tx: Transaction, values: Row) -> Row | None:
    id, version = values.pop("subnetpool_id", None), values["ip_version"]
    if values.pop("use_default_subnetpool", False):
        if id:
            raise InvalidInput("Give subnetpool_id or use_default_subnetpool, and not both.")
        default = tx.first(pools, is_default=True, ip_version=version)
        if not (default and tx.may("use", "subnetpool", default)):
            raise BadRequest(f"There is no default subnet pool for IPv{version} that this project may use.")
        return default
    pool = tx.load("subnetpool", id) if id else None
    if pool and pool["ip_version"] != version:
        raise InvalidInput(f"Subnet pool {id} is not IPv{version}, as ip_version says.")
    return pool


@cache
def _a_sibling(subnets: Table) -> Select[*tuple[Any, ...]]:
    return (
        select(pools.c.id, pools.c.address_scope_id)
        .select_from(subnets.outerjoin(allocations, allocations.c.id == subnets.c.id).outerjoin(pools))
        .where(subnets.c.network_id == bindparam("network"), subnets.c.ip_version == bindparam("version"))
        .where(subnets.c.id != bindparam("subnet"))
        .limit(1)
    )


def _check_affinity(tx: Transaction, subnet: Row, pool: Row | None) -> None:
    """A network's subnets of one version share a scope, or else a pool, or have none. So one speaks for them all."""
    network_id, version = subnet["network_id"], subnet["ip_version"]
    for its in tx.rows(_a_sibling(tx.table("subnet")), network=network_id, version=version, subnet=subnet["id"]):
        start = f"The IPv{version} subnets of network {network_id}"
        if scope_id := its["address_scope_id"]:
            if not pool or pool["address_scope_id"] != scope_id:
                message = f"{start} must all come from pools of address scope {scope_id}."
                raise BadRequest("NetworkAddressScopeAffinityError", message)
        elif its["id"] != (pool and pool["id"]):
            source = f"must all come from subnet pool {its['id']}" if its["id"] else "are from no pool, so none may be"
            raise BadRequest("NetworkSubnetPoolAffinityError", f"{start} {source}.")
