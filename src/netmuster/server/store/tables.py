"""The core schema. Change it only together with a migration; a test compares the two."""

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
    String,
    Table,
    Text,
    UniqueConstraint,
    false,
    func,
    select,
    true,
)

from netmuster.extensions.server.attributes import standard_columns
from netmuster.extensions.server.grant_table import grants
from netmuster.extensions.server.history import Recorded
from netmuster.extensions.server.notifications import notifications
from netmuster.extensions.server.tables import id_column, index_pages, new_metadata, reference, required
from netmuster.extensions.server.transaction import Row, Transaction

metadata = new_metadata()

# The journal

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

# Identity

secrets = Table("secrets", metadata, id_column(), required("value", LargeBinary))
projects = Table(
    "projects",
    metadata,
    id_column(),
    required("name", String(255), unique=True),
    Column("description", Text),
    required("enabled", Boolean, default=True),
    required("tags", JSON, default=[], server_default="[]"),
    required("options", JSON, default={}, server_default="{}"),
    required("properties", JSON, default={}, server_default="{}"),  # Keys of the caller's own, as Keystone keeps them.
    info={
        "history": Recorded(
            "project", ("name", "description", "enabled", "tags", "options"), {"properties": "properties"}
        )
    },
)
users = Table(
    "users",
    metadata,
    id_column(),
    required("name", String(255), unique=True),
    Column("description", Text),
    required("enabled", Boolean, default=True),
    Column("email", String(255)),
    Column("default_project_id", String(255)),
    Column("password_hash", String(255)),
    required("options", JSON, default={}, server_default="{}"),
    required("properties", JSON, default={}, server_default="{}"),
    required("token_serial", Integer, default=0, server_default="0"),  # In each token. Each loss of access raises it.
    required("oldest_serial", Integer, default=0, server_default="0"),  # Tokens with a lower one have ended.
    info={
        "history": Recorded(
            "user",
            ("name", "description", "enabled", "email", "default_project_id", "options"),
            {"password_hash": "password", "properties": "properties"},
        )
    },
)


def _name_of_assignment(tx: Transaction, row: Row) -> str:
    return f"{row['role']} for {tx.get(users, row['user_id'])['name']} in {tx.get(projects, row['project_id'])['name']}"


role_assignments = Table(
    "role_assignments",
    metadata,
    id_column(),
    reference("user_id", "users", ondelete="CASCADE"),
    reference("project_id", "projects", ondelete="CASCADE"),
    required("role", String(36)),
    required("oldest_serial", Integer, default=0, server_default="0"),  # It counts for no token with a lower one.
    UniqueConstraint("user_id", "project_id", "role"),
    info={
        "history": Recorded(
            "role_assignment",
            ("user_id", "project_id", "role"),
            related=("user_id", "project_id"),
            name=_name_of_assignment,
        )
    },
)

revoked_tokens = Table(
    "revoked_tokens",
    metadata,
    id_column(),  # The token's audit id.
    reference("user_id", "users", ondelete="CASCADE"),
    required("expiry", Float, index=True),
)
join_tokens = Table(
    "join_tokens",
    metadata,
    id_column(),
    required("secret_hash", String(64), unique=True),
    required("purpose", String(16), server_default="join"),
    required("admit", Boolean),
    required("uses", Integer),
    required("ttl", Integer),
    required("used", Integer, default=0),
    required("created_at", String(20)),
    required("expiry", Float),
    required("barred_hosts", JSON, default=[], server_default="[]"),  # The ids of those retired since its first use.
    Column("ca_fingerprint", String(64)),  # What it pins. None is the fleet's first CA.
    Column("host_id", String(36)),  # The only one that may use it, to replace its revoked key.
)

# The NSDB, which only the cluster writes

