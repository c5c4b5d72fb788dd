"""Counts of each agent's seats. A server fills them in as it starts."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "tallies",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("load", sa.Integer(), nullable=False),
        sa.Column("backing", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_tallies"),
    )
