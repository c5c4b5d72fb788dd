"""The server's half: the collection /traffic_counters."""

from pathlib import Path

import msgspec
from sqlalchemy import BigInteger, String, Table

from netmuster.extensions import Settings, Status
from netmuster.extensions.server import (
    OWNED,
    REQUIRED,
    Alias,
    Attribute,
    Candidate,
    NotificationDriverManager,
    Resource,
    Row,
    ServicePlugin,
    Transaction,
    fixed,
    new_metadata,
    owned_columns,
    required,
    work_topic,
    writable,
)
from netmuster.extensions.server.values import Cidr, Text, Uuid
from traffic_counters.model import NAME, Counter, Counts

counters = Table(
    NAME,
    new_metadata(),
    *owned_columns(),
    required("name", String(255)),
    required("router_id", String(36), index=True),
    required("cidr", String(49)),
    required("status", String(16), default="BUILD"),
    required("bytes_to", BigInteger, default=0),
    required("bytes_from", BigInteger, default=0),
)


class Counters(Resource):
    name = Counter.kind
    table = counters
    attributes = (
        *OWNED,
        writable("name", Text, ""),
        fixed("router_id", Uuid, REQUIRED),
        fixed("cidr", Cidr, REQUIRED),
        Attribute("status"),
        Attribute("bytes_to", int),
        Attribute("bytes_from", int),
    )

    def __init__(self, drivers: NotificationDriverManager) -> None:
        self._drivers = drivers

    def create(self, tx: Transaction, values: Row) -> Row:
        router_id = tx.load("router", values["router_id"])["id"]
        row = tx.insert(counters, values)
        self._drivers.publish(tx, Counter(row["id"], 1, router_id, row["cidr"]), to=work_topic(router_id))
        tx.registry.scheduler.settle(tx, "router", router_id)  # The rule below may now refuse its agent.
        return row

    def delete(self, tx: Transaction, row: Row) -> None:
        self._drivers.withdraw(tx, Counter, row["id"])
        tx.delete(counters, row)

    def take_status(self, tx: Transaction, host_id: str, status: Status) -> None:
        row = tx.first(counters, id=status.id)
        if row and tx.find(tx.table("router"), id=row["router_id"], host_id=host_id):
            counts = msgspec.to_builtins(msgspec.convert(status.data, Counts)) if status.data else {}
            tx.note(counters, row["id"], status=status.state, **counts)

    def on_router_change(self, tx: Transaction, before: Row | None, after: Row | None) -> None:
        if before and after is None:
            for row in tx.find(counters, router_id=before["id"]):
                self.delete(tx, row)


def must_be_able_to_count(tx: Transaction, resource: str, row: Row, agent: Candidate) -> str | None:
    is_counted = resource == "router" and tx.find(counters, router_id=row["id"])
    return "it cannot count traffic" if is_counted and NAME not in agent.extensions else None


def plugin(settings: Settings) -> ServicePlugin:
    collection = Counters(NotificationDriverManager(settings, NAME))
    return ServicePlugin(
        NAME,
        aliases=[Alias("traffic-counters", "Traffic counters", "Counts what routers forward.")],
        collections=[collection],
        watchers=[("routers", collection.on_router_change)],
        rules=[must_be_able_to_count],
        migrations=Path(__file__).with_name("migrations"),
    )
