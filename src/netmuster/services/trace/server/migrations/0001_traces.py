"""Live traces, and the index of allowed address pairs."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "live_traces",
        sa.Column("id", sa.String(36), nullable=False),
        sa.Column("project_id", sa.String(255), nullable=False, index=True),
        sa.Column("user_id", sa.String(255), nullable=False),
        sa.Column("began_at", sa.Float, nullable=False),
        sa.Column("epoch", sa.Integer, nullable=False),
        sa.Column("due_at", sa.Float),
        sa.Column("plan", sa.JSON, nullable=False),
        sa.Column("reports", sa.JSON, nullable=False),
        sa.Column("answer", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_live_traces"),
    )
    op.create_table(
        "trace_address_pairs",
        sa.Column("prefix", sa.String(49), nullable=False),
        sa.Column("port_id", sa.String(36), nullable=False, index=True),
        sa.PrimaryKeyConstraint("prefix", "port_id", name="pk_trace_address_pairs"),
    )
