"""Problems that come and go, and the counts of dropped packets."""

import sqlalchemy as sa
from alembic import op

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.create_table(
        "problems",
        sa.Column("id", sa.String(36), nullable=False),
        sa.Column("source", sa.Text, nullable=False, index=True),
        sa.Column("budget", sa.Text, nullable=False, index=True),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("host_id", sa.String(36), index=True),
        sa.Column("resource_id", sa.String(36)),
        sa.Column("began_at", sa.Float, nullable=False),
        sa.Column("ended_at", sa.Float),
        sa.Column("is_open", sa.Boolean, nullable=False),
        sa.Column("times", sa.Integer, nullable=False),
        sa.Column("due_at", sa.Float, index=True),
        sa.PrimaryKeyConstraint("id", name="pk_problems"),
        sa.ForeignKeyConstraint(["host_id"], ["nsdb_hosts.id"], name="fk_problems_host_id", ondelete="CASCADE"),
    )
    op.create_table(
        "drop_counts",
        sa.Column("id", sa.String(36), nullable=False),
        sa.Column("cause", sa.String(32), nullable=False),
        sa.Column("direction", sa.String(8), nullable=False),
        sa.Column("resource_id", sa.String(36), nullable=False, index=True),
        sa.Column("rule_id", sa.String(36), index=True),
        sa.Column("packets", sa.BigInteger, nullable=False),
        sa.Column("bytes", sa.BigInteger, nullable=False),
        sa.Column("updated_at", sa.String(20), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_drop_counts"),
    )
    op.create_table(
        "drop_reports",
        sa.Column("id", sa.String(36), nullable=False),
        sa.Column("series", sa.String(36), nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_drop_reports"),
        sa.ForeignKeyConstraint(["id"], ["nsdb_hosts.id"], name="fk_drop_reports_id", ondelete="CASCADE"),
    )
