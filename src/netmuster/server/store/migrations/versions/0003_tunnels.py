"""The tunnel protocols that each host uses."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "nsdb_host_tunnels",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("ready", sa.String(length=16), nullable=True),
        sa.Column("in_use", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_nsdb_host_tunnels"),
    )
