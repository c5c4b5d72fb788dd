"""The networks that hosts may attach to, and the ports that they have made there."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "networks_open_to_hosts",
        sa.Column("id", sa.String(36), nullable=False),
        sa.Column("name", sa.String(255), nullable=False, index=True),
        sa.PrimaryKeyConstraint("id", name="pk_networks_open_to_hosts"),
    )
    op.create_table(
        "hosts_own_ports",
        sa.Column("id", sa.String(36), nullable=False),
        sa.Column("host_id", sa.String(36), nullable=False, index=True),
        sa.PrimaryKeyConstraint("id", name="pk_hosts_own_ports"),
    )
