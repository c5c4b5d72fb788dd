"""Health monitors, and the pools that they watch."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field
from sqlalchemy import select

from netmuster.extensions.server import (
    OWNED,
    REQUIRED,
    Attribute,
    BadRequest,
    Call,
    Conflict,
    Include,
    InvalidInput,
    Item,
    NotFound,
    Resource,
    Row,
    Transaction,
    fixed,
    grouped,
    work_topic,
    writable,
)
from netmuster.extensions.server.values import NOT_BOOLEAN, Body, Text, Uuid
from netmuster.services.lbaas.model import (
    Association,
    Http11,
    Monitor,
    checked_codes,
    checked_domain,
    checked_http_version,
)
from netmuster.services.lbaas.server.parts import Part, await_host
from netmuster.services.lbaas.server.tables import associations, monitors

_HTTP_KEYS = ("http_method", "url_path", "expected_codes")
_VERSION_KEYS = ("http_version", "domain_name")
_POOLS = select(*associations.c["monitor_id", "pool_id", "status", "status_description"]).order_by("pool_id")


Seconds = Annotated[int, Field(ge=0, le=86400), NOT_BOOLEAN]
Codes = Annotated[str, Field(max_length=64), AfterValidator(checked_codes), BeforeValidator(str)]


class Monitors(Resource):
    name = "health_monitor"
    table = monitors
    path = "/lb/health_monitors"
    attributes = (
        *OWNED,
        writable("admin_state_up", bool, True),
        fixed("type", Literal["PING", "TCP", "HTTP", "HTTPS"], REQUIRED),
        writable("delay", Seconds, REQUIRED),
        writable("timeout", Seconds, REQUIRED),
        writable("max_retries", Annotated[int, Field(ge=1, le=10), NOT_BOOLEAN], REQUIRED),
        writable("http_method", Annotated[str, Field(pattern=r"^[A-Za-z]{1,16}$")], "GET", recorded=True),
        writable("url_path", Annotated[Text, Field(pattern="^/")], "/"),
        writable("expected_codes", Codes, "200", recorded=True),
        writable("http_version", Annotated[float, AfterValidator(checked_http_version)], 1.0),
        writable("domain_name", Annotated[Text, AfterValidator(checked_domain)] | None, None, recorded=True),
        Attribute("pools", list[dict[str, Any]]),
    )

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        watched = grouped(tx, _POOLS, [row["id"] for row in rows])
        for row in rows:
            row["pools"] = [
                {"pool_id": pool_id, "status": status, "status_description": reason}
                for pool_id, status, reason in watched[row["id"]]
            ]
            for key in () if row["type"].startswith("HTTP") else (*_HTTP_KEYS, *_VERSION_KEYS):
                del row[key]

    def create(self, tx: Transaction, values: Row) -> Row:
        _check(values)
        return tx.insert(monitors, values)

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        _check(tx.update(monitors, row, changes))
        for association in tx.find(associations, monitor_id=row["id"]):
            await_host(tx, associations, association["id"])
            tx.registry.scheduler.settle(tx, "pool", association["pool_id"])

    def delete(self, tx: Transaction, row: Row) -> None:
        if association := tx.first(associations, monitor_id=row["id"]):
            raise Conflict(
                "HealthMonitorInUse", f"Health monitor {row['id']} still watches pool {association['pool_id']}."
            )
        tx.delete(monitors, row)

    def publish(self, row: Row) -> Iterator[Item]:
        keys = "id", "type", "delay", "timeout", "max_retries", *_HTTP_KEYS, "admin_state_up"
        yield Item(_topic(row["id"]), Monitor(*(row[key] for key in keys)))
        if row["http_version"] == 1.1:
            yield Item(_topic(row["id"]), Http11(row["id"], row["domain_name"]))


class Associations(Part):
    """Reached through the routes below, and not as a collection."""

    name = "pool_monitor"
    table = associations
    attributes = ()
    operations = frozenset()

    def publish(self, row: Row) -> Iterator[Item | Include]:
        yield Item(work_topic(row["pool_id"]), Association(row["id"], row["pool_id"], row["monitor_id"], row["epoch"]))
        yield Include(work_topic(row["pool_id"]), _topic(row["monitor_id"]))


class _Named(Body):
    id: Uuid
    tenant_id: Text | None = None


class AssociationRequest(Body):
    health_monitor: _Named


def add_to_pool(call: Call) -> Row:
    pool = call.load_to_change("pool")
    associate(call.tx, pool, call.body.health_monitor.id)
    call.tx.registry.scheduler.settle(call.tx, "pool", pool["id"])
    return {"health_monitor": sorted(each["monitor_id"] for each in call.tx.find(associations, pool_id=pool["id"]))}


def remove_from_pool(call: Call) -> None:
    pool, monitor_id = call.load_to_change("pool"), call.path["monitor_id"]
    association = call.tx.first(associations, pool_id=pool["id"], monitor_id=monitor_id)
    if association is None:
        raise NotFound("PoolMonitorAssociationNotFound", f"Monitor {monitor_id} does not watch pool {pool['id']}.")
    call.tx.delete(associations, association)


def associate(tx: Transaction, pool: Row, monitor_id: str) -> None:
    pair = {"pool_id": pool["id"], "monitor_id": tx.load("health_monitor", monitor_id)["id"]}
    if tx.find(associations, **pair):
        raise Conflict("PoolMonitorAssociationExists", f"Monitor {monitor_id} already watches pool {pool['id']}.")
    tx.insert(associations, pair)


def _check(monitor: Row) -> None:
    if monitor["timeout"] > monitor["delay"]:
        raise BadRequest("DelayOrTimeoutInvalid", "A monitor's timeout cannot be longer than its delay.")
    if monitor["http_version"] == 1.1 and not monitor["type"].startswith("HTTP"):
        raise InvalidInput(f"A monitor of type {monitor['type']} takes no http_version.")
    if monitor["domain_name"] and monitor["http_version"] != 1.1:
        raise InvalidInput("domain_name needs http_version 1.1.")


def _topic(monitor_id: str) -> str:
    return f"health_monitor/{monitor_id}"
