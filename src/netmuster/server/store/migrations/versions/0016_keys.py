"""The rotation of keys."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.add_column("nsdb_hosts", sa.Column("key_state", sa.String(16), nullable=False, server_default="valid"))
    op.add_column("nsdb_hosts", sa.Column("key_since", sa.String(20)))
    op.add_column("join_tokens", sa.Column("ca_fingerprint", sa.String(64)))
    op.add_column("join_tokens", sa.Column("host_id", sa.String(36)))
