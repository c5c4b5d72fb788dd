"""Routers, as a collection and as scheduled work."""

from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any

from pydantic import AfterValidator
from sqlalchemy import Select, Table, select

from netmuster.extensions import StaticRoute
from netmuster.extensions.server import (
    ADMIN,
    OWNER,
    STANDARD,
    Attribute,
    Conflict,
    Item,
    Needs,
    Resource,
    Row,
    Settings,
    Status,
    Transaction,
    Work,
    grouped,
    ports_of,
    work_topic,
    writable,
)
from netmuster.extensions.server.values import Text
from netmuster.services.routers.model import GATEWAY_OWNER, L3_AGENT, Router
from netmuster.services.routers.server.extra_routes import Routes, check_routes
from netmuster.services.routers.server.gateway import GatewayInfo, check_routes_survive, set_gateway
from netmuster.services.routers.server.tables import floating_ips, routers
from netmuster.services.routers.server.wiring import INTERFACE, bad_router_request
from netmuster.services.routers.settings import RouterSettings

GATEWAY_INFO = "external_gateway_info"


@cache
def _gateways(ports: Table) -> Select[*tuple[Any, ...]]:
    return select(*ports.c["work_id", "network_id", "fixed_ips"]).where(ports.c.device_owner == GATEWAY_OWNER)


def has_failover(settings: Settings) -> bool:
    return settings.section("DEFAULT", RouterSettings).allow_automatic_l3agent_failover


def _centralized(distributed: bool | None) -> bool | None:
    if distributed:
        raise ValueError("a router runs on one host at a time, so it cannot be distributed")
    return distributed


def _ha_column(tx: Transaction, given: Row) -> Row:
    if given.get("ha") and not has_failover(tx.settings):
        raise bad_router_request("ha cannot be true, as allow_automatic_l3agent_failover is off")
    return {} if given.get("ha") is None else {"wants_standby": given["ha"]}


class Routers(Resource):
    name = "router"
    table = routers
    attributes = (
        *STANDARD,
        writable("name", Text, ""),
        writable("admin_state_up", bool, True),
        writable(GATEWAY_INFO, GatewayInfo | None),
        Attribute("routes", Routes, [], update=OWNER),
        writable("ha", bool | None, by=ADMIN, secret=True),
        writable("distributed", Annotated[bool | None, AfterValidator(_centralized)]),
        Attribute("status"),
        Attribute("status_description", str | None, secret=True),
    )

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        gateways = grouped(tx, _gateways(tx.table("port")), [row["id"] for row in rows])
        ha = has_failover(tx.settings)
        for row in rows:
            row |= {GATEWAY_INFO: None, "ha": ha and row["wants_standby"], "distributed": False}
            for network_id, fixed_ips in gateways[row["id"]]:
                row[GATEWAY_INFO] = {
                    "network_id": network_id,
                    "enable_snat": row["enable_snat"],
                    "external_fixed_ips": fixed_ips,
                }

    def create(self, tx: Transaction, values: Row) -> Row:
        router = tx.insert(routers, values | _ha_column(tx, values))
        if values.get(GATEWAY_INFO):
            set_gateway(tx, router, values[GATEWAY_INFO])
            tx.registry.scheduler.settle(tx, self.name, router["id"])
        return router

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        if GATEWAY_INFO in changes:
            set_gateway(tx, row, changes[GATEWAY_INFO])
        if "routes" in changes:
            check_routes(tx, row, changes["routes"])
        tx.update(routers, row, changes | _ha_column(tx, changes))
        check_routes_survive(tx, row["id"])
        if changes.keys() - {"name", "description", "distributed"}:
            tx.registry.scheduler.settle(tx, self.name, row["id"])

    def delete(self, tx: Transaction, row: Row) -> None:
        if interfaces := INTERFACE.of(tx, row["id"]):
            raise Conflict("RouterInUse", f"Router {row['id']} still has ports, such as {interfaces[0]['id']}.")
        set_gateway(tx, row, None)
        tx.delete(routers, row)

    def publish(self, row: Row) -> Iterator[Item]:
        routes = tuple(StaticRoute(**route) for route in row["routes"])
        router = Router(
            row["id"], row["project_id"], row["name"], row["admin_state_up"], row["enable_snat"], routes, row["epoch"]
        )
        yield Item(work_topic(row["id"]), router)

    def take_status(self, tx: Transaction, host_id: str, status: Status) -> None:
        if tx.find(routers, id=status.id, host_id=host_id, epoch=status.epoch):
            tx.note(routers, status.id, status=status.state, status_description=status.reason)


class RouterWork(Work):
    resource = "router"
    agent = L3_AGENT
    hosted_path = "l3-routers"
    hosts_path = "l3-agents"
    takes_zone_hints = True
    due = "when it gets its first port"
    errors = ("InvalidL3Agent", "RouterHostedByL3Agent", "RouterNotHostedByL3Agent")

    def is_due(self, tx: Transaction, row: Row) -> bool:
        return bool(ports_of(tx, row["id"]))

    def may_fail_over(self, settings: Settings) -> bool:
        return has_failover(settings)

    def fails_over(self, settings: Settings, row: Row) -> bool:
        return row["wants_standby"] and has_failover(settings)

    def needs(self, tx: Transaction, row: Row) -> Needs:
        physical = (
            tx.get(tx.table("network"), port["network_id"])["provider:physical_network"]
            for port in ports_of(tx, row["id"])
        )
        return Needs(frozenset(filter(None, physical)))

    def after_placement(self, tx: Transaction, row: Row, bindings: list[Row]) -> None:
        host_id = bindings[0]["host_id"] if bindings else None
        if host_id != row["host_id"]:
            for floating in tx.find(floating_ips, router_id=row["id"]):
                tx.update(floating_ips, floating, {"status": "DOWN", "epoch": floating["epoch"] + 1})
        status = "BUILD" if self.is_due(tx, row) else "ACTIVE"
        reason = "No agent hosts it. `netmuster explain` says why." if status == "BUILD" and not host_id else None
        epoch = row["epoch"] + bool(host_id)
        tx.update(routers, row, {"host_id": host_id, "epoch": epoch, "status": status, "status_description": reason})
