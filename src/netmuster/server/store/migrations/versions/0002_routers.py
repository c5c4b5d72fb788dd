"""Routers, floating IPs and zone hints."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "routers",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("project_id", sa.String(length=255), nullable=False),
        sa.Column("description", sa.String(length=255), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.String(length=20), nullable=False),
        sa.Column("updated_at", sa.String(length=20), nullable=False),
        sa.Column("revision_number", sa.Integer(), nullable=False),
        sa.Column("name", sa.String(length=255), nullable=False),
        sa.Column("admin_state_up", sa.Boolean(), nullable=False),
        sa.Column("status", sa.String(length=16), nullable=False),
        sa.Column("status_description", sa.Text(), nullable=True),
        sa.Column("enable_snat", sa.Boolean(), nullable=False),
        sa.Column("routes", sa.JSON(), nullable=False),
        sa.Column("availability_zone_hints", sa.JSON(), nullable=False),
        sa.Column("host_id", sa.String(length=36), nullable=True),
        sa.Column("epoch", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_routers"),
        info={"task": "router"},
    )
    op.create_index("ix_routers_name", "routers", ["name"])
    op.create_index("ix_routers_project_id", "routers", ["project_id"])
    op.create_table(
        "floating_ips",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("project_id", sa.String(length=255), nullable=False),
        sa.Column("description", sa.String(length=255), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.String(length=20), nullable=False),
        sa.Column("updated_at", sa.String(length=20), nullable=False),
        sa.Column("revision_number", sa.Integer(), nullable=False),
        sa.Column("floating_network_id", sa.String(length=36), nullable=False),
        sa.Column("floating_port_id", sa.String(length=36), nullable=False),
        sa.Column("subnet_id", sa.String(length=36), nullable=False),
        sa.Column("floating_ip_address", sa.String(length=15), nullable=False),
        sa.Column("port_id", sa.String(length=36), nullable=True),
        sa.Column("fixed_ip_address", sa.String(length=15), nullable=True),
        sa.Column("router_id", sa.String(length=36), nullable=True),
        sa.Column("status", sa.String(length=16), nullable=False),
        sa.Column("epoch", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["floating_network_id"], ["networks.id"], name="fk_floating_ips_floating_network_id"),
        sa.ForeignKeyConstraint(["floating_port_id"], ["ports.id"], name="fk_floating_ips_floating_port_id"),
        sa.ForeignKeyConstraint(["port_id"], ["ports.id"], name="fk_floating_ips_port_id"),
        sa.ForeignKeyConstraint(["router_id"], ["routers.id"], name="fk_floating_ips_router_id"),
        sa.PrimaryKeyConstraint("id", name="pk_floating_ips"),
        info={"task": "floatingip"},
    )
    op.create_index("ix_floating_ips_floating_ip_address", "floating_ips", ["floating_ip_address"])
    op.create_index("ix_floating_ips_floating_network_id", "floating_ips", ["floating_network_id"])
    op.create_index("ix_floating_ips_floating_port_id", "floating_ips", ["floating_port_id"])
    op.create_index("ix_floating_ips_port_id", "floating_ips", ["port_id"])
    op.create_index("ix_floating_ips_project_id", "floating_ips", ["project_id"])
    op.create_index("ix_floating_ips_router_id", "floating_ips", ["router_id"])
    op.add_column("networks", sa.Column("availability_zone_hints", sa.JSON(), server_default="[]", nullable=False))
