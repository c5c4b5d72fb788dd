"""A router may do without a standby."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.add_column("routers", sa.Column("wants_standby", sa.Boolean(), server_default=sa.true(), nullable=False))
