"""The core schema. Change it only together with a migration; a test compares the two."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    UniqueConstraint,
)

from netmuster.extensions.server.attributes import standard_columns

# Named constraints, because a migration cannot drop one that has no name.
metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)


def _id() -> Column[str]:
    return Column("id", String(36), primary_key=True)


def _required(name: str, type: Any, **options: Any) -> Column[Any]:
    return Column(name, type, nullable=False, **options)


def _reference(name: str, table: str, nullable: bool = False, **options: Any) -> Column[str]:
    return Column(name, String(36), ForeignKey(f"{table}.id", **options), nullable=nullable, index=True)


# The journal

journal = Table(
    "journal",
    metadata,
    _id(),  # The database's generation. There is one row.
    _required("last_task_id", BigInteger),
    _required("last_consumed_id", BigInteger),
)
tasks = Table(
    "tasks",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
    _required("type", String(36)),
    _required("data_type", String(64)),
    _required("resource_id", String(36)),
    Column("tenant_id", String(255)),
    _required("transaction_id", String(40)),
    Column("data", JSON(none_as_null=True)),
    _required("created_at", String(20)),
)

# Identity

secrets = Table("secrets", metadata, _id(), _required("value", LargeBinary))
projects = Table(
    "projects",
    metadata,
    _id(),
    _required("name", String(255), unique=True),
    Column("description", Text),
    _required("enabled", Boolean, default=True),
)
users = Table(
    "users",
    metadata,
    _id(),
    _required("name", String(255), unique=True),
    Column("description", Text),
    _required("enabled", Boolean, default=True),
    Column("email", String(255)),
    Column("default_project_id", String(255)),
    Column("password_hash", String(255)),
)
role_assignments = Table(
    "role_assignments",
    metadata,
    _id(),
    _reference("user_id", "users", ondelete="CASCADE"),
    _reference("project_id", "projects", ondelete="CASCADE"),
    _required("role", String(36)),
    UniqueConstraint("user_id", "project_id", "role"),
)
join_tokens = Table(
    "join_tokens",
    metadata,
    _id(),
    _required("secret_hash", String(64), unique=True),
    _required("admit", Boolean),
    _required("uses", Integer),
    _required("ttl", Integer),
    _required("used", Integer, default=0),
    _required("created_at", String(20)),
    _required("expiry", Float),
)

# The NSDB, which only the cluster writes

nsdb_hosts = Table(
    "nsdb_hosts",
    metadata,
    _id(),
    _required("name", String(255), unique=True),
    _required("public_key", String(64)),
    Column("description", String(255)),
    _required("availability_zone", String(255)),
    _required("tunnel_address", String(45)),
    _required("interfaces", JSON),
    _required("physical_networks", JSON),
    _required("problems", JSON),
    _required("alive", Boolean),
    _required("connection", BigInteger),
    _required("run_id", String(255)),
    _required("created_at", String(20)),
    _required("started_at", String(20)),
)
nsdb_tunnel_zones = Table(
    "nsdb_tunnel_zones", metadata, _id(), _required("name", String(255)), _required("type", String(16))
)
nsdb_tunnel_zone_hosts = Table(
    "nsdb_tunnel_zone_hosts",
    metadata,
    _id(),
    _required("host_id", String(36), unique=True),
    _reference("tunnel_zone_id", "nsdb_tunnel_zones"),
    _required("ip_address", String(15), unique=True),
)

# Agents, membership and scheduling

agents = Table(
    "agents",
    metadata,
    _id(),
    _reference("host_id", "nsdb_hosts"),
    _required("agent_type", String(255), index=True),
    _required("binary", String(255)),
    Column("topic", String(255)),
    _required("host", String(255)),
    _required("availability_zone", String(255)),
    _required("admin_state_up", Boolean, default=True),
    Column("description", String(255)),
    _required("configurations", JSON),
    Column("resources_synced", Boolean),
    _required("alive", Boolean),
    _required("deleted", Boolean, default=False),  # The row stays, so that the agent returns as disabled as it was.
    _required("created_at", String(20)),
    _required("started_at", String(20)),
    _required("heartbeat_timestamp", String(20)),
    UniqueConstraint("host_id", "agent_type"),
)
tunnel_zones = Table(
    "tunnel_zones",
    metadata,
    _id(),
    _required("name", String(255), unique=True),
    _required("type", String(16)),
    info={"task": "tunnel_zone"},
)
tunnel_zone_hosts = Table(
    "tunnel_zone_hosts",
    metadata,
    _id(),
    Column("host_id", String(36), ForeignKey("nsdb_hosts.id"), nullable=False, unique=True),
    _reference("tunnel_zone_id", "tunnel_zones"),
    _required("ip_address", String(15), unique=True),
    info={"task": "tunnel_zone_host"},
)
workloads = Table(
    "workloads",
    metadata,
    _id(),  # The id of the network, router or pool.
    _required("resource", String(64)),
    _required("waiting", Boolean, default=False, index=True),
    Column("held_until", Float, index=True),
    Column("shunned_agent_id", String(36)),
)
bindings = Table(
    "bindings",
    metadata,
    _id(),
    _reference("resource_id", "workloads"),
    _reference("agent_id", "agents"),
    _reference("host_id", "nsdb_hosts"),
    _required("reason", Text),
    _required("created_at", String(20)),
    UniqueConstraint("resource_id", "agent_id"),
    info={"task": "binding"},
)

# Networks, subnets and ports

networks = Table(
    "networks",
    metadata,
    *standard_columns(),
    _required("name", String(255), index=True),
    _required("admin_state_up", Boolean),
    _required("status", String(16), default="ACTIVE"),
    _required("shared", Boolean),
    _required("external", Boolean, key="router:external"),
    _required("mtu", Integer),
    _required("availability_zone_hints", JSON, server_default="[]"),
    _required("network_type", String(16), key="provider:network_type"),
    Column("physical_network", String(64), key="provider:physical_network"),
    Column("segmentation_id", Integer, key="provider:segmentation_id"),
    _required("segment", String(128), unique=True),  # The three above as one text, since nulls never collide.
    info={"task": "network"},
)
subnets = Table(
    "subnets",
    metadata,
    *standard_columns(),
    _required("name", String(255), index=True),
    _reference("network_id", "networks"),
    _required("position", Integer),  # Order of creation within the network.
    _required("ip_version", Integer),
    _required("cidr", String(49)),
    Column("gateway_ip", String(45)),
    _required("allocation_pools", JSON),
    _required("enable_dhcp", Boolean),
    _required("dns_nameservers", JSON),
    _required("host_routes", JSON),
    Column("ipv6_ra_mode", String(16)),
    Column("ipv6_address_mode", String(16)),
    info={"task": "subnet"},
)
ports = Table(
    "ports",
    metadata,
    *standard_columns(),
    _required("name", String(255), index=True),
    _reference("network_id", "networks"),
    _required("admin_state_up", Boolean),
    _required("status", String(16), default="DOWN"),
    Column("status_description", Text),
    _required("mac_address", String(17)),
    _required("fixed_ips", JSON),
    _required("device_id", String(255), index=True),
    _required("device_owner", String(255)),
    _required("extra_dhcp_opts", JSON),
    _required("host_name", String(255), key="binding:host_id", index=True),
    _required("vnic_type", String(64), key="binding:vnic_type"),
    _required("profile", JSON, key="binding:profile"),
    _reference("host_id", "nsdb_hosts", nullable=True),
    Column("work_id", String(36), index=True),  # Set by the server alone, unlike device_id.
    _required("epoch", Integer, default=1),
    UniqueConstraint("mac_address", "network_id"),
    info={"task": "port"},
)
# Repeats `ports.fixed_ips` as rows, so that the database itself refuses to give an address out twice.
ip_allocations = Table(
    "ip_allocations",
    metadata,
    Column("subnet_id", String(36), ForeignKey("subnets.id"), primary_key=True),
    Column("ip_address", String(45), primary_key=True),
    _reference("port_id", "ports", ondelete="CASCADE"),
    Index("ix_ip_allocations_ip_address", "ip_address"),
)

# Routers and floating IPs. A router's interfaces and gateway are the ports whose `work_id` it is.

routers = Table(
    "routers",
    metadata,
    *standard_columns(),
    _required("name", String(255), index=True),
    _required("admin_state_up", Boolean),
    _required("status", String(16), default="ACTIVE"),
    Column("status_description", Text),
    _required("enable_snat", Boolean, default=True),
    _required("routes", JSON),
    _required("availability_zone_hints", JSON),
    Column("host_id", String(36)),
    _required("epoch", Integer, default=1),
    info={"task": "router"},
)
floating_ips = Table(
    "floating_ips",
    metadata,
    *standard_columns(),
    _reference("floating_network_id", "networks"),
    _reference("floating_port_id", "ports"),  # Holds the address.
    _required("subnet_id", String(36)),
    _required("floating_ip_address", String(15), index=True),
    _reference("port_id", "ports", nullable=True),
    Column("fixed_ip_address", String(15)),
    _reference("router_id", "routers", nullable=True),
    _required("status", String(16), default="DOWN"),
    _required("epoch", Integer, default=1),
    info={"task": "floatingip"},
)
