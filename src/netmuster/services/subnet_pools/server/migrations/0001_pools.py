"""Address scopes, subnet pools, and what is taken from each."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "address_scopes",
        sa.Column("id", sa.String(36), nullable=False),
        sa.Column("project_id", sa.String(255), nullable=False, index=True),
        sa.Column("name", sa.String(255), nullable=False, index=True),
        sa.Column("ip_version", sa.Integer(), nullable=False),
        sa.Column("shared", sa.Boolean(), nullable=False, index=True),
        sa.PrimaryKeyConstraint("id", name="pk_address_scopes"),
    )
    op.create_table(
        "subnetpools",
        sa.Column("id", sa.String(36), nullable=False),
        sa.Column("project_id", sa.String(255), nullable=False, index=True),
        sa.Column("description", sa.String(255), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.String(20), nullable=False),
        sa.Column("updated_at", sa.String(20), nullable=False),
        sa.Column("revision_number", sa.Integer(), nullable=False),
        sa.Column("name", sa.String(255), nullable=False, index=True),
        sa.Column("ip_version", sa.Integer(), nullable=False),
        sa.Column("prefixes", sa.JSON(), nullable=False),
        sa.Column("min_prefixlen", sa.Integer(), nullable=False),
        sa.Column("default_prefixlen", sa.Integer(), nullable=False),
        sa.Column("max_prefixlen", sa.Integer(), nullable=False),
        sa.Column("default_quota", sa.BigInteger()),
        sa.Column("shared", sa.Boolean(), nullable=False, index=True),
        sa.Column("is_default", sa.Boolean(), nullable=False, index=True),
        sa.Column("address_scope_id", sa.String(36), index=True),
        sa.ForeignKeyConstraint(["address_scope_id"], ["address_scopes.id"], name="fk_subnetpools_address_scope_id"),
        sa.PrimaryKeyConstraint("id", name="pk_subnetpools"),
    )
    op.create_table(
        "subnetpool_allocations",
        sa.Column("id", sa.String(36), nullable=False),
        sa.Column("pool_id", sa.String(36), nullable=False),
        sa.Column("project_id", sa.String(255), nullable=False),
        sa.Column("network_id", sa.String(36), nullable=False, index=True),
        sa.Column("prefixlen", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["pool_id"], ["subnetpools.id"], name="fk_subnetpool_allocations_pool_id"),
        sa.PrimaryKeyConstraint("id", name="pk_subnetpool_allocations"),
        sa.Index("ix_subnetpool_allocations_usage", "pool_id", "project_id", "prefixlen"),
    )
    op.create_table(
        "subnetpool_gaps",
        sa.Column("id", sa.String(36), nullable=False),
        sa.Column("pool_id", sa.String(36), nullable=False),
        sa.Column("start", sa.String(39), nullable=False),
        sa.Column("stop", sa.String(39), nullable=False),
        sa.Column("room", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["pool_id"], ["subnetpools.id"], name="fk_subnetpool_gaps_pool_id"),
        sa.PrimaryKeyConstraint("id", name="pk_subnetpool_gaps"),
        sa.Index("ix_subnetpool_gaps_place", "pool_id", "start"),
        sa.Index("ix_subnetpool_gaps_room", "pool_id", "room", "start"),
    )
    op.create_table(
        "address_scope_claims",
        sa.Column("id", sa.String(36), nullable=False),
        sa.Column("scope_id", sa.String(36), nullable=False),
        sa.Column("pool_id", sa.String(36), nullable=False, index=True),
        sa.Column("start", sa.String(39), nullable=False),
        sa.Column("stop", sa.String(39), nullable=False),
        sa.ForeignKeyConstraint(["scope_id"], ["address_scopes.id"], name="fk_address_scope_claims_scope_id"),
        sa.ForeignKeyConstraint(["pool_id"], ["subnetpools.id"], name="fk_address_scope_claims_pool_id"),
        sa.PrimaryKeyConstraint("id", name="pk_address_scope_claims"),
        sa.Index("ix_address_scope_claims_place", "scope_id", "start"),
    )
