"""Traffic counters."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "traffic_counters",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("project_id", sa.String(length=255), nullable=False),
        sa.Column("name", sa.String(length=255), nullable=False),
        sa.Column("router_id", sa.String(length=36), nullable=False),
        sa.Column("cidr", sa.String(length=49), nullable=False),
        sa.Column("status", sa.String(length=16), nullable=False),
        sa.Column("bytes_to", sa.BigInteger(), nullable=False),
        sa.Column("bytes_from", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_traffic_counters"),
    )
    op.create_index("ix_traffic_counters_project_id", "traffic_counters", ["project_id"])
    op.create_index("ix_traffic_counters_router_id", "traffic_counters", ["router_id"])
