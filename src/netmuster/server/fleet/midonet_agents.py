"""The cluster's interface to the agents API: each host in the NSDB, seen as its MidoNet agent."""

from sqlalchemy import select

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.agents import MIDONET_AGENT
from netmuster.server.store.tables import nsdb_hosts

_HOSTS = select(
    *nsdb_hosts.c["id", "name", "interfaces", "description", "availability_zone", "alive", "created_at", "started_at"]
).order_by(nsdb_hosts.c.id)

_CONSTANT = {
    "agent_type": MIDONET_AGENT.agent_type,
    "binary": MIDONET_AGENT.binary,
    "admin_state_up": True,
    "topic": None,
    "host": None,
    "heartbeat_timestamp": None,
    "resources_synced": None,
}


def find(tx: Transaction, id: str | None = None) -> list[Row]:
    rows = tx.rows(_HOSTS if id is None else _HOSTS.where(nsdb_hosts.c.id == id))
    for row in rows:
        row.update(_CONSTANT, configurations={"interfaces": row["interfaces"], "hostname": row["name"]})
    return rows


def describe(tx: Transaction, id: str, description: str | None) -> None:
    tx.note(nsdb_hosts, id, description=description)
