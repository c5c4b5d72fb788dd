"""The tables of names. Each row has the id of what it names, and only what has a name has one."""

from sqlalchemy import Boolean, Float, Index, String, Table

from netmuster.extensions.server import id_column, new_metadata, required

metadata = new_metadata()

network_domains = Table("network_domains", metadata, id_column(), required("dns_domain", String(255)))
port_names = Table(
    "port_names",
    metadata,
    id_column(),
    required("network_id", String(36)),
    required("project_id", String(255)),
    required("dns_name", String(255), index=True),
    required("label", String(255)),  # The same without the domain, if it was given with that.
    required("claimed_at", Float),
    required("is_served", Boolean),
    Index("ix_port_names_label", "network_id", "label"),
)
floating_names = Table(
    "floating_names",
    metadata,
    id_column(),
    required("project_id", String(255)),
    required("address", String(15)),
    required("dns_name", String(255)),
    required("dns_domain", String(255)),
)
