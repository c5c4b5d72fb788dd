"""Pools, VIPs, members and health monitors."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "lb_health_monitors",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("project_id", sa.String(length=255), nullable=False),
        sa.Column("admin_state_up", sa.Boolean(), nullable=False),
        sa.Column("type", sa.String(length=8), nullable=False),
        sa.Column("delay", sa.Integer(), nullable=False),
        sa.Column("timeout", sa.Integer(), nullable=False),
        sa.Column("max_retries", sa.Integer(), nullable=False),
        sa.Column("http_method", sa.String(length=16), nullable=False),
        sa.Column("url_path", sa.String(length=255), nullable=False),
        sa.Column("expected_codes", sa.String(length=64), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_lb_health_monitors"),
    )
    op.create_index("ix_lb_health_monitors_project_id", "lb_health_monitors", ["project_id"])
    op.create_table(
        "lb_pools",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("project_id", sa.String(length=255), nullable=False),
        sa.Column("status", sa.String(length=16), nullable=False),
        sa.Column("status_description", sa.Text(), nullable=True),
        sa.Column("epoch", sa.Integer(), nullable=False),
        sa.Column("name", sa.String(length=255), nullable=False),
        sa.Column("description", sa.String(length=255), nullable=False),
        sa.Column("admin_state_up", sa.Boolean(), nullable=False),
        sa.Column("subnet_id", sa.String(length=36), nullable=False),
        sa.Column("protocol", sa.String(length=8), nullable=False),
        sa.Column("lb_method", sa.String(length=20), nullable=False),
        sa.Column("provider", sa.String(length=16), nullable=False),
        sa.Column("host_id", sa.String(length=36), nullable=True),
        sa.Column("traffic", sa.JSON(), nullable=False),
        sa.Column("earlier_traffic", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_lb_pools"),
    )
    op.create_index("ix_lb_pools_name", "lb_pools", ["name"])
    op.create_index("ix_lb_pools_project_id", "lb_pools", ["project_id"])
    op.create_index("ix_lb_pools_subnet_id", "lb_pools", ["subnet_id"])
    op.create_table(
        "lb_members",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("project_id", sa.String(length=255), nullable=False),
        sa.Column("status", sa.String(length=16), nullable=False),
        sa.Column("status_description", sa.Text(), nullable=True),
        sa.Column("epoch", sa.Integer(), nullable=False),
        sa.Column("admin_state_up", sa.Boolean(), nullable=False),
        sa.Column("pool_id", sa.String(length=36), nullable=False),
        sa.Column("address", sa.String(length=45), nullable=False),
        sa.Column("protocol_port", sa.Integer(), nullable=False),
        sa.Column("weight", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["pool_id"], ["lb_pools.id"], name="fk_lb_members_pool_id"),
        sa.PrimaryKeyConstraint("id", name="pk_lb_members"),
        sa.UniqueConstraint("pool_id", "address", "protocol_port", name="uq_lb_members_pool_id"),
    )
    op.create_index("ix_lb_members_pool_id", "lb_members", ["pool_id"])
    op.create_index("ix_lb_members_project_id", "lb_members", ["project_id"])
    op.create_table(
        "lb_pool_monitors",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("status", sa.String(length=16), nullable=False),
        sa.Column("status_description", sa.Text(), nullable=True),
        sa.Column("epoch", sa.Integer(), nullable=False),
        sa.Column("pool_id", sa.String(length=36), nullable=False),
        sa.Column("monitor_id", sa.String(length=36), nullable=False),
        sa.ForeignKeyConstraint(["monitor_id"], ["lb_health_monitors.id"], name="fk_lb_pool_monitors_monitor_id"),
        sa.ForeignKeyConstraint(["pool_id"], ["lb_pools.id"], name="fk_lb_pool_monitors_pool_id"),
        sa.PrimaryKeyConstraint("id", name="pk_lb_pool_monitors"),
        sa.UniqueConstraint("pool_id", "monitor_id", name="uq_lb_pool_monitors_pool_id"),
    )
    op.create_index("ix_lb_pool_monitors_monitor_id", "lb_pool_monitors", ["monitor_id"])
    op.create_index("ix_lb_pool_monitors_pool_id", "lb_pool_monitors", ["pool_id"])
    op.create_table(
        "lb_vips",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("project_id", sa.String(length=255), nullable=False),
        sa.Column("status", sa.String(length=16), nullable=False),
        sa.Column("status_description", sa.Text(), nullable=True),
        sa.Column("epoch", sa.Integer(), nullable=False),
        sa.Column("name", sa.String(length=255), nullable=False),
        sa.Column("description", sa.String(length=255), nullable=False),
        sa.Column("admin_state_up", sa.Boolean(), nullable=False),
        sa.Column("pool_id", sa.String(length=36), nullable=False),
        sa.Column("subnet_id", sa.String(length=36), nullable=False),
        sa.Column("port_id", sa.String(length=36), nullable=False),
        sa.Column("address", sa.String(length=45), nullable=False),
        sa.Column("protocol", sa.String(length=8), nullable=False),
        sa.Column("protocol_port", sa.Integer(), nullable=False),
        sa.Column("connection_limit", sa.Integer(), nullable=False),
        sa.Column("session_persistence", sa.JSON(none_as_null=True), nullable=True),
        sa.ForeignKeyConstraint(["pool_id"], ["lb_pools.id"], name="fk_lb_vips_pool_id"),
        sa.PrimaryKeyConstraint("id", name="pk_lb_vips"),
        sa.UniqueConstraint("pool_id", name="uq_lb_vips_pool_id"),
    )
    op.create_index("ix_lb_vips_name", "lb_vips", ["name"])
    op.create_index("ix_lb_vips_pool_id", "lb_vips", ["pool_id"])
    op.create_index("ix_lb_vips_project_id", "lb_vips", ["project_id"])