nsdb_hosts = Table(
    "nsdb_hosts",
    metadata,
    id_column(),
    required("name", String(255), unique=True),
    required("public_key", String(64)),
    required("key_state", String(16), default="valid", server_default="valid"),
    Column("key_since", String(20)),  # None while it has the one that it joined with.
    Column("description", String(255)),
    required("availability_zone", String(255)),
    required("tunnel_address", String(45)),
    required("interfaces", JSON),
    required("physical_networks", JSON),
    required("problems", JSON),
    required("alive", Boolean),
    required("connection", BigInteger),
    required("run_id", String(255)),
    required("server_id", String(36), default="", server_default=""),  # The run that holds its link.
    required("beats", BigInteger, default=0, server_default="0"),
    Column("death", Text),  # Why it is not alive.
    required("fenced", Boolean, default=False, server_default=false()),
    required("condition", JSON, default={}, server_default="{}"),  # From its facts.
    required("pulse", JSON, default={}, server_default="{}"),  # From its beats.
    required("hearing", JSON, default={}, server_default="{}"),  # From its probes.
    required("verdict", JSON, default={}, server_default="{}"),
    required("created_at", String(20)),
    required("started_at", String(20)),
)
# Repeats the addresses in `nsdb_hosts.interfaces` as rows, so that one can be looked up.
host_addresses = Table(
    "host_addresses",
    metadata,
    Column("ip_address", String(45), primary_key=True),
    Column("host_id", String(36), ForeignKey("nsdb_hosts.id", ondelete="CASCADE"), primary_key=True, index=True),
)

nsdb_host_tunnels = Table(
    "nsdb_host_tunnels",  # Apart from the host's row, since this alone is news for its peers.
    metadata,
    id_column(),  # The host's.
    Column("ready", String(16)),
    required("in_use", JSON),
    info={"task": "host_tunnels"},
)
nsdb_tunnel_keys = Table(
    "nsdb_tunnel_keys",
    metadata,
    id_column(),  # The host's.
    required("public_keys", JSON),
    required("epoch", Integer),
    required("behind", JSON),
    info={"task": "tunnel_keys"},
)
nsdb_tunnel_zones = Table(
    "nsdb_tunnel_zones", metadata, id_column(), required("name", String(255)), required("type", String(16))
)
nsdb_tunnel_zone_hosts = Table(
    "nsdb_tunnel_zone_hosts",
    metadata,
    id_column(),
    required("host_id", String(36), unique=True),
    reference("tunnel_zone_id", "nsdb_tunnel_zones"),
    required("ip_address", String(15), unique=True),
)

# Agents, membership and scheduling

agents = Table(
    "agents",
    metadata,
    id_column(),
    reference("host_id", "nsdb_hosts"),
    required("agent_type", String(255), index=True),
    required("binary", String(255)),
    Column("topic", String(255)),
    required("host", String(255)),
    required("availability_zone", String(255)),
    required("admin_state_up", Boolean, default=True),
    Column("description", String(255)),
    required("configurations", JSON),
    Column("resources_synced", Boolean),
    required("alive", Boolean),
    required("deleted", Boolean, default=False),  # The row stays, so that the agent returns as disabled as it was.
    required("created_at", String(20)),
    required("started_at", String(20)),
    required("heartbeat_timestamp", String(20)),
    UniqueConstraint("host_id", "agent_type"),
)

