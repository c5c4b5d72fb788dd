"""Grants, which the API calls RBAC policies: each lets one project, or all, use one row."""

from sqlalchemy import Index, String, Table, UniqueConstraint

from netmuster.extensions.server.tables import id_column, index_pages, new_metadata, required

EVERYONE = "*"
AS_SHARED, AS_EXTERNAL = "access_as_shared", "access_as_external"

grants = Table(
    "rbac_policies",
    new_metadata(),
    id_column(),
    required("project_id", String(255)),
    required("object_type", String(64)),
    required("object_id", String(36)),
    required("action", String(32)),
    required("target_tenant", String(255)),
    UniqueConstraint("object_id", "action", "target_tenant"),
    Index("ix_rbac_policies_target_tenant", "target_tenant", "object_type", "action", "object_id"),
)
"""The table of grants. Read it freely, and write it with `tx.create("rbac_policy", ...)`."""
index_pages(grants, "project_id")
