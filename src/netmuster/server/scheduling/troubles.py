"""Follows the work that fails on its hosts. It keeps the blame, and has a sound standby take over."""

from collections.abc import Iterator, Sequence

import msgspec
from sqlalchemy import bindparam, select

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.placement import Needs
from netmuster.scheduler.assignments import Assignment
from netmuster.scheduler.rules import refusals
from netmuster.scheduler.troubles import Finding, History, Sighting, assess
from netmuster.server.scheduling.fleet import Agents
from netmuster.server.store.tables import bindings, nsdb_hosts, ports, troubles

_LOOK_SECONDS, _RESTING_SECONDS = 0.5, 10
_CONDITION = select(nsdb_hosts.c.condition).where(nsdb_hosts.c.id == bindparam("host"))
_DUE = select(troubles.c.id).where((troubles.c.due_at <= bindparam("now")) | (troubles.c.due_at > bindparam("latest")))
_WORK_OF = select(bindings.c.resource_id).where(bindings.c.agent_id == bindparam("agent"))


def due(tx: Transaction) -> list[str]:
    return tx.values(_DUE, now=tx.now, latest=tx.now + _RESTING_SECONDS)


def is_stuck(host: Row) -> bool:
    return bool(host["pulse"].get("is_stuck"))


def newly_failing_or_mended(before: Row | None, after: Row | None) -> set[str]:
    """The work of which a host's row has news."""
    old, new = (
        {(it["work_id"], it["text"]) for it in host["condition"].get("failures", ())} if host else set()
        for host in (before, after)
    )
    return {id for id, _ in old ^ new}


class Trouble:
    """That of one resource, for one transaction."""

    def __init__(
        self, tx: Transaction, id: str, assignments: Sequence[Assignment], agents: Agents, needs: Needs
    ) -> None:
        self._tx, self._id, self._agents, self._needs = tx, id, agents, needs
        self._ports, self._stored = tx.find(ports, work_id=id), tx.first(troubles, id=id)
        self._reasons: list[str] = []
        history = msgspec.convert(self._stored["history"], History) if self._stored else History()
        self.finding: Finding = assess(history, [self._sighting(assignment) for assignment in assignments], tx.now)

    def record(self, history: History | None) -> None:
        tx, stored = self._tx, self._stored
        blame = self._reasons[0] if self.finding.is_own_fault else None
        if history:
            # News from a host brings it forward, so one that has long been the same need not be looked at often.
            pause = min(max(abs(tx.now - history.since) / 10, _LOOK_SECONDS), _RESTING_SECONDS)
            row = {"history": msgspec.json.decode(msgspec.json.encode(history)), "blame": blame}
            row["due_at"] = tx.now + pause
            tx.update(troubles, stored, row) if stored else tx.insert(troubles, row | {"id": self._id})
        elif stored:
            tx.delete(troubles, stored)

    def _sighting(self, assignment: Assignment) -> Sighting:
        owner, standby = self._agents[assignment.owner], self._agents.get(assignment.standby or "")
        own = [port for port in self._ports if port["host_id"] == owner.host_id]
        errors = [port["status_description"] or "" for port in own if port["status"] == "ERROR"]
        is_active = any(port["status"] == "ACTIVE" for port in own)
        # An agent that is stuck reports no failure, and what it has not built by now it will not.
        is_stalled = bool(own) and not is_active and is_stuck(self._tx.get(nsdb_hosts, owner.host_id))
        errors += ["Its host's agent is stuck."] * is_stalled
        failures = self._failures(owner.host_id)
        self._reasons += filter(None, [*errors, failures.get(self._id)])
        self._reasons += ["Its host gives no reason."] * bool(errors)
        return Sighting(
            assignment,
            is_active=is_active and not errors,
            is_down=bool(errors),
            owner_fails=bool(errors) or self._id in failures,
            owner_builds_others=not (standby or is_stalled)
            and any(id not in failures for id in self._other_work(assignment.owner)),
            standby_is_built=bool(standby and own) and all(port["standby_ready"] for port in own),
            standby_fails=standby is not None
            and (any(port["standby_failure"] for port in own) or self._id in self._failures(standby.host_id)),
            standby_is_refused=bool(standby and refusals(standby, self._needs)),
        )

    def _failures(self, host_id: str) -> dict[str, str]:
        (condition,) = self._tx.values(_CONDITION, host=host_id)
        return {each["work_id"]: each["text"] for each in condition.get("failures", ())}

    def _other_work(self, agent_id: str) -> Iterator[str]:
        return (id for id in self._tx.values(_WORK_OF, agent=agent_id) if id != self._id)


def fails_everywhere(blame: str) -> str:
    return f"fails on every host that has tried it: {blame}"
