"""The server's half: the collection /traffic_counters."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
from sqlalchemy import BigInteger, Integer, String, Table

from netmuster.extensions import Settings, Status
from netmuster.extensions.server import (
    OWNED,
    REQUIRED,
    Alias,
    Attribute,
    Candidate,
    Item,
    NotificationDriverManager,
    Publisher,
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
    required("epoch", Integer, default=1, server_default="1"),
)


class Counters(Resource):
    name = Counter.kind
    table = counters
    attributes = (
        *OWNED,
        writable("name", Text, ""),
        fixed("router_id", Uuid, REQUIRED),
        writable("cidr", Cidr, REQUIRED),
        Attribute("status"),
        Attribute("bytes_to", int),
        Attribute("bytes_from", int),
    )

    def create(self, tx: Transaction, values: Row) -> Row:
        router = tx.load("router", values["router_id"])
        row = tx.insert(counters, values)
        tx.registry.scheduler.settle(tx, "router", router["id"])  # The rule below may now refuse its agent.
        return row

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        if changes.get("cidr", row["cidr"]) != row["cidr"]:  # With a new epoch, reports on the old range are ignored.
            changes = changes | {"epoch": row["epoch"] + 1, "status": "BUILD", "bytes_to": 0, "bytes_from": 0}
        tx.update(counters, row, changes)

    def take_status(self, tx: Transaction, host_id: str, status: Status) -> None:
        row = tx.first(counters, id=status.id, epoch=status.epoch)
        if row and tx.find(tx.table("router"), id=row["router_id"], host_id=host_id):
            counts = msgspec.to_builtins(msgspec.convert(status.data, Counts)) if status.data else {}
            tx.note(counters, row["id"], status=status.state, **counts)


def publish(tx: Transaction, row: Row) -> Iterator[Item]:
    yield Item(work_topic(row["router_id"]), Counter(row["id"], row["epoch"], row["router_id"], row["cidr"]))


def on_router_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before and after is None:
        for row in tx.find(counters, router_id=before["id"]):
            tx.delete(counters, row)


def must_be_able_to_count(tx: Transaction, resource: str, row: Row, agent: Candidate) -> str | None:
    is_counted = resource == "router" and tx.find(counters, router_id=row["id"])
    return "it cannot count traffic" if is_counted and NAME not in agent.extensions else None


def plugin(settings: Settings) -> ServicePlugin:
    return ServicePlugin(
        NAME,
        aliases=[Alias("traffic-counters", "Traffic counters", "Counts what routers forward.")],
        collections=[Counters()],
        publishers=[Publisher("counter", counters, publish, drivers=NotificationDriverManager(settings, NAME))],
        watchers=[("routers", on_router_change)],
        rules=[must_be_able_to_count],
        migrations=Path(__file__).with_name("migrations"),
    )
