"""Each row has the id of a network or a port."""

from sqlalchemy import String, Table

from netmuster.extensions.server import id_column, new_metadata, required

metadata = new_metadata()

open_networks = Table(
    "networks_open_to_hosts",
    metadata,
    id_column(),
    required("name", String(255), index=True),  # As an administrator saw it. A member could take another's.
)
own_ports = Table("hosts_own_ports", metadata, id_column(), required("host_id", String(36), index=True))
