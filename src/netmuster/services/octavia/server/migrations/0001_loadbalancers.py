"""Load balancers and their parts."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "octavia_loadbalancers",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("project_id", sa.String(length=255), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.String(length=20), nullable=False),
        sa.Column("updated_at", sa.String(length=20), nullable=False),
        sa.Column("revision_number", sa.Integer(), nullable=False),
        sa.Column("admin_state_up", sa.Boolean(), nullable=False),
        sa.Column("provisioning_status", sa.String(length=16), nullable=False),
        sa.Column("operating_status", sa.String(length=16), nullable=False),
        sa.Column("name", sa.String(length=255), nullable=False),
        sa.Column("description", sa.String(length=255), nullable=False),
        sa.Column("provider", sa.String(length=16), nullable=False),
        sa.Column("vip_port_id", sa.String(length=36), nullable=False),
        sa.Column("vip_network_id", sa.String(length=36), nullable=False),
        sa.Column("vip_subnet_id", sa.String(length=36), nullable=False),
        sa.Column("vip_address", sa.String(length=45), nullable=False),
        sa.Column("additional_vips", sa.JSON(), nullable=False),
        sa.Column("has_borrowed_port", sa.Boolean(), nullable=False),
        sa.Column("left_group_id", sa.String(length=36), nullable=True),
        sa.Column("digest", sa.String(length=64), nullable=False),
        sa.Column("epoch", sa.Integer(), nullable=False),
        sa.Column("applied_epoch", sa.Integer(), nullable=False),
        sa.Column("host_id", sa.String(length=36), nullable=True),
        sa.Column("status", sa.String(length=16), nullable=False),
        sa.Column("status_description", sa.Text(), nullable=True),
        sa.Column("findings", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_octavia_loadbalancers"),
    )
    op.create_index("ix_octavia_loadbalancers_name", "octavia_loadbalancers", ["name"])
    op.create_index("ix_octavia_loadbalancers_project_id", "octavia_loadbalancers", ["project_id"])
    op.create_index("ix_octavia_loadbalancers_vip_port_id", "octavia_loadbalancers", ["vip_port_id"])
    op.create_table(
        "octavia_pools",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("project_id", sa.String(length=255), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.String(length=20), nullable=False),
        sa.Column("updated_at", sa.String(length=20), nullable=False),
        sa.Column("revision_number", sa.Integer(), nullable=False),
        sa.Column("admin_state_up", sa.Boolean(), nullable=False),
        sa.Column("provisioning_status", sa.String(length=16), nullable=False),
        sa.Column("operating_status", sa.String(length=16), nullable=False),
        sa.Column("loadbalancer_id", sa.String(length=36), nullable=False),
        sa.Column("name", sa.String(length=255), nullable=False),
        sa.Column("description", sa.String(length=255), nullable=False),
        sa.Column("protocol", sa.String(length=8), nullable=False),
        sa.Column("lb_algorithm", sa.String(length=20), nullable=False),
        sa.Column("session_persistence", sa.JSON(none_as_null=True), nullable=True),
        sa.ForeignKeyConstraint(
            ["loadbalancer_id"], ["octavia_loadbalancers.id"], name="fk_octavia_pools_loadbalancer_id"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_octavia_pools"),
    )
    op.create_index("ix_octavia_pools_loadbalancer_id", "octavia_pools", ["loadbalancer_id"])
    op.create_index("ix_octavia_pools_name", "octavia_pools", ["name"])
    op.create_index("ix_octavia_pools_project_id", "octavia_pools", ["project_id"])
    op.create_table(
        "octavia_listeners",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("project_id", sa.String(length=255), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.String(length=20), nullable=False),
        sa.Column("updated_at", sa.String(length=20), nullable=False),
        sa.Column("revision_number", sa.Integer(), nullable=False),
        sa.Column("admin_state_up", sa.Boolean(), nullable=False),
        sa.Column("provisioning_status", sa.String(length=16), nullable=False),
        sa.Column("operating_status", sa.String(length=16), nullable=False),
        sa.Column("loadbalancer_id", sa.String(length=36), nullable=False),
        sa.Column("name", sa.String(length=255), nullable=False),
        sa.Column("description", sa.String(length=255), nullable=False),
        sa.Column("protocol", sa.String(length=8), nullable=False),
        sa.Column("protocol_port", sa.Integer(), nullable=False),
        sa.Column("default_pool_id", sa.String(length=36), nullable=True),
        sa.Column("connection_limit", sa.Integer(), nullable=False),
        sa.Column("timeout_client_data", sa.Integer(), nullable=False),
        sa.Column("timeout_member_connect", sa.Integer(), nullable=False),
        sa.Column("timeout_member_data", sa.Integer(), nullable=False),
        sa.Column("timeout_tcp_inspect", sa.Integer(), nullable=False),
        sa.Column("insert_headers", sa.JSON(), nullable=False),
        sa.Column("allowed_cidrs", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("traffic", sa.JSON(), nullable=False),
        sa.Column("earlier_traffic", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["default_pool_id"], ["octavia_pools.id"], name="fk_octavia_listeners_default_pool_id"),
        sa.ForeignKeyConstraint(
            ["loadbalancer_id"], ["octavia_loadbalancers.id"], name="fk_octavia_listeners_loadbalancer_id"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_octavia_listeners"),
        sa.UniqueConstraint("loadbalancer_id", "protocol_port", name="uq_octavia_listeners_loadbalancer_id"),
    )
    op.create_index("ix_octavia_listeners_default_pool_id", "octavia_listeners", ["default_pool_id"])
    op.create_index("ix_octavia_listeners_loadbalancer_id", "octavia_listeners", ["loadbalancer_id"])
    op.create_index("ix_octavia_listeners_name", "octavia_listeners", ["name"])
    op.create_index("ix_octavia_listeners_project_id", "octavia_listeners", ["project_id"])
    op.create_table(
        "octavia_members",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("project_id", sa.String(length=255), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.String(length=20), nullable=False),
        sa.Column("updated_at", sa.String(length=20), nullable=False),
        sa.Column("revision_number", sa.Integer(), nullable=False),
        sa.Column("admin_state_up", sa.Boolean(), nullable=False),
        sa.Column("provisioning_status", sa.String(length=16), nullable=False),
        sa.Column("operating_status", sa.String(length=16), nullable=False),
        sa.Column("loadbalancer_id", sa.String(length=36), nullable=False),
        sa.Column("name", sa.String(length=255), nullable=False),
        sa.Column("pool_id", sa.String(length=36), nullable=False),
        sa.Column("address", sa.String(length=45), nullable=False),
        sa.Column("protocol_port", sa.Integer(), nullable=False),
        sa.Column("subnet_id", sa.String(length=36), nullable=True),
        sa.Column("weight", sa.Integer(), nullable=False),
        sa.Column("backup", sa.Boolean(), nullable=False),
        sa.Column("monitor_address", sa.String(length=45), nullable=True),
        sa.Column("monitor_port", sa.Integer(), nullable=True),
        sa.Column("status_description", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["loadbalancer_id"], ["octavia_loadbalancers.id"], name="fk_octavia_members_loadbalancer_id"
        ),
        sa.ForeignKeyConstraint(["pool_id"], ["octavia_pools.id"], name="fk_octavia_members_pool_id"),
        sa.PrimaryKeyConstraint("id", name="pk_octavia_members"),
    )
    op.create_index("ix_octavia_members_loadbalancer_id", "octavia_members", ["loadbalancer_id"])
    op.create_index("ix_octavia_members_pool_id", "octavia_members", ["pool_id"])
    op.create_index("ix_octavia_members_project_id", "octavia_members", ["project_id"])
    op.create_index("ix_octavia_members_subnet_id", "octavia_members", ["subnet_id"])
    op.create_table(
        "octavia_monitors",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("project_id", sa.String(length=255), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.String(length=20), nullable=False),
        sa.Column("updated_at", sa.String(length=20), nullable=False),
        sa.Column("revision_number", sa.Integer(), nullable=False),
        sa.Column("admin_state_up", sa.Boolean(), nullable=False),
        sa.Column("provisioning_status", sa.String(length=16), nullable=False),
        sa.Column("operating_status", sa.String(length=16), nullable=False),
        sa.Column("loadbalancer_id", sa.String(length=36), nullable=False),
        sa.Column("name", sa.String(length=255), nullable=False),
        sa.Column("pool_id", sa.String(length=36), nullable=False),
        sa.Column("type", sa.String(length=16), nullable=False),
        sa.Column("delay", sa.Integer(), nullable=False),
        sa.Column("timeout", sa.Integer(), nullable=False),
        sa.Column("max_retries", sa.Integer(), nullable=False),
        sa.Column("max_retries_down", sa.Integer(), nullable=False),
        sa.Column("http_method", sa.String(length=16), nullable=True),
        sa.Column("url_path", sa.String(length=255), nullable=True),
        sa.Column("expected_codes", sa.String(length=64), nullable=True),
        sa.Column("http_version", sa.Double(), nullable=True),
        sa.Column("domain_name", sa.String(length=255), nullable=True),
        sa.ForeignKeyConstraint(
            ["loadbalancer_id"], ["octavia_loadbalancers.id"], name="fk_octavia_monitors_loadbalancer_id"
        ),
        sa.ForeignKeyConstraint(["pool_id"], ["octavia_pools.id"], name="fk_octavia_monitors_pool_id"),
        sa.PrimaryKeyConstraint("id", name="pk_octavia_monitors"),
        sa.UniqueConstraint("pool_id", name="uq_octavia_monitors_pool_id"),
    )
    op.create_index("ix_octavia_monitors_loadbalancer_id", "octavia_monitors", ["loadbalancer_id"])
    op.create_index("ix_octavia_monitors_name", "octavia_monitors", ["name"])
    op.create_index("ix_octavia_monitors_pool_id", "octavia_monitors", ["pool_id"])
    op.create_index("ix_octavia_monitors_project_id", "octavia_monitors", ["project_id"])
    op.create_table(
        "octavia_l7policies",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("project_id", sa.String(length=255), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.String(length=20), nullable=False),
        sa.Column("updated_at", sa.String(length=20), nullable=False),
        sa.Column("revision_number", sa.Integer(), nullable=False),
        sa.Column("admin_state_up", sa.Boolean(), nullable=False),
        sa.Column("provisioning_status", sa.String(length=16), nullable=False),
        sa.Column("operating_status", sa.String(length=16), nullable=False),
        sa.Column("loadbalancer_id", sa.String(length=36), nullable=False),
        sa.Column("name", sa.String(length=255), nullable=False),
        sa.Column("description", sa.String(length=255), nullable=False),
        sa.Column("listener_id", sa.String(length=36), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("action", sa.String(length=20), nullable=False),
        sa.Column("redirect_pool_id", sa.String(length=36), nullable=True),
        sa.Column("redirect_url", sa.String(length=255), nullable=True),
        sa.Column("redirect_prefix", sa.String(length=255), nullable=True),
        sa.Column("redirect_http_code", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(["listener_id"], ["octavia_listeners.id"], name="fk_octavia_l7policies_listener_id"),
        sa.ForeignKeyConstraint(
            ["loadbalancer_id"], ["octavia_loadbalancers.id"], name="fk_octavia_l7policies_loadbalancer_id"
        ),
        sa.ForeignKeyConstraint(
            ["redirect_pool_id"], ["octavia_pools.id"], name="fk_octavia_l7policies_redirect_pool_id"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_octavia_l7policies"),
    )
    op.create_index("ix_octavia_l7policies_listener_id", "octavia_l7policies", ["listener_id"])
    op.create_index("ix_octavia_l7policies_loadbalancer_id", "octavia_l7policies", ["loadbalancer_id"])
    op.create_index("ix_octavia_l7policies_name", "octavia_l7policies", ["name"])
    op.create_index("ix_octavia_l7policies_project_id", "octavia_l7policies", ["project_id"])
    op.create_index("ix_octavia_l7policies_redirect_pool_id", "octavia_l7policies", ["redirect_pool_id"])
    op.create_table(
        "octavia_l7rules",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("project_id", sa.String(length=255), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.String(length=20), nullable=False),
        sa.Column("updated_at", sa.String(length=20), nullable=False),
        sa.Column("revision_number", sa.Integer(), nullable=False),
        sa.Column("admin_state_up", sa.Boolean(), nullable=False),
        sa.Column("provisioning_status", sa.String(length=16), nullable=False),
        sa.Column("operating_status", sa.String(length=16), nullable=False),
        sa.Column("loadbalancer_id", sa.String(length=36), nullable=False),
        sa.Column("l7policy_id", sa.String(length=36), nullable=False),
        sa.Column("type", sa.String(length=16), nullable=False),
        sa.Column("compare_type", sa.String(length=16), nullable=False),
        sa.Column("key", sa.String(length=255), nullable=True),
        sa.Column("value", sa.String(length=255), nullable=False),
        sa.Column("invert", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["l7policy_id"], ["octavia_l7policies.id"], name="fk_octavia_l7rules_l7policy_id"),
        sa.ForeignKeyConstraint(
            ["loadbalancer_id"], ["octavia_loadbalancers.id"], name="fk_octavia_l7rules_loadbalancer_id"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_octavia_l7rules"),
    )
    op.create_index("ix_octavia_l7rules_l7policy_id", "octavia_l7rules", ["l7policy_id"])
    op.create_index("ix_octavia_l7rules_loadbalancer_id", "octavia_l7rules", ["loadbalancer_id"])
    op.create_index("ix_octavia_l7rules_project_id", "octavia_l7rules", ["project_id"])
