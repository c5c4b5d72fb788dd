"""The journal of tasks, and what waits to be told to others."""

from sqlalchemy import JSON, BigInteger, Column, Float, Integer, String, Table

from netmuster.extensions.server.notifications import notifications
from netmuster.extensions.server.tables import id_column, required
from netmuster.server.store.tables.base import metadata

journal = Table(
    "journal",
    metadata,
    id_column(),  # The database's generation. There is one row.
    required("last_task_id", BigInteger),
    required("last_consumed_id", BigInteger),
)
tasks = Table(
    "tasks",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
    required("type", String(36)),
    required("data_type", String(64)),
    required("resource_id", String(36)),
    Column("tenant_id", String(255)),
    required("transaction_id", String(40)),
    Column("data", JSON(none_as_null=True)),
    required("created_at", String(20)),
)

# Those of earlier histories, such as the one before a restore, from which a host that is out of touch may still serve.
generations = Table("generations", metadata, id_column(), Column("ended_at", Float), info={"task": "generation"})

notifications.to_metadata(metadata)
