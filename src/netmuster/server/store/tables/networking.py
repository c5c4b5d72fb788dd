"""Networks, subnets and ports."""

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Float,
    ForeignKey,
    Index,
    Integer,
    String,
    Table,
    Text,
    UniqueConstraint,
    false,
    true,
)

from netmuster.extensions.server.attributes import standard_columns
from netmuster.extensions.server.grant_table import grants
from netmuster.extensions.server.tables import id_column, index_pages, reference, required
from netmuster.server.store.tables.base import metadata

networks = Table(
    "networks",
    metadata,
    *standard_columns(),
    required("name", String(255)),
    required("admin_state_up", Boolean),
    required("status", String(16), default="ACTIVE"),
    required("shared", Boolean),
    required("external", Boolean, key="router:external"),
    required("mtu", Integer),
    required("port_security_enabled", Boolean, server_default=true()),
    required("availability_zone_hints", JSON, server_default="[]"),
    required("network_type", String(16), key="provider:network_type"),
    Column("physical_network", String(64), key="provider:physical_network"),
    Column("segmentation_id", Integer, key="provider:segmentation_id"),
    required("segment", String(128), unique=True),  # The three above as one text, since nulls never collide.
    info={"task": "network"},
)
subnets = Table(
    "subnets",
    metadata,
    *standard_columns(),
    required("name", String(255)),
    Column("network_id", String(36), ForeignKey("networks.id"), nullable=False),
    required("position", Integer),  # Order of creation within the network.
    required("ip_version", Integer),
    required("cidr", String(49)),
    Column("gateway_ip", String(45)),
    required("allocation_pools", JSON),
    required("enable_dhcp", Boolean),
    required("dns_nameservers", JSON),
    required("host_routes", JSON),
    Column("ipv6_ra_mode", String(16)),
    Column("ipv6_address_mode", String(16)),
    info={"task": "subnet"},
)
ports = Table(
    "ports",
    metadata,
    *standard_columns(),
    required("name", String(255)),
    Column("network_id", String(36), ForeignKey("networks.id"), nullable=False),
    required("admin_state_up", Boolean),
    required("status", String(16), default="DOWN"),
    Column("status_description", Text),
    required("mac_address", String(17)),
    required("fixed_ips", JSON),
    required("device_id", String(255)),
    required("device_owner", String(255)),
    required("extra_dhcp_opts", JSON),
    required("host_name", String(255), key="binding:host_id"),
    required("vnic_type", String(64), key="binding:vnic_type"),
    required("profile", JSON, key="binding:profile"),
    reference("host_id", "nsdb_hosts", nullable=True),
    Column("work_id", String(36), index=True),  # What a service port serves. See `PortKind`.
    required("port_security_enabled", Boolean, server_default=true()),
    required("allowed_address_pairs", JSON, server_default="[]"),
    Column("failed_over_at", Float),  # Until its new host reports.
    Column("tenure", JSON(none_as_null=True)),  # Of a service port.
    required("standby_ready", Boolean, default=False, server_default=false()),
    Column("standby_failure", Text),  # What its standby's host says is wrong.
    required("untrusted", Boolean, default=False, server_default=false()),  # A service port on another's network.
    required("required_extensions", JSON, default=[], server_default="[]"),
    required("epoch", Integer, default=1),
    Column("inactive_bindings", JSON(none_as_null=True)),  # Of a guest's port.
    UniqueConstraint("mac_address", "network_id"),
    info={"task": "port"},
)
# Repeats `ports.fixed_ips` as rows, so that the database itself refuses to give an address out twice.
ip_allocations = Table(
    "ip_allocations",
    metadata,
    Column("subnet_id", String(36), ForeignKey("subnets.id"), primary_key=True),
    Column("ip_address", String(45), primary_key=True),
    reference("port_id", "ports", ondelete="CASCADE"),
    Index("ix_ip_allocations_ip_address", "ip_address"),
)

# What a host may still answer for, although its port has given it up. It outlives the port, its network and the host.
remnants = Table(
    "remnants",
    metadata,
    id_column(),
    required("host_id", String(36)),
    required("port_id", String(36), index=True),
    required("segment", String(128), index=True),  # Its network's.
    Column("mac_address", String(17)),
    required("addresses", JSON),
    Column("token", String(32)),  # Of a service port's stay there, once that has ended and so can be claimed.
    required("created_at", String(20)),
    info={"task": "remnant"},
)

grants.to_metadata(metadata)

_NAMED = "project_id", "name", "project_id name"
index_pages(networks, *_NAMED, "shared", "router:external")
index_pages(subnets, *_NAMED, "network_id", "network_id name")
index_pages(ports, *_NAMED, "network_id", "network_id name", "device_id", "binding:host_id")
