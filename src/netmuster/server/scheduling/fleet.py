"""Reads the scheduler's snapshot of the agents."""

from dataclasses import replace

import msgspec
from sqlalchemy import bindparam, func, select

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.agents import AgentKind
from netmuster.model.placement import Candidate
from netmuster.scheduler.verdicts import FENCED, Verdict
from netmuster.server.store.tables import agents, bindings, fleet_state, nsdb_hosts, tunnel_zone_hosts

_CANDIDATES = (
    select(
        *agents.c["id", "host_id", "host", "availability_zone", "admin_state_up", "alive"],
        *nsdb_hosts.c["physical_networks", "condition", "verdict", "pulse", "fenced"],
        select(fleet_state.c.sole_machine).scalar_subquery().label("sole_machine"),
        nsdb_hosts.c.alive.label("host_alive"),
        tunnel_zone_hosts.c.id.is_not(None).label("member"),
        select(func.count()).where(bindings.c.agent_id == agents.c.id).scalar_subquery().label("load"),
        agents.c.configurations["extensions"].label("extensions"),
    )
    .select_from(agents.join(nsdb_hosts).outerjoin(tunnel_zone_hosts))
    .where(agents.c.agent_type == bindparam("agent_type"), ~agents.c.deleted)
    .order_by(agents.c.host)
)


class Fleet:
    """For one transaction: each kind of agent is read once, and its loads are kept up to date from then on."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._kinds: dict[AgentKind, dict[str, Candidate]] = {}

    def of(self, kind: AgentKind) -> dict[str, Candidate]:
        if kind not in self._kinds:
            rows = self._tx.rows(_CANDIDATES, agent_type=kind.agent_type)
            self._kinds[kind] = {row["id"]: _candidate(row) for row in rows}
        return self._kinds[kind]

    def add_load(self, kind: AgentKind, agent_id: str, change: int) -> None:
        if agent := self.of(kind).get(agent_id):
            self.of(kind)[agent_id] = replace(agent, load=agent.load + change)


def candidates(tx: Transaction, kind: AgentKind) -> list[Candidate]:
    return list(Fleet(tx).of(kind).values())


def _candidate(row: Row) -> Candidate:
    condition, verdict = row["condition"], msgspec.convert(row["verdict"], Verdict)
    dropped = "it no longer runs that role" if row["host_alive"] and not row["alive"] else None
    return Candidate(
        **{key: row[key] for key in ("id", "host_id", "host", "alive", "member", "load", "fenced")},
        zone=row["availability_zone"],
        enabled=row["admin_state_up"],
        physical_networks=frozenset(row["physical_networks"]),
        extensions=frozenset(row["extensions"] or ()),
        failing_extensions=frozenset(condition.get("failing_extensions", ())),
        has_faults=bool(condition.get("has_faults") or condition.get("dead_uplinks")),
        degradation=verdict.degradation or ("its agent is stuck" if row["pulse"].get("is_stuck") else None),
        dead_uplinks=frozenset(condition.get("dead_uplinks", ())),
        failure=FENCED if row["fenced"] else verdict.failure or dropped,
        cut_off_from=frozenset(verdict.cut_off_from),
        beside_server=bool(row["sole_machine"]) and condition.get("machine") == row["sole_machine"],
    )
