"""The moves that a relocation has set out to make."""

import sqlalchemy as sa
from alembic import op

revision = "0021"
down_revision = "0020"


def upgrade() -> None:
    op.add_column("relocations", sa.Column("promise", sa.JSON(), nullable=False, server_default="{}"))
