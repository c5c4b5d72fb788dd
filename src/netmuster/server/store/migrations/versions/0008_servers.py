"""Several servers."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "servers",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("run_id", sa.String(length=36), nullable=False),
        sa.Column("urls", sa.JSON(), nullable=False),
        sa.Column("seen_at", sa.Float(), nullable=False),
        sa.Column("tailed", sa.BigInteger(), nullable=False),
        sa.Column("behind", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_servers"),
    )
    op.add_column("fleet_state", sa.Column("leader", sa.Text(), nullable=True))
    op.add_column("fleet_state", sa.Column("leader_epoch", sa.BigInteger(), server_default="0", nullable=False))
    op.add_column("fleet_state", sa.Column("sole_machine", sa.Text(), server_default="", nullable=False))
    op.add_column("nsdb_hosts", sa.Column("server_id", sa.String(length=36), server_default="", nullable=False))
