"""A counter's range can be changed, and its values are derived."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("traffic_counters", sa.Column("epoch", sa.Integer(), server_default="1", nullable=False))
    op.execute("DELETE FROM notifications WHERE kind = 'traffic_counter'")  # Version 1 stored them.
