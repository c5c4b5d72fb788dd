"""Grants. Each network that is shared or external gets the one to every project that says so."""

import uuid

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

_networks = sa.table(
    "networks",
    sa.column("id"),
    sa.column("project_id"),
    sa.column("shared", sa.Boolean),
    sa.column("external", sa.Boolean),
)


def upgrade() -> None:
    grants = op.create_table(
        "rbac_policies",
        sa.Column("id", sa.String(36), nullable=False),
        sa.Column("project_id", sa.String(255), nullable=False),
        sa.Column("object_type", sa.String(64), nullable=False),
        sa.Column("object_id", sa.String(36), nullable=False),
        sa.Column("action", sa.String(32), nullable=False),
        sa.Column("target_tenant", sa.String(255), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_rbac_policies"),
        sa.UniqueConstraint("object_id", "action", "target_tenant", name="uq_rbac_policies_object_id"),
    )
    op.create_index(
        "ix_rbac_policies_target_tenant", "rbac_policies", ["target_tenant", "object_type", "action", "object_id"]
    )
    op.create_index("ix_rbac_policies_page_project_id", "rbac_policies", ["project_id", "id"])
    for column in (_networks.c.shared, _networks.c.external):
        grant = {"object_type": "network", "action": f"access_as_{column.name}", "target_tenant": "*"}
        found = op.get_bind().execute(sa.select(_networks.c.id, _networks.c.project_id).where(column)).all()
        rows = [grant | {"id": str(uuid.uuid4()), "object_id": id, "project_id": owner} for id, owner in found]
        op.bulk_insert(grants, rows)
