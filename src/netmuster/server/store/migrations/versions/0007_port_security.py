"""Port security, tokens for metrics, and the time of a failover."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("join_tokens", sa.Column("purpose", sa.String(length=16), server_default="join", nullable=False))
    op.add_column(
        "networks", sa.Column("port_security_enabled", sa.Boolean(), server_default=sa.true(), nullable=False)
    )
    op.add_column("ports", sa.Column("port_security_enabled", sa.Boolean(), server_default=sa.true(), nullable=False))
    op.add_column("ports", sa.Column("allowed_address_pairs", sa.JSON(), server_default="[]", nullable=False))
    op.add_column("ports", sa.Column("failed_over_at", sa.Float(), nullable=True))
