"""Policies and bindings are derived from the tables, so the copies that were stored for the hosts go."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.execute("DELETE FROM notifications WHERE kind IN ('qos_policy', 'qos_binding')")
