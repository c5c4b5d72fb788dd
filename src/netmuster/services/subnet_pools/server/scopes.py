"""Address scopes, and how networks and hosts learn of them."""

from collections.abc import Iterator

from sqlalchemy import bindparam, select

from netmuster.extensions.server import (
    ADMIN,
    OWNED,
    REQUIRED,
    Attribute,
    Audience,
    BadRequest,
    Conflict,
    Dependency,
    ExtraFields,
    Item,
    NotAllowed,
    Permissions,
    Publisher,
    Resource,
    Row,
    Sharing,
    Transaction,
    fixed,
    grouped,
    network_topic,
    writable,
)
from netmuster.extensions.server.values import IpVersion, Text
from netmuster.services.subnet_pools.model import SubnetScope
from netmuster.services.subnet_pools.server.membership import projects_in
from netmuster.services.subnet_pools.server.tables import allocations, pools, scopes

_OF_NETWORKS = (
    select(allocations.c.network_id, pools.c.ip_version, pools.c.address_scope_id)
    .join_from(allocations, pools)
    .distinct()
)
_OF_POOL = select(pools.c.address_scope_id).where(pools.c.id == bindparam("pool"))
_A_POOL = select(pools.c.id).where(pools.c.address_scope_id == bindparam("scope")).limit(1)


class Scopes(Resource):
    name = "address_scope"
    path = "/address-scopes"
    table = scopes
    permissions = Permissions(see=[Audience.SHARED], use=[Audience.SHARED])
    sharing = Sharing(name, users=projects_in)
    attributes = (
        *OWNED,
        writable("name", Text, ""),
        fixed("ip_version", IpVersion, REQUIRED),
        writable("shared", bool, False, by=ADMIN),
    )

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        if "shared" in changes and not tx.caller.is_admin:  # Even to what it is, as in Neutron.
            raise NotAllowed("Setting shared needs the admin role.")
        if row["shared"] and changes.get("shared") is False:
            message = f"To unshare address scope {row['id']}, delete its RBAC policy for every project."
            raise BadRequest("AddressScopeUpdateError", message)
        tx.update(scopes, row, changes)

    def delete(self, tx: Transaction, row: Row) -> None:
        if tx.rows(_A_POOL, scope=row["id"]):
            raise Conflict("AddressScopeInUse", f"Address scope {row['id']} still has subnet pools.")
        tx.delete(scopes, row)


class NetworkScopes(ExtraFields):
    resource = "network"
    attributes = (Attribute("ipv4_address_scope", str | None), Attribute("ipv6_address_scope", str | None))

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        found = grouped(tx, _OF_NETWORKS, [row["id"] for row in rows])
        for row in rows:
            by_version = dict(found[row["id"]])
            row["ipv4_address_scope"], row["ipv6_address_scope"] = by_version.get(4), by_version.get(6)


def _publish(tx: Transaction, allocation: Row) -> Iterator[Item]:
    network_id = allocation["network_id"]
    for scope_id in filter(None, tx.values(_OF_POOL, pool=allocation["pool_id"])):
        yield Item(network_topic(network_id), SubnetScope(allocation["id"], network_id, scope_id))


def _subnets_of(tx: Transaction, pool: Row) -> list[str]:
    return [each["id"] for each in tx.find(allocations, pool_id=pool["id"])]


PUBLISHER = Publisher(
    SubnetScope.kind, allocations, _publish, depends_on=[Dependency(pools, _subnets_of, columns=["address_scope_id"])]
)
