"""A pool's place in an address scope. Routers translate nothing inside one, so its addresses must be unique."""

from collections.abc import Iterable, Iterator

from sqlalchemy import bindparam, select

from netmuster.extensions.server import BadRequest, Conflict, InvalidInput, Row, Transaction, grants
from netmuster.services.subnet_pools.server.spans import cidr_of
from netmuster.services.subnet_pools.server.tables import allocations, claims, pools, scopes, stored

_LAST_BEFORE = (
    select(claims.c.stop)
    .where(claims.c.scope_id == bindparam("scope"), claims.c.start < bindparam("address"))
    .order_by(claims.c.start.desc())
    .limit(1)
)
_NETWORKS = select(allocations.c.network_id).where(allocations.c.pool_id == bindparam("pool")).distinct()
_GUEST_POOLS = select(pools.c.id, pools.c.project_id).where(
    pools.c.address_scope_id == bindparam("scope"), pools.c.project_id != bindparam("owner")
)
_MIXED = (
    select(allocations.c.network_id)
    .join(pools)
    .where(
        allocations.c.network_id.in_(_NETWORKS.correlate(None)),
        pools.c.id != bindparam("pool"),
        pools.c.ip_version == bindparam("version"),
    )
    .limit(1)
)


def check_entry(tx: Transaction, pool: Row) -> None:
    """The caller is about to put this pool into its scope."""
    scope = tx.load("address_scope", pool["address_scope_id"])
    if scope["ip_version"] != pool["ip_version"]:
        raise BadRequest(
            "IllegalSubnetPoolIpVersionAssociationToAddressScope",
            f"Address scope {scope['id']} is for IPv{scope['ip_version']}, and the pool is IPv{pool['ip_version']}.",
        )
    check_may_claim(tx, pool, "IllegalSubnetPoolAssociationToAddressScope")
    for project_id in _shared_with(tx, pool) if "id" in pool else ():
        check_guest(tx, pool, project_id)


def check_may_claim(tx: Transaction, pool: Row, error: str) -> None:
    """To share a scope with every project does not let each bring addresses of its own choosing."""
    scope = tx.get(scopes, pool["address_scope_id"])
    if not (tx.caller.owns(scope) or tx.caller.project_id in _shared_with(tx, scope)):
        raise BadRequest(
            error,
            f"Only its own project, or one that an RBAC policy names, may add prefixes to address scope {scope['id']}.",
        )


def check_guest(tx: Transaction, pool: Row, project_id: str) -> None:
    """Whoever may use a pool is in its scope, and only the scope's owner may let a project in."""
    scope = pool["address_scope_id"] and tx.get(scopes, pool["address_scope_id"])
    if scope and not (tx.caller.owns(scope) or tx.may("use", "address_scope", scope, project_id)):
        raise InvalidInput(
            f"Address scope {scope['id']} is not shared with project {project_id}, so no pool in it can be."
        )


def projects_in(tx: Transaction, scope: Row) -> Iterator[str]:
    """Those that have a pool in another's scope, or the use of such a pool."""
    for pool in tx.rows(_GUEST_POOLS, scope=scope["id"], owner=scope["project_id"]):
        yield pool["project_id"]
        yield from _shared_with(tx, pool)


def move(tx: Transaction, pool: Row) -> None:
    """The pool has joined, left or changed its scope, and its subnets' networks go along."""
    if tx.rows(_MIXED, pool=pool["id"], version=pool["ip_version"]):
        raise BadRequest(
            "NetworkAddressScopeAffinityError",
            f"A network has subnets from both pool {pool['id']} and another of its scope, so the two cannot part.",
        )
    for network_id in tx.values(_NETWORKS, pool=pool["id"]):
        tx.touch(tx.table("network"), network_id)


def claim(tx: Transaction, pool: Row, prefixes: Iterable[range]) -> None:
    """In place of those that the pool had."""
    for old in tx.find(claims, pool_id=pool["id"]):
        tx.delete(claims, old)
    scope_id = pool["address_scope_id"]
    for prefix in prefixes if scope_id else ():
        start, stop = stored(prefix.start), stored(prefix.stop)
        if any(start < its_stop for its_stop in tx.values(_LAST_BEFORE, scope=scope_id, address=stop)):
            raise Conflict(
                "AddressScopePrefixConflict",
                f"{cidr_of(pool['ip_version'], prefix)} overlaps another subnet pool of address scope {scope_id}.",
            )
        tx.insert(claims, {"scope_id": scope_id, "pool_id": pool["id"], "start": start, "stop": stop})


def _shared_with(tx: Transaction, row: Row) -> list[str]:
    return [grant["target_tenant"] for grant in tx.find(grants, object_id=row["id"])]
