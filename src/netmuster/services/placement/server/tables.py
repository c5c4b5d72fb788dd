"""The core's line of migrations made this table. A change to it begins a line of the plugin's own."""

from sqlalchemy import JSON, Column, Float, Integer, Table, Text

from netmuster.extensions.server import id_column, new_metadata, required

metadata = new_metadata()

placement_syncs = Table(
    "placement_syncs",
    metadata,
    id_column(),  # The agent's. The row outlives it, until its providers are removed.
    required("target", Text),  # Which Placement.
    required("wanted", JSON),
    required("made", JSON),  # The ids of the providers that may exist, parents first.
    Column("due_at", Float, index=True),
    required("failures", Integer, default=0),
    Column("failure", Text),
)
