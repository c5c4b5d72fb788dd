"""The events that Nova has yet to take. Each is written in the transaction of the change that it tells of."""

from sqlalchemy import BigInteger, String, Table

from netmuster.extensions.server import id_column, new_metadata, required

metadata = new_metadata()

events = Table(
    "nova_events",
    metadata,
    id_column(),
    required("position", BigInteger, index=True),  # Writers take turns, so this is the order of commits.
    required("server_uuid", String(36)),
    required("name", String(32)),
    required("tag", String(36), index=True),  # The port's id.
    required("status", String(16)),
)
