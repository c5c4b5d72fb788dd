"""Reads the scheduler's snapshot of the agents."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import msgspec
from sqlalchemy import bindparam, select

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.agents import AgentKind
from netmuster.model.placement import Candidate
from netmuster.scheduler.verdicts import FENCED, Verdict
from netmuster.server.scheduling.blame import answered_for, broken_work
from netmuster.server.scheduling.simulation import is_simulated
from netmuster.server.store.tables import LOAD, agents, fleet_state, nsdb_hosts, tunnel_setups, tunnel_zone_hosts

_CANDIDATES = (
    select(
        *agents.c["id", "host_id", "host", "availability_zone", "admin_state_up", "alive"],
        *nsdb_hosts.c["physical_networks", "condition", "verdict", "pulse", "fenced"],
        *(select(each).scalar_subquery().label(each.key) for each in fleet_state.c["sole_machine", "has_real_members"]),
        select(tunnel_setups.c.goal).scalar_subquery().label("must_encrypt"),
        nsdb_hosts.c.alive.label("host_alive"),
        tunnel_zone_hosts.c.id.is_not(None).label("member"),
        LOAD,
        agents.c.configurations["extensions"].label("extensions"),
    )
    .select_from(agents.join(nsdb_hosts).outerjoin(tunnel_zone_hosts))
    .where(agents.c.agent_type == bindparam("agent_type"), ~agents.c.deleted)
    .order_by(agents.c.host)
)
_ONE = _CANDIDATES.where(agents.c.id == bindparam("agent"))


class Agents(Mapping[str, Candidate]):
    """Those of one kind, by id. They are read one by one, and all at once only when there is a choice to make."""

    def __init__(self, tx: Transaction, kind: AgentKind) -> None:
        self._tx, self._type = tx, kind.agent_type
        self._read: dict[str, Candidate] = {}
        self._is_whole = False

    def __getitem__(self, id: str) -> Candidate:
        if id and id not in self._read and not self._is_whole:
            self._read |= self._candidates(self._tx.rows(_ONE, agent_type=self._type, agent=id))
        return self._read[id]

    def __iter__(self) -> Iterator[str]:
        if not self._is_whole:
            self._read = self._candidates(self._tx.rows(_CANDIDATES, agent_type=self._type))
            self._is_whole = True
        return iter(self._read)

    def __len__(self) -> int:
        return len(list(iter(self)))

    def add_load(self, id: str, change: int) -> None:
        """An agent that is read later has it counted by the database."""
        if agent := self._read.get(id):
            self._read[id] = replace(agent, load=agent.load + change)

    def _candidates(self, rows: list[Row]) -> dict[str, Candidate]:
        if failing := [row for row in rows if row["condition"].get("failures")]:
            broken = broken_work(self._tx)
            for row in failing:
                row["condition"] = answered_for(row["condition"], broken)
        return {row["id"]: _candidate(row) for row in rows}


class Fleet:
    """For one transaction: each agent is read once, and its load is kept up to date from then on."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._kinds: dict[AgentKind, Agents] = {}

    def of(self, kind: AgentKind) -> Agents:
        return self._kinds.setdefault(kind, Agents(self._tx, kind))


def _candidate(row: Row) -> Candidate:
    condition, verdict = row["condition"], msgspec.convert(row["verdict"], Verdict)
    dropped = "it no longer runs that role" if row["host_alive"] and not row["alive"] else None
    stuck = "its agent is stuck" if row["pulse"].get("is_stuck") else None
    bare = "it cannot encrypt its tunnels" if row["must_encrypt"] and not condition.get("can_encrypt") else None
    return Candidate(
        **{key: row[key] for key in ("id", "host_id", "host", "alive", "member", "load", "fenced")},
        zone=row["availability_zone"],
        enabled=row["admin_state_up"],
        physical_networks=frozenset(row["physical_networks"]),
        extensions=frozenset(row["extensions"] or ()),
        failing_extensions=frozenset(condition.get("failing_extensions", ())),
        has_faults=bool(condition.get("has_faults") or condition.get("dead_uplinks")),
        degradation=bare or verdict.degradation or stuck,
        dead_uplinks=frozenset(condition.get("dead_uplinks", ())),
        failure=FENCED if row["fenced"] else verdict.failure or dropped,
        cut_off_from=frozenset(verdict.cut_off_from),
        beside_server=bool(row["sole_machine"]) and condition.get("machine") == row["sole_machine"],
        is_sham=bool(row["has_real_members"]) and is_simulated(row),
    )
