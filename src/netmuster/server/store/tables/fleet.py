"""Hosts, their agents, and the overlay that they are admitted to."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Float,
    ForeignKey,
    Integer,
    String,
    Table,
    Text,
    UniqueConstraint,
    false,
)

from netmuster.extensions.server.tables import id_column, reference, required
from netmuster.server.store.tables.base import metadata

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

# Agents and membership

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
