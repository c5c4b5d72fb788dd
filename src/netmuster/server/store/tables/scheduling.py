"""Which agent has which work, and its failover and moves."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Float,
    Integer,
    String,
    Table,
    Text,
    UniqueConstraint,
    false,
    func,
    select,
)

from netmuster.extensions.server.tables import id_column, reference, required
from netmuster.server.store.tables.base import metadata
from netmuster.server.store.tables.fleet import agents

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
