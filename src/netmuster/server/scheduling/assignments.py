"""A resource's assignments in the database: its bindings, and the ports that go where they do."""

from collections.abc import Iterable, Sequence
from functools import partial

from netmuster.extensions.server.transaction import Row, Transaction, timestamp
from netmuster.extensions.server.work import Work
from netmuster.model.placement import Needs
from netmuster.scheduler.assignments import Assignment, assign_standbys
from netmuster.server.networks import port_binding
from netmuster.server.scheduling import tallies
from netmuster.server.scheduling.fleet import Fleet
from netmuster.server.store import events
from netmuster.server.store.holds import WORK_MOVED
from netmuster.server.store.tables import bindings, handovers, ports


class Assignments:
    """Those of one resource, for one transaction."""

    def __init__(self, tx: Transaction, work: Work, row: Row, fleet: Fleet) -> None:
        self._tx, self._work, self._row, self._fleet = tx, work, row, fleet
        self.bindings = tx.find(bindings, resource_id=row["id"])

    def read(self) -> list[Assignment]:
        moving = {each["binding_id"] for each in self._tx.find(handovers, resource_id=self._row["id"])}
        agents = self._fleet.of(self._work.agent)

        def assignment(it: Row) -> Assignment:
            standby = agents.get(it["standby_agent_id"])
            is_broken = bool(standby and standby.has_faults and not is_standby_built(self._tx, it))
            return Assignment(
                it["id"], it["agent_id"], it["standby_agent_id"], it["reason"], it["id"] in moving, is_broken
            )

        return list(map(assignment, self.bindings))

    def write(self, assignments: Sequence[Assignment]) -> bool:
        """Returns whether any owner has changed."""
        tx, earlier = self._tx, {binding["id"]: binding for binding in self.bindings}
        owners = {binding["id"]: binding["agent_id"] for binding in self.bindings}
        for id in earlier.keys() - {assignment.id for assignment in assignments}:
            tx.delete(bindings, earlier[id])
            self._count(earlier[id]["agent_id"], -1)
        self.bindings = [self._store(assignment, earlier.get(assignment.id)) for assignment in assignments]
        return owners != {binding["id"]: binding["agent_id"] for binding in self.bindings}

    def with_standbys(
        self, assignments: Sequence[Assignment], needs: Needs, barred: Iterable[str | None] | None
    ) -> list[Assignment]:
        backing = partial(tallies.backing, self._tx)
        return assign_standbys(assignments, needs, self._fleet.of(self._work.agent), barred, backing)

    def gather_ports(self) -> None:
        """For work with one replica, which all of its ports share."""
        for port in self._tx.find(ports, work_id=self._row["id"]):
            port_binding.move(self._tx, port, self.bindings[0]["host_id"] if self.bindings else None)

    def back_ports(self, may_fail_over: bool) -> None:
        standbys = {binding["host_id"]: binding["standby_host_id"] for binding in self.bindings}
        for port in self._tx.find(ports, work_id=self._row["id"]):
            port_binding.back(self._tx, port, standbys.get(port["host_id"]), may_fail_over)

    def _store(self, assignment: Assignment, binding: Row | None) -> Row:
        if binding and (binding["agent_id"], binding["standby_agent_id"]) == (assignment.owner, assignment.standby):
            return binding
        tx, agents = self._tx, self._fleet.of(self._work.agent)
        owner, standby = agents[assignment.owner], agents[assignment.standby].host_id if assignment.standby else None
        columns: Row = {"agent_id": owner.id, "host_id": owner.host_id, "reason": assignment.reason}
        columns |= {"standby_agent_id": assignment.standby, "standby_host_id": standby}
        if binding is None:
            self._count(owner.id, 1)
            return tx.insert(bindings, columns | {"resource_id": self._row["id"]})
        if binding["agent_id"] != owner.id:
            has_failed = assignment.taken_at or (binding["agent_id"] in agents and agents[binding["agent_id"]].failure)
            if has_failed:
                tx.signals.add(WORK_MOVED)
            self._count(owner.id, 1)
            self._count(binding["agent_id"], -1)
            columns["created_at"] = timestamp(assignment.taken_at or tx.now)
            for port in tx.find(ports, work_id=self._row["id"], host_id=binding["host_id"]):
                port_binding.move(tx, port, owner.host_id, failed_over_at=tx.now if has_failed else None)
            hosts = binding["host_id"], owner.host_id
            events.record_move(tx, self._work.resource, self._row, *hosts, assignment.reason, assignment.taken_at)
        return tx.update(bindings, binding, columns)

    def _count(self, agent_id: str, change: int) -> None:
        self._fleet.of(self._work.agent).add_load(agent_id, change)


def standby_failure(tx: Transaction, binding: Row) -> str | None:
    own = tx.find(ports, work_id=binding["resource_id"], host_id=binding["host_id"])
    return next((port["standby_failure"] for port in own if port["standby_failure"]), None)


def is_standby_built(tx: Transaction, binding: Row) -> bool:
    own = tx.find(ports, work_id=binding["resource_id"], host_id=binding["host_id"])
    return bool(binding["standby_agent_id"]) and all(port["standby_ready"] for port in own)
