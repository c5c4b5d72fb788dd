"""The tables of auto-allocation. Change them only together with a migration; a test compares the two."""

from sqlalchemy import Column, String, Table

from netmuster.extensions.server import id_column, new_metadata, required

metadata = new_metadata()

default_networks = Table("default_external_networks", metadata, id_column())  # At most one row: the network's id.

# A part that has been deleted is null, and the row goes with the last.
topologies = Table(
    "auto_allocated_topologies",
    metadata,
    id_column(),
    required("project_id", String(255), unique=True),
    Column("network_id", String(36), index=True),
    Column("router_id", String(36), index=True),
)
