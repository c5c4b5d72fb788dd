"""The table of port forwardings. One belongs to the project of its floating IP, and is on that one's router."""

from sqlalchemy import Column, Integer, String, Table

from netmuster.extensions.server import Row, id_column, new_metadata, required
from netmuster.services.port_forwarding.model import Forwarding

metadata = new_metadata()

forwardings = Table(
    "port_forwardings",
    metadata,
    id_column(),
    required("floatingip_id", String(36), index=True),
    required("description", String(1024)),
    required("protocol", String(8)),
    Column("external_port", Integer),  # Null for a range. Lists are sorted by it.
    required("external_first", Integer),
    required("external_last", Integer),
    required("internal_port_id", String(36), index=True),
    required("internal_ip_address", String(15)),
    required("internal_first", Integer),
    required("internal_last", Integer),
    required("entries", Integer),  # What it counts towards its router's limit.
)


def as_forwarding(row: Row) -> Forwarding:
    outer, inner = (row["external_first"], row["external_last"]), (row["internal_first"], row["internal_last"])
    return Forwarding(row["protocol"], *outer, row["internal_ip_address"], *inner)
