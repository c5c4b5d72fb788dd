"""Pools, as a collection and as scheduled work."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field
from sqlalchemy import bindparam, select

from netmuster.extensions.server import (
    REQUIRED,
    Attribute,
    Call,
    Conflict,
    Item,
    Needs,
    Row,
    Settings,
    Status,
    Transaction,
    Work,
    fixed,
    grouped,
    narrows_sharing,
    work_topic,
    writable,
)
from netmuster.extensions.server.values import NULL_IS_EMPTY, Text, Uuid
from netmuster.services.lbaas.model import LBAAS_AGENT, OCTAVIA, PROVIDER, Pool, counted, may_fail_over, total
from netmuster.services.lbaas.server.monitors import associate
from netmuster.services.lbaas.server.parts import COMMON, Part, Protocol, await_host, usable_subnet
from netmuster.services.lbaas.server.tables import associations, members, monitors, pools, vips

_STATS = ("bytes_in", "bytes_out", "total_connections", "active_connections")
_HTTP_VERSIONS = select(monitors.c.http_version).join(associations).where(associations.c.pool_id == bindparam("pool"))
_VIPS = select(vips.c.pool_id, vips.c.id)
_MEMBERS = select(members.c.pool_id, members.c.id).order_by(members.c.id)
_MONITORS = select(*associations.c["pool_id", "monitor_id", "status", "status_description"]).order_by("monitor_id")


class Pools(Part):
    name = "pool"
    table = pools
    providers: ClassVar = {"LOADBALANCER": [PROVIDER]}
    attributes = (
        *COMMON,
        writable("name", Text, ""),
        writable("description", Text, ""),
        fixed("subnet_id", Uuid, REQUIRED),
        fixed("protocol", Protocol, REQUIRED),
        writable("lb_method", Literal["ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP"], REQUIRED),
        fixed("provider", Literal["haproxy"], PROVIDER),
        writable("health_monitors", Annotated[list[Uuid], Field(max_length=100), NULL_IS_EMPTY], []),
        Attribute("health_monitors_status", list[dict[str, Any]]),
        Attribute("vip_id", str | None, sortable=False),
        Attribute("members", list[str]),
    )

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        ids = [row["id"] for row in rows]
        vip_ids, member_ids, watching = (grouped(tx, each, ids) for each in (_VIPS, _MEMBERS, _MONITORS))
        for row in rows:
            row["vip_id"] = next(iter(vip_ids[row["id"]]), None)
            row["members"] = member_ids[row["id"]]
            row["health_monitors"] = [monitor_id for monitor_id, *_ in watching[row["id"]]]
            row["health_monitors_status"] = [
                {"monitor_id": monitor_id, "status": status, "status_description": reason}
                for monitor_id, status, reason in watching[row["id"]]
            ]

    def create(self, tx: Transaction, values: Row) -> Row:
        usable_subnet(tx, values["subnet_id"])
        pool = tx.insert(pools, values | {"traffic": {}, "earlier_traffic": {}})
        _set_monitors(tx, pool, values["health_monitors"])
        tx.registry.scheduler.settle(tx, self.name, pool["id"])
        return pool

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        if "health_monitors" in changes:
            _set_monitors(tx, row, changes.pop("health_monitors"))
        super().update(tx, row, changes)
        tx.registry.scheduler.settle(tx, self.name, row["id"])

    def delete(self, tx: Transaction, row: Row) -> None:
        if vip := tx.first(vips, pool_id=row["id"]):
            raise Conflict("PoolInUse", f"Pool {row['id']} is still in use by the VIP {vip['id']}.")
        for table in (members, associations):
            for part in tx.find(table, pool_id=row["id"]):
                tx.delete(table, part)
        tx.delete(pools, row)

    def publish(self, row: Row) -> Iterator[Item]:
        pool = Pool(row["id"], row["protocol"], row["lb_method"], row["admin_state_up"], row["epoch"])
        yield Item(work_topic(row["id"]), pool)

    def take_status(self, tx: Transaction, host_id: str, status: Status) -> None:
        super().take_status(tx, host_id, status)
        if self.is_current(tx, host_id, status):
            tx.note(pools, status.id, **counted(tx.get(pools, status.id), status.data))


class PoolWork(Work):
    resource = "pool"
    agent = LBAAS_AGENT
    hosted_path = "loadbalancer-pools"
    hosts_path = "loadbalancer-agent"

    def may_fail_over(self, settings: Settings) -> bool:
        return may_fail_over(settings)

    def needs(self, tx: Transaction, row: Row) -> Needs:
        used = [row["subnet_id"], *(vip["subnet_id"] for vip in tx.find(vips, pool_id=row["id"]))]
        subnets = (subnet for id in used for subnet in tx.find(tx.table("subnet"), id=id))
        physical = (tx.load("network", subnet["network_id"])["provider:physical_network"] for subnet in subnets)
        asks_in_1_1 = 1.1 in tx.values(_HTTP_VERSIONS, pool=row["id"])
        return Needs(frozenset(filter(None, physical)), extensions=frozenset([OCTAVIA] * asks_in_1_1))

    def after_placement(self, tx: Transaction, row: Row, bindings: list[Row]) -> None:
        host_id = bindings[0]["host_id"] if bindings else None
        if host_id is None:
            await_host(tx, pools, row["id"], "No agent hosts it. An administrator's `netmuster explain` says why.")
        elif host_id != row["host_id"]:
            await_host(tx, pools, row["id"])
        if host_id != row["host_id"]:
            tx.note(pools, row["id"], host_id=host_id)
            for table in (vips, members, associations):
                for part in tx.find(table, pool_id=row["id"]):
                    await_host(tx, table, part["id"])


def show_stats(call: Call) -> Row:
    traffic = total(call.tx.load("pool", call.path["id"]))
    return {"stats": {key: getattr(traffic, key) for key in _STATS}}


def on_subnet_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before and after is None and (pool := tx.first(pools, subnet_id=before["id"])):
        raise Conflict("SubnetInUse", f"Subnet {before['id']} is in use by the pool {pool['id']}.")


def on_network_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before and after and narrows_sharing(before, after):
        for subnet in tx.find(tx.table("subnet"), network_id=after["id"]):
            users = {pool["project_id"] for pool in tx.find(pools, subnet_id=subnet["id"])}
            if not all(tx.may("use", "network", after, project_id) for project_id in users):
                raise Conflict("InvalidSharedSetting", f"Other projects still have pools on network {after['id']}.")


def _set_monitors(tx: Transaction, pool: Row, monitor_ids: list[str]) -> None:
    held = {each["monitor_id"]: each for each in tx.find(associations, pool_id=pool["id"])}
    for monitor_id in held.keys() - monitor_ids:
        tx.delete(associations, held[monitor_id])
    for monitor_id in set(monitor_ids) - held.keys():
        associate(tx, pool, monitor_id)
