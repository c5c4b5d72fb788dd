"""Who asked for an event, and what it changed."""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"

_TEXTS = {"resource_type": 64, "user_id": 255, "user_project_id": 255, "owner_id": 255, "address": 64, "request_id": 40}


def upgrade() -> None:
    for name, length in _TEXTS.items():
        op.add_column("events", sa.Column(name, sa.String(length)))
    op.add_column("events", sa.Column("request", sa.Text()))
    op.add_column("events", sa.Column("by_admin", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("events", sa.Column("account", sa.String(255), nullable=False, server_default=""))
    op.add_column("events", sa.Column("weight", sa.Integer(), nullable=False, server_default="1"))
    for name in ("host", "from_host", "resource_id"):
        op.drop_index(f"ix_events_{name}", "events")
    for name in ("host", "from_host", "actor", "user_id", "request_id"):
        _index("events", name, "id")
    for name in ("kind", "created_at"):
        op.create_index(f"ix_events_{name}", "events", [name, "id"])
    op.create_index("ix_events_account", "events", ["account", "id", "weight"])

    op.create_table(
        "event_changes",
        sa.Column("event_id", sa.String(36), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("action", sa.String(8)),
        sa.Column("resource_type", sa.String(64)),
        sa.Column("resource_id", sa.String(255)),
        sa.Column("name", sa.String(255)),
        sa.Column("project_id", sa.String(255)),
        sa.Column("for_members", sa.Boolean(), nullable=False),
        sa.Column("details", sa.Text()),
        sa.ForeignKeyConstraint(["event_id"], ["events.id"], name="fk_event_changes_event_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("event_id", "position", name="pk_event_changes"),
        sqlite_with_rowid=False,
    )
    op.execute(
        "INSERT INTO event_changes (event_id, position, resource_id, for_members) "
        "SELECT id, 0, resource_id, false FROM events WHERE resource_id IS NOT NULL"
    )
    for name in ("resource_type", "resource_id", "name", "project_id"):
        _index("event_changes", name, "event_id")


def _index(table: str, name: str, id: str) -> None:
    is_set = sa.column(name).is_not(None)
    op.create_index(f"ix_{table}_{name}", table, [name, id], sqlite_where=is_set, postgresql_where=is_set)
