"""Load balancers, as a collection."""

import uuid
from typing import Annotated, ClassVar, Literal

from pydantic import Field
from sqlalchemy import false, select

from netmuster.extensions.server import (
    Access,
    Attribute,
    BadRequest,
    Call,
    Filter,
    Route,
    Row,
    Transaction,
    fixed,
    grouped,
)
from netmuster.extensions.server.values import NULL_IS_EMPTY, Body, IpAddress, Uuid
from netmuster.services.lbaas.model import PROVIDER
from netmuster.services.octavia.server import ports
from netmuster.services.octavia.server.fields import COMMON, DESCRIPTION, NAME, nested, optional, parts, unbuilt
from netmuster.services.octavia.server.listeners import Listeners
from netmuster.services.octavia.server.nested_pools import NestedPool, make_pools
from netmuster.services.octavia.server.parts import OctaviaResource, changing, delete_all, references
from netmuster.services.octavia.server.queries import flag
from netmuster.services.octavia.server.tables import listeners, loadbalancers, members, monitors, policies, pools, rules

_UNBUILT = ("flavor_id", "availability_zone", "vip_qos_policy_id")
_PARTS = {
    name: select(table.c.loadbalancer_id, table.c.id).order_by(table.c.created_at, table.c.id)
    for name, table in (("listeners", listeners), ("pools", pools))
}
# By a collection and its attribute, the collection of those parts, and their column that names the whole.
_NESTED = {
    "loadbalancer": {"listeners": ("listener", "loadbalancer_id"), "pools": ("loadbalancer_pool", "loadbalancer_id")},
    "listener": {"l7policies": ("l7policy", "listener_id")},
    "l7policy": {"rules": ("l7rule", "l7policy_id")},
    "loadbalancer_pool": {"members": ("loadbalancer_member", "pool_id"), "healthmonitor": ("healthmonitor", "pool_id")},
}


class AdditionalVip(Body):
    subnet_id: Uuid
    ip_address: IpAddress | None = None
    port_id: Uuid | None = None


class LoadBalancers(OctaviaResource):
    name = "loadbalancer"
    noun = "load balancer"
    table = loadbalancers
    operations = OctaviaResource.operations - {"delete"}  # That one takes `cascade`.
    attributes = (
        *COMMON,
        NAME,
        DESCRIPTION,
        fixed("provider", Literal["haproxy", "amphora", "octavia"] | None, None),
        *(fixed(f"vip_{name}_id", Uuid | None, None) for name in ("subnet", "network", "port")),
        fixed("vip_address", IpAddress | None, None),
        fixed("additional_vips", Annotated[list[AdditionalVip], Field(max_length=4), NULL_IS_EMPTY], []),
        optional("vip_sg_ids", Annotated[list[Uuid], Field(max_length=16)], []),
        parts("listeners", nested("Listener", Listeners.attributes, "loadbalancer_id")),
        parts("pools", NestedPool),
        Attribute("status_description", str | None),
        *map(unbuilt, _UNBUILT),
        unbuilt("vip_vnic_type", "normal"),
    )
    filters: ClassVar[dict[str, Filter]] = dict.fromkeys(_UNBUILT, lambda _: false())

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        held = {name: grouped(tx, statement, [row["id"] for row in rows]) for name, statement in _PARTS.items()}
        vips = [tx.get(tx.table("port"), row["vip_port_id"]) for row in rows]
        tx.registry.collections["port"].complete(tx, vips)
        for row, port in zip(rows, vips, strict=True):
            row |= {name: references(ids[row["id"]]) for name, ids in held.items()}
            row["vip_sg_ids"] = port["security_groups"]
            if row.pop("is_new", False):
                row |= _parts_in_full(tx, self.name, row["id"])

    def create(self, tx: Transaction, values: Row) -> Row:
        values = values | {"id": str(uuid.uuid4()), "provider": values["provider"] or PROVIDER, "findings": {}}
        with changing(tx, values["id"]):
            row = tx.insert(loadbalancers, values | ports.provide_vip(tx, values))
            if values["vip_sg_ids"]:
                tx.change("port", row["vip_port_id"], {"security_groups": values["vip_sg_ids"]})
            make_pools(tx, row["id"], values.get("pools", ()), values.get("listeners", ()))
            for listener in values.get("listeners", ()):
                tx.create(Listeners.name, listener | {"loadbalancer_id": row["id"]})
        return row | {"is_new": True}

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        with changing(tx, row["id"]):
            if "vip_sg_ids" in changes:
                tx.change("port", row["vip_port_id"], {"security_groups": changes["vip_sg_ids"]})
            tx.update(loadbalancers, row, changes)

    def delete(self, tx: Transaction, row: Row) -> None:
        for table in rules, policies, listeners, members, monitors, pools:
            delete_all(tx, table, loadbalancer_id=row["id"])
        tx.delete(loadbalancers, row)
        ports.release_all(tx, row)


def _parts_in_full(tx: Transaction, name: str, id: str) -> Row:
    """With all of their own, as the reply to a creation has them."""
    found: Row = {}
    for key, (part, column) in _NESTED.get(name, {}).items():
        collection = tx.registry.collections[part]
        rows = sorted(tx.find(tx.table(part), **{column: id}), key=lambda it: (it.get("position", 0), it["id"]))
        collection.complete(tx, rows)
        names = [each.name for each in collection.attributes]
        shown = [{it: row[it] for it in names if it in row} | _parts_in_full(tx, part, row["id"]) for row in rows]
        found[key] = next(iter(shown), None) if key == "healthmonitor" else shown
    return found


def _delete(call: Call) -> None:
    row = call.load_to_change(LoadBalancers.name, "delete")
    has_parts = any(call.tx.find(table, loadbalancer_id=row["id"]) for table in (listeners, pools))
    if not flag(call, "cascade") and has_parts:
        raise BadRequest(f"Load balancer {row['id']} still has listeners or pools. Delete them, or give cascade=true.")
    call.tx.remove(LoadBalancers.name, row["id"])


DELETE = Route(
    "DELETE",
    "/lbaas/loadbalancers/{id}",
    _delete,
    Access.MEMBER,
    "Delete one loadbalancer",
    204,
    parameters=("cascade",),
)
