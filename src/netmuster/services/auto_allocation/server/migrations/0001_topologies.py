"""The default external network, and each project's topology."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "default_external_networks",
        sa.Column("id", sa.String(36), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_default_external_networks"),
    )
    op.create_table(
        "auto_allocated_topologies",
        sa.Column("id", sa.String(36), nullable=False),
        sa.Column("project_id", sa.String(255), nullable=False),
        sa.Column("network_id", sa.String(36), index=True),
        sa.Column("router_id", sa.String(36), index=True),
        sa.PrimaryKeyConstraint("id", name="pk_auto_allocated_topologies"),
        sa.UniqueConstraint("project_id", name="uq_auto_allocated_topologies_project_id"),
    )
