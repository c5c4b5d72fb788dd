"""Standbys, claims, verdicts, planned moves and events."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "events",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("created_at", sa.String(length=20), nullable=False),
        sa.Column("kind", sa.String(length=32), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("host", sa.String(length=255), nullable=True),
        sa.Column("resource_id", sa.String(length=36), nullable=True),
        sa.Column("from_host", sa.String(length=255), nullable=True),
        sa.Column("actor", sa.String(length=255), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_events"),
    )
    op.create_index("ix_events_from_host", "events", ["from_host"])
    op.create_index("ix_events_host", "events", ["host"])
    op.create_index("ix_events_resource_id", "events", ["resource_id"])
    op.create_table(
        "fleet_state",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("changes", sa.BigInteger(), nullable=False),
        sa.Column("brake", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_fleet_state"),
    )
    op.create_table(
        "relocations",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("kind", sa.String(length=16), nullable=False),
        sa.Column("host_id", sa.String(length=36), nullable=True),
        sa.Column("resource_id", sa.String(length=36), nullable=True),
        sa.Column("at_once", sa.Integer(), nullable=False),
        sa.Column("status", sa.String(length=16), nullable=False),
        sa.Column("status_description", sa.Text(), nullable=True),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("moved", sa.Integer(), nullable=False),
        sa.Column("remaining", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.String(length=20), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_relocations"),
    )
    op.create_index("ix_relocations_status", "relocations", ["status"])
    op.create_table(
        "watches",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("hosts", sa.JSON(), nullable=False),
        sa.Column("mtu", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_watches"),
        info={"task": "watch"},
    )
    op.create_table(
        "handovers",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("relocation_id", sa.String(length=36), nullable=False),
        sa.Column("binding_id", sa.String(length=36), nullable=False),
        sa.Column("resource_id", sa.String(length=36), nullable=False),
        sa.Column("agent_type", sa.String(length=255), nullable=False),
        sa.Column("source_id", sa.String(length=36), nullable=False),
        sa.Column("target_id", sa.String(length=36), nullable=False),
        sa.Column("step", sa.Integer(), nullable=False),
        sa.Column("since", sa.Float(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["relocation_id"], ["relocations.id"], name="fk_handovers_relocation_id"),
        sa.PrimaryKeyConstraint("id", name="pk_handovers"),
        info={"task": "handover"},
    )
    op.create_index("ix_handovers_relocation_id", "handovers", ["relocation_id"])
    op.create_index("ix_handovers_resource_id", "handovers", ["resource_id"])
    op.add_column("bindings", sa.Column("standby_agent_id", sa.String(length=36), nullable=True))
    op.add_column("bindings", sa.Column("standby_host_id", sa.String(length=36), nullable=True))
    op.create_index("ix_bindings_standby_host_id", "bindings", ["standby_host_id"])
    op.add_column("nsdb_hosts", sa.Column("beats", sa.BigInteger(), server_default="0", nullable=False))
    op.add_column("nsdb_hosts", sa.Column("death", sa.Text(), nullable=True))
    op.add_column("nsdb_hosts", sa.Column("fenced", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("nsdb_hosts", sa.Column("condition", sa.JSON(), server_default="{}", nullable=False))
    op.add_column("nsdb_hosts", sa.Column("pulse", sa.JSON(), server_default="{}", nullable=False))
    op.add_column("nsdb_hosts", sa.Column("hearing", sa.JSON(), server_default="{}", nullable=False))
    op.add_column("nsdb_hosts", sa.Column("verdict", sa.JSON(), server_default="{}", nullable=False))
    op.add_column("ports", sa.Column("tenure", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("ports", sa.Column("standby_ready", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("workloads", sa.Column("urgent", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("workloads", sa.Column("retry_at", sa.Float(), nullable=True))
    op.drop_index("ix_workloads_held_until", table_name="workloads")
    op.create_index("ix_workloads_retry_at", "workloads", ["retry_at"])
    op.create_index("ix_workloads_urgent", "workloads", ["urgent"])
