"""How long a relocation leaves connections on the old host, and how many each move has left there."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("relocations", sa.Column("grace_time", sa.Integer(), nullable=False, server_default="300"))
    op.add_column("handovers", sa.Column("is_relayed", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("handovers", sa.Column("open_connections", sa.Integer()))