tunnel_zones = Table(
    "tunnel_zones",
    metadata,
    id_column(),
    required("name", String(255), unique=True),
    required("type", String(16)),
    info={"task": "tunnel_zone"},
)
tunnel_setups = Table(
    "tunnel_setups",
    metadata,
    id_column(),  # The zone's.
    required("vxlan_port", Integer),
    required("goal", Integer),
    required("earlier", JSON),
    required("epoch", Integer),
    required("keyed_at", Float),
    info={"task": "tunnel_setup"},
)
tunnel_zone_hosts = Table(
    "tunnel_zone_hosts",
    metadata,
    id_column(),
    Column("host_id", String(36), ForeignKey("nsdb_hosts.id"), nullable=False, unique=True),
    reference("tunnel_zone_id", "tunnel_zones"),
    required("ip_address", String(15), unique=True),
    info={"task": "tunnel_zone_host"},
)
workloads = Table(
    "workloads",
    metadata,
    id_column(),  # The id of the network, router or pool.
    required("resource", String(64)),
    required("waiting", Boolean, default=False, index=True),
    required("urgent", Boolean, default=False, server_default=false(), index=True),
    Column("held_until", Float),
    Column("retry_at", Float, index=True),
    Column("shunned_agent_id", String(36)),
)
bindings = Table(
    "bindings",
    metadata,
    id_column(),
    reference("resource_id", "workloads"),
    reference("agent_id", "agents"),
    reference("host_id", "nsdb_hosts"),
    Column("standby_agent_id", String(36)),
    Column("standby_host_id", String(36), index=True),
    required("reason", Text),
    required("created_at", String(20)),
    UniqueConstraint("resource_id", "agent_id"),
    info={"task": "binding"},
)
tallies = Table(
    "tallies",  # Of `bindings`.
    metadata,
    id_column(),  # The agent's, while it owns any.
    required("load", Integer),
    required("backing", JSON),  # By the agent that keeps their standbys.
)
LOAD = func.coalesce(select(tallies.c.load).where(tallies.c.id == agents.c.id).scalar_subquery(), 0).label("load")

# Failover

fleet_state = Table(
    "fleet_state",
    metadata,
    id_column(),  # There is one row.
    required("changes", BigInteger, default=0),  # Counts those that may give waiting work a place.
    Column("brake", Text),
    Column("leader", Text),
    required("leader_epoch", BigInteger, default=0, server_default="0"),
    required("sole_machine", Text, default="", server_default=""),  # The server's, while there is only one.
    required("has_real_members", Boolean, default=False, server_default=false()),  # Not all are simulated.
)

servers = Table(
    "servers",
    metadata,
    id_column(),
    required("run_id", String(36)),  # New at each start.
    required("urls", JSON),
    required("seen_at", Float),
    required("tailed", BigInteger),  # Its hosts have applied every task up to this one, but for those that are behind.
    required("behind", JSON),
    required("origin", Text, default="", server_default=""),  # Its own address and machine, whatever it advertises.
    required("reports", BigInteger, default=0, server_default="0"),  # Counts its writes of what hosts said.
    required("addresses", JSON, default=[], server_default="[]"),  # Its machine's, which no port may be given.
    required("set_aside", JSON, default={}, server_default="{}"),  # The cause of each, by name.
    required("plugins", JSON, default=[], server_default="[]"),  # The names of those that it has loaded.
)

watches = Table(
    "watches",
    metadata,
    id_column(),
    required("hosts", JSON),
    required("mtu", Integer),
    required("panel", JSON, default=[], server_default="[]"),
    info={"task": "watch"},
)

troubles = Table(
    "troubles",  # Work that fails on a host, or did a short while ago.
    metadata,
    id_column(),  # The id of the network, router or pool.
    required("history", JSON),
    Column("blame", Text),  # Its failure, if that is its own fault and not its hosts'.
    required("due_at", Float, index=True),
)

problems = Table(
    "problems",  # What is wrong, or was in the last hour, and what the events have said of it.
    metadata,
    id_column(),
    required("source", Text, index=True),
    required("budget", Text, index=True),
    required("kind", String(32)),
    required("subject", Text),
    required("text", Text),
    Column("host_id", String(36), ForeignKey("nsdb_hosts.id", ondelete="CASCADE"), index=True),
    Column("resource_id", String(36)),
    required("began_at", Float),
    Column("ended_at", Float),
    required("is_open", Boolean),  # The last event of it said that it had come.
    required("times", Integer),  # That it has come, since its first event.
    Column("due_at", Float, index=True),
)

drop_counts = Table(
    "drop_counts",  # Of all hosts together, for as long as the thing lasts.
    metadata,
    id_column(),
    required("cause", String(32)),
    required("direction", String(8)),
    required("resource_id", String(36), index=True),
    Column("rule_id", String(36), index=True),
    required("packets", BigInteger),
    required("bytes", BigInteger),
    required("updated_at", String(20)),
)
drop_reports = Table(
    "drop_reports",  # Each host's last, so that one which is sent again is not added twice.
    metadata,
    Column("id", String(36), ForeignKey("nsdb_hosts.id", ondelete="CASCADE"), primary_key=True),
    required("series", String(36)),
    required("number", BigInteger),
)

