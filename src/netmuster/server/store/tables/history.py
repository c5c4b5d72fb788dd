"""What has happened: events, problems and dropped packets."""

from sqlalchemy import BigInteger, Boolean, Column, Float, ForeignKey, Index, Integer, String, Table, Text, false

from netmuster.extensions.server.tables import id_column, required
from netmuster.server.store.tables.base import metadata

events = Table(
    "events",
    metadata,
    id_column(),
    required("created_at", String(20)),
    required("kind", String(32)),
    required("message", Text),
    Column("host", String(255)),
    Column("from_host", String(255)),
    Column("resource_type", String(64)),
    Column("resource_id", String(36)),
    Column("owner_id", String(255)),  # That resource's project.
    Column("actor", String(255)),
    Column("user_id", String(255)),
    Column("user_project_id", String(255)),
    required("by_admin", Boolean, server_default=false()),
    Column("address", String(64)),
    Column("request_id", String(40)),
    Column("request", Text),
    required("account", String(255), server_default=""),  # The project whose room it takes up. Empty for the fleet.
    required("weight", Integer, server_default="1"),  # How much of that room.
    Index("ix_events_account", "account", "id", "weight"),
)
event_changes = Table(
    "event_changes",  # One row for each thing that an event is about.
    metadata,
    Column("event_id", String(36), ForeignKey("events.id", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("action", String(8)),  # None if it is only there to find the event by.
    Column("resource_type", String(64)),
    Column("resource_id", String(255)),
    Column("name", String(255)),
    Column("project_id", String(255)),
    required("for_members", Boolean),  # That project sees it.
    Column("details", Text),  # The old and new values, as JSON.
    sqlite_with_rowid=False,
)


def _index_where_set(id: Column[str], *names: str) -> None:
    """A write then touches no index of a column that it leaves null."""
    for column in (id.table.c[name] for name in names):
        is_set = column.is_not(None) if column.nullable else None  # Or SQLite would not use it.
        Index(f"ix_{id.table.name}_{column.name}", column, id, sqlite_where=is_set, postgresql_where=is_set)


_index_where_set(events.c.id, "host", "from_host", "kind", "actor", "user_id", "request_id", "created_at")
_index_where_set(event_changes.c.event_id, "resource_type", "resource_id", "name", "project_id")


problems = Table(
    "problems",  # What is wrong, or was in the last hour, and what the events have said of it.
    metadata,
    id_column(),
    required("source", Text, index=True),
    required("budget", Text, index=True),
    required("kind", String(32)),
    required("subject", Text),
    required("text", Text),
    Column("host_id", String(36), ForeignKey("nsdb_hosts.id", ondelete="CASCADE"), index=True),
    Column("resource_id", String(36)),
    required("began_at", Float),
    Column("ended_at", Float),
    required("is_open", Boolean),  # The last event of it said that it had come.
    required("times", Integer),  # That it has come, since its first event.
    Column("due_at", Float, index=True),
)

drop_counts = Table(
    "drop_counts",  # Of all hosts together, for as long as the thing lasts.
    metadata,
    id_column(),
    required("cause", String(32)),
    required("direction", String(8)),
    required("resource_id", String(36), index=True),
    Column("rule_id", String(36), index=True),
    required("packets", BigInteger),
    required("bytes", BigInteger),
    required("updated_at", String(20)),
)
drop_reports = Table(
    "drop_reports",  # Each host's last, so that one which is sent again is not added twice.
    metadata,
    Column("id", String(36), ForeignKey("nsdb_hosts.id", ondelete="CASCADE"), primary_key=True),
    required("series", String(36)),
    required("number", BigInteger),
)
