"""What each server has loaded, and set aside. And agents' configurations that the link now keeps out are emptied."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

_agents = sa.table("agents", sa.column("id"), sa.column("configurations", sa.JSON))


def upgrade() -> None:
    op.add_column("servers", sa.Column("set_aside", sa.JSON(), server_default="{}", nullable=False))
    op.add_column("servers", sa.Column("plugins", sa.JSON(), server_default="[]", nullable=False))
    stored = op.get_bind().execute(sa.select(_agents.c.id, sa.cast(_agents.c.configurations, sa.Text))).all()
    for id in (id for id, text in stored if not _is_sound(text)):
        op.get_bind().execute(_agents.update().where(_agents.c.id == id).values(configurations={}))


def _is_sound(text: str) -> bool:
    try:
        configurations = json.loads(text)
        names = configurations.get("extensions") or []
        return isinstance(names, list) and all(isinstance(it, str) for it in names) and _depth(configurations) <= 16
    except (RecursionError, ValueError):
        return False


def _depth(value: object) -> int:
    members = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(_depth, members), default=0) if isinstance(members, list) else 0