relocations = Table(
    "relocations",
    metadata,
    id_column(),
    required("kind", String(16)),
    Column("host_id", String(36)),
    Column("resource_id", String(36)),
    required("at_once", Integer),
    required("grace_time", Integer, server_default="300"),
    required("status", String(16), index=True),
    Column("status_description", Text),
    required("title", Text),
    required("moved", Integer, default=0),
    required("remaining", Integer),
    required("passed_over", JSON, default=[], server_default="[]"),  # The work whose moves were abandoned.
    required("promise", JSON, server_default="{}"),  # See `Promise`.
    required("created_at", String(20)),
)

handovers = Table(
    "handovers",
    metadata,
    id_column(),
    reference("relocation_id", "relocations"),
    required("binding_id", String(36)),
    required("resource_id", String(36), index=True),
    required("agent_type", String(255)),
    required("source_id", String(36)),
    required("target_id", String(36)),
    required("step", Integer),
    required("since", Float),
    required("state", Text),
    required("is_relayed", Boolean, server_default=false()),
    Column("open_connections", Integer),  # On the source, once it has said.
    info={"task": "handover"},
)

events = Table(
    "events",
    metadata,
    id_column(),
    required("created_at", String(20)),
    required("kind", String(32)),
    required("message", Text),
    Column("host", String(255)),
    Column("from_host", String(255)),
    Column("resource_type", String(64)),
    Column("resource_id", String(36)),
    Column("owner_id", String(255)),  # That resource's project.
    Column("actor", String(255)),
    Column("user_id", String(255)),
    Column("user_project_id", String(255)),
    required("by_admin", Boolean, server_default=false()),
    Column("address", String(64)),
    Column("request_id", String(40)),
    Column("request", Text),
    required("account", String(255), server_default=""),  # The project whose room it takes up. Empty for the fleet.
    required("weight", Integer, server_default="1"),  # How much of that room.
    Index("ix_events_account", "account", "id", "weight"),
)
event_changes = Table(
    "event_changes",  # One row for each thing that an event is about.
    metadata,
    Column("event_id", String(36), ForeignKey("events.id", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("action", String(8)),  # None if it is only there to find the event by.
    Column("resource_type", String(64)),
    Column("resource_id", String(255)),
    Column("name", String(255)),
    Column("project_id", String(255)),
    required("for_members", Boolean),  # That project sees it.
    Column("details", Text),  # The old and new values, as JSON.
    sqlite_with_rowid=False,
)


def _index_where_set(id: Column[str], *names: str) -> None:
    """A write then touches no index of a column that it leaves null."""
    for column in (id.table.c[name] for name in names):
        is_set = column.is_not(None) if column.nullable else None  # Or SQLite would not use it.
        Index(f"ix_{id.table.name}_{column.name}", column, id, sqlite_where=is_set, postgresql_where=is_set)


_index_where_set(events.c.id, "host", "from_host", "kind", "actor", "user_id", "request_id", "created_at")
_index_where_set(event_changes.c.event_id, "resource_type", "resource_id", "name", "project_id")

# Networks, subnets and ports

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

# Lists

tag_index = Table(
    "tag_index",  # Repeats every table's `tags` as rows, so that a tag finds its members.
    metadata,
    Column("table_name", String(64), primary_key=True),
    Column("tag", String(255), primary_key=True),
    Column("member_id", String(36), primary_key=True),
)

quota_counts = Table(
    "quota_counts",
    metadata,
    Column("table_name", String(64), primary_key=True),
    Column("project_id", String(255), primary_key=True),
    required("at_most", BigInteger),  # Raised by each creation, and lowered only by counting afresh.
)


_NAMED = "project_id", "name", "project_id name"
index_pages(networks, *_NAMED, "shared", "router:external")
index_pages(subnets, *_NAMED, "network_id", "network_id name")
index_pages(ports, *_NAMED, "network_id", "network_id name", "device_id", "binding:host_id")
