"""The quotas' table. Change it only together with a migration; a test compares the two."""

from sqlalchemy import JSON, String, Table

from netmuster.extensions.server import id_column, new_metadata, required

metadata = new_metadata()

project_quotas = Table(
    "project_quotas",
    metadata,
    id_column(),
    required("project_id", String(255), unique=True),
    required("limits", JSON),  # By the quota's name, and only those that were set.
)
