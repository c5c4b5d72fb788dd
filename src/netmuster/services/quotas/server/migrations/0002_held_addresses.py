"""Whose quota a held-back address counts towards."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "held_addresses",
        sa.Column("id", sa.String(36), nullable=False),
        sa.Column("remnant_id", sa.String(36), nullable=False, index=True),
        sa.Column("host_id", sa.String(36), nullable=False),
        sa.Column("network_id", sa.String(36), nullable=False),
        sa.Column("address", sa.String(15), nullable=False),
        sa.Column("project_id", sa.String(255), nullable=False, index=True),
        sa.Column("quota", sa.String(32), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_held_addresses"),
    )
