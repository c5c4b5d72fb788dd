"""Each host's panel. The leader fills them in at its first ruling."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("watches", sa.Column("panel", sa.JSON(), server_default="[]", nullable=False))
