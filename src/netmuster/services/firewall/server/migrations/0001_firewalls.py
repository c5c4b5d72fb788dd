"""Firewall rules, policies and groups."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "firewall_policies",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("project_id", sa.String(length=255), nullable=False),
        sa.Column("name", sa.String(length=255), nullable=False),
        sa.Column("description", sa.String(length=255), nullable=False),
        sa.Column("shared", sa.Boolean(), nullable=False),
        sa.Column("audited", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_firewall_policies"),
    )
    op.create_index("ix_firewall_policies_name", "firewall_policies", ["name"])
    op.create_index("ix_firewall_policies_project_id", "firewall_policies", ["project_id"])
    op.create_table(
        "firewall_rules",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("project_id", sa.String(length=255), nullable=False),
        sa.Column("name", sa.String(length=255), nullable=False),
        sa.Column("description", sa.String(length=255), nullable=False),
        sa.Column("shared", sa.Boolean(), nullable=False),
        sa.Column("action", sa.String(length=8), nullable=False),
        sa.Column("enabled", sa.Boolean(), nullable=False),
        sa.Column("ip_version", sa.Integer(), nullable=False),
        sa.Column("protocol", sa.String(length=16), nullable=True),
        sa.Column("source_ip_address", sa.String(length=49), nullable=True),
        sa.Column("destination_ip_address", sa.String(length=49), nullable=True),
        sa.Column("source_port", sa.String(length=11), nullable=True),
        sa.Column("destination_port", sa.String(length=11), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_firewall_rules"),
    )
    op.create_index("ix_firewall_rules_name", "firewall_rules", ["name"])
    op.create_index("ix_firewall_rules_project_id", "firewall_rules", ["project_id"])
    op.create_table(
        "firewall_groups",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("project_id", sa.String(length=255), nullable=False),
        sa.Column("name", sa.String(length=255), nullable=False),
        sa.Column("description", sa.String(length=255), nullable=False),
        sa.Column("shared", sa.Boolean(), nullable=False),
        sa.Column("admin_state_up", sa.Boolean(), nullable=False),
        sa.Column("ingress_firewall_policy_id", sa.String(length=36), nullable=True),
        sa.Column("egress_firewall_policy_id", sa.String(length=36), nullable=True),
        sa.ForeignKeyConstraint(
            ["egress_firewall_policy_id"], ["firewall_policies.id"], name="fk_firewall_groups_egress_firewall_policy_id"
        ),
        sa.ForeignKeyConstraint(
            ["ingress_firewall_policy_id"],
            ["firewall_policies.id"],
            name="fk_firewall_groups_ingress_firewall_policy_id",
        ),
        sa.PrimaryKeyConstraint("id", name="pk_firewall_groups"),
    )
    op.create_index("ix_firewall_groups_egress_firewall_policy_id", "firewall_groups", ["egress_firewall_policy_id"])
    op.create_index("ix_firewall_groups_ingress_firewall_policy_id", "firewall_groups", ["ingress_firewall_policy_id"])
    op.create_index("ix_firewall_groups_name", "firewall_groups", ["name"])
    op.create_index("ix_firewall_groups_project_id", "firewall_groups", ["project_id"])
    op.create_table(
        "firewall_policy_rules",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("policy_id", sa.String(length=36), nullable=False),
        sa.Column("rule_id", sa.String(length=36), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["policy_id"], ["firewall_policies.id"], name="fk_firewall_policy_rules_policy_id"),
        sa.ForeignKeyConstraint(["rule_id"], ["firewall_rules.id"], name="fk_firewall_policy_rules_rule_id"),
        sa.PrimaryKeyConstraint("id", name="pk_firewall_policy_rules"),
        sa.UniqueConstraint("policy_id", "rule_id", name="uq_firewall_policy_rules_policy_id"),
    )
    op.create_index("ix_firewall_policy_rules_policy_id", "firewall_policy_rules", ["policy_id"])
    op.create_index("ix_firewall_policy_rules_rule_id", "firewall_policy_rules", ["rule_id"])
    op.create_table(
        "firewall_group_ports",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("group_id", sa.String(length=36), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("status", sa.String(length=16), nullable=False),
        sa.Column("status_description", sa.Text(), nullable=True),
        sa.Column("epoch", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["group_id"], ["firewall_groups.id"], name="fk_firewall_group_ports_group_id"),
        sa.PrimaryKeyConstraint("id", name="pk_firewall_group_ports"),
    )
    op.create_index("ix_firewall_group_ports_group_id", "firewall_group_ports", ["group_id"])
