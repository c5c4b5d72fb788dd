"""Routers, as a collection and as scheduled work."""

from collections.abc import Iterator

from sqlalchemy import select

from netmuster.extensions.server.attributes import OWNER, STANDARD, Attribute, writable
from netmuster.extensions.server.collection import Resource, grouped
from netmuster.extensions.server.publishing import Item, work_topic
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.extensions.server.values import Text
from netmuster.extensions.server.work import Work
from netmuster.model.errors import Conflict
from netmuster.model.link import Status
from netmuster.model.placement import Needs
from netmuster.model.settings import Settings
from netmuster.model.wanted import StaticRoute
from netmuster.server.networks.segments import PHYSICAL_NETWORK
from netmuster.server.networks.zones import HINTS, ZONE_ATTRIBUTES, check_hints, present_zones
from netmuster.server.store.tables import floating_ips, networks, ports, routers
from netmuster.services.routers.model import GATEWAY_OWNER, L3_AGENT, Router
from netmuster.services.routers.server.extra_routes import Routes, check_routes
from netmuster.services.routers.server.gateway import GatewayInfo, check_routes_survive, set_gateway
from netmuster.services.routers.server.wiring import interfaces_of
from netmuster.services.routers.settings import RouterSettings

GATEWAY = "external_gateway_info"
_GATEWAYS = select(ports.c.work_id, ports.c.network_id, ports.c.fixed_ips).where(ports.c.device_owner == GATEWAY_OWNER)


class Routers(Resource):
    name = "router"
    table = routers
    attributes = (
        *STANDARD,
        *ZONE_ATTRIBUTES,
        writable("name", Text, ""),
        writable("admin_state_up", bool, True),
        writable(GATEWAY, GatewayInfo | None),
        Attribute("routes", Routes, [], update=OWNER),
        Attribute("status"),
        Attribute("status_description", str | None, secret=True),
    )

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        present_zones(tx, rows)
        gateways = grouped(tx, _GATEWAYS, [row["id"] for row in rows])
        for row in rows:
            row[GATEWAY] = None
            for network_id, fixed_ips in gateways[row["id"]]:
                row[GATEWAY] = {
                    "network_id": network_id,
                    "enable_snat": row["enable_snat"],
                    "external_fixed_ips": fixed_ips,
                }

    def create(self, tx: Transaction, values: Row) -> Row:
        check_hints(tx, self.name, values)
        router = tx.insert(routers, values)
        if values.get(GATEWAY):
            set_gateway(tx, router, values[GATEWAY])
            tx.registry.scheduler.settle(tx, self.name, router["id"])
        return router

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        if GATEWAY in changes:
            set_gateway(tx, row, changes[GATEWAY])
        if "routes" in changes:
            check_routes(tx, row, changes["routes"])
        tx.update(routers, row, changes)
        check_routes_survive(tx, row["id"])
        if changes.keys() - {"name", "description"}:
            tx.registry.scheduler.settle(tx, self.name, row["id"])

    def delete(self, tx: Transaction, row: Row) -> None:
        if interfaces := interfaces_of(tx, row["id"]):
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
    due = "when it gets its first port"
    errors = ("InvalidL3Agent", "RouterHostedByL3Agent", "RouterNotHostedByL3Agent")

    def is_due(self, tx: Transaction, row: Row) -> bool:
        return bool(tx.find(ports, work_id=row["id"]))

    def may_fail_over(self, settings: Settings) -> bool:
        return settings.section("DEFAULT", RouterSettings).allow_automatic_l3agent_failover

    def needs(self, tx: Transaction, row: Row) -> Needs:
        physical = (
            tx.get(networks, port["network_id"])[PHYSICAL_NETWORK] for port in tx.find(ports, work_id=row["id"])
        )
        return Needs(frozenset(filter(None, physical)), frozenset(row[HINTS]))

    def after_placement(self, tx: Transaction, row: Row, bindings: list[Row]) -> None:
        host_id = bindings[0]["host_id"] if bindings else None
        if host_id != row["host_id"]:
            for floating in tx.find(floating_ips, router_id=row["id"]):
                tx.update(floating_ips, floating, {"status": "DOWN", "epoch": floating["epoch"] + 1})
        status = "BUILD" if self.is_due(tx, row) else "ACTIVE"
        reason = "No agent hosts it. `netmuster explain` says why." if status == "BUILD" and not host_id else None
        epoch = row["epoch"] + bool(host_id)
        tx.update(routers, row, {"host_id": host_id, "epoch": epoch, "status": status, "status_description": reason})
