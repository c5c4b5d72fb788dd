"""QoS policies, their rules, and what uses them."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "qos_policies",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("project_id", sa.String(length=255), nullable=False),
        sa.Column("description", sa.String(length=255), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.String(length=20), nullable=False),
        sa.Column("updated_at", sa.String(length=20), nullable=False),
        sa.Column("revision_number", sa.Integer(), nullable=False),
        sa.Column("name", sa.String(length=255), nullable=False),
        sa.Column("shared", sa.Boolean(), nullable=False),
        sa.Column("is_default", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_qos_policies"),
    )
    op.create_index("ix_qos_policies_name", "qos_policies", ["name"])
    op.create_index("ix_qos_policies_project_id", "qos_policies", ["project_id"])
    op.create_table(
        "qos_bandwidth_limit_rules",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("qos_policy_id", sa.String(length=36), nullable=False),
        sa.Column("direction", sa.String(length=8), nullable=False),
        sa.Column("max_kbps", sa.Integer(), nullable=False),
        sa.Column("max_burst_kbps", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["qos_policy_id"], ["qos_policies.id"], name="fk_qos_bandwidth_limit_rules_qos_policy_id"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_qos_bandwidth_limit_rules"),
        sa.UniqueConstraint("qos_policy_id", "direction", name="uq_qos_bandwidth_limit_rules_qos_policy_id"),
    )
    op.create_index("ix_qos_bandwidth_limit_rules_qos_policy_id", "qos_bandwidth_limit_rules", ["qos_policy_id"])
    op.create_table(
        "qos_bindings",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("resource", sa.String(length=16), nullable=False),
        sa.Column("project_id", sa.String(length=255), nullable=False),
        sa.Column("policy_id", sa.String(length=36), nullable=False),
        sa.ForeignKeyConstraint(["policy_id"], ["qos_policies.id"], name="fk_qos_bindings_policy_id"),
        sa.PrimaryKeyConstraint("id", name="pk_qos_bindings"),
    )
    op.create_index("ix_qos_bindings_policy_id", "qos_bindings", ["policy_id"])
    op.create_table(
        "qos_dscp_marking_rules",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("qos_policy_id", sa.String(length=36), nullable=False),
        sa.Column("dscp_mark", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["qos_policy_id"], ["qos_policies.id"], name="fk_qos_dscp_marking_rules_qos_policy_id"),
        sa.PrimaryKeyConstraint("id", name="pk_qos_dscp_marking_rules"),
        sa.UniqueConstraint("qos_policy_id", name="uq_qos_dscp_marking_rules_qos_policy_id"),
    )
    op.create_index("ix_qos_dscp_marking_rules_qos_policy_id", "qos_dscp_marking_rules", ["qos_policy_id"])
    op.create_table(
        "qos_minimum_bandwidth_rules",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("qos_policy_id", sa.String(length=36), nullable=False),
        sa.Column("direction", sa.String(length=8), nullable=False),
        sa.Column("min_kbps", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["qos_policy_id"], ["qos_policies.id"], name="fk_qos_minimum_bandwidth_rules_qos_policy_id"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_qos_minimum_bandwidth_rules"),
        sa.UniqueConstraint("qos_policy_id", "direction", name="uq_qos_minimum_bandwidth_rules_qos_policy_id"),
    )
    op.create_index("ix_qos_minimum_bandwidth_rules_qos_policy_id", "qos_minimum_bandwidth_rules", ["qos_policy_id"])
