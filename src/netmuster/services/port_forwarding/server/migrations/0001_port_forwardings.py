"""Port forwardings."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "port_forwardings",
        sa.Column("id", sa.String(36), nullable=False),
        sa.Column("floatingip_id", sa.String(36), nullable=False, index=True),
        sa.Column("description", sa.String(1024), nullable=False),
        sa.Column("protocol", sa.String(8), nullable=False),
        sa.Column("external_port", sa.Integer()),
        sa.Column("external_first", sa.Integer(), nullable=False),
        sa.Column("external_last", sa.Integer(), nullable=False),
        sa.Column("internal_port_id", sa.String(36), nullable=False, index=True),
        sa.Column("internal_ip_address", sa.String(15), nullable=False),
        sa.Column("internal_first", sa.Integer(), nullable=False),
        sa.Column("internal_last", sa.Integer(), nullable=False),
        sa.Column("entries", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_port_forwardings"),
    )
