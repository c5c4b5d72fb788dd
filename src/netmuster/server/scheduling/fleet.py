"""Reads the scheduler's snapshot of the agents."""

from sqlalchemy import bindparam, func, select

from netmuster.extensions.server.transaction import Transaction
from netmuster.model.agents import AgentKind
from netmuster.model.placement import Candidate
from netmuster.server.store.tables import agents, bindings, nsdb_hosts, tunnel_zone_hosts

_CANDIDATES = (
    select(
        *agents.c["id", "host_id", "host", "availability_zone", "admin_state_up", "alive"],
        tunnel_zone_hosts.c.id.is_not(None),
        nsdb_hosts.c.physical_networks,
        select(func.count()).where(bindings.c.agent_id == agents.c.id).scalar_subquery(),
        agents.c.configurations["extensions"],
    )
    .select_from(agents.join(nsdb_hosts).outerjoin(tunnel_zone_hosts))
    .where(agents.c.agent_type == bindparam("agent_type"), ~agents.c.deleted)
    .order_by(agents.c.host)
)


def candidates(tx: Transaction, kind: AgentKind) -> list[Candidate]:
    return [
        Candidate(
            id, host_id, host, zone, enabled, alive, member, frozenset(physical), load, frozenset(extensions or ())
        )
        for id, host_id, host, zone, enabled, alive, member, physical, load, extensions in tx.execute(
            _CANDIDATES, agent_type=kind.agent_type
        )
    ]
