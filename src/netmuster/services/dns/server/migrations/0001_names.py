"""The names of networks, ports and floating IPs."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "network_domains",
        sa.Column("id", sa.String(36), nullable=False),
        sa.Column("dns_domain", sa.String(255), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_network_domains"),
    )
    op.create_table(
        "port_names",
        sa.Column("id", sa.String(36), nullable=False),
        sa.Column("network_id", sa.String(36), nullable=False),
        sa.Column("project_id", sa.String(255), nullable=False),
        sa.Column("dns_name", sa.String(255), nullable=False, index=True),
        sa.Column("label", sa.String(255), nullable=False),
        sa.Column("claimed_at", sa.Float(), nullable=False),
        sa.Column("is_served", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_port_names"),
    )
    op.create_index("ix_port_names_label", "port_names", ["network_id", "label"])
    op.create_table(
        "floating_names",
        sa.Column("id", sa.String(36), nullable=False),
        sa.Column("project_id", sa.String(255), nullable=False),
        sa.Column("address", sa.String(15), nullable=False),
        sa.Column("dns_name", sa.String(255), nullable=False),
        sa.Column("dns_domain", sa.String(255), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_floating_names"),
    )
