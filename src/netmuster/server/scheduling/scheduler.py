"""Commits placements. They are made inside the transaction that calls for them, so no plan is ever stale."""

from collections.abc import Iterable, Sequence

from netmuster.extensions.server.collection import Resource
from netmuster.extensions.server.plugin import Watcher
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.extensions.server.work import Work
from netmuster.model.placement import Candidate
from netmuster.scheduler.placement import Demand, place
from netmuster.scheduler.rules import HARD_RULES, refusals
from netmuster.server.resources import port_binding
from netmuster.server.scheduling.explanation import explain
from netmuster.server.scheduling.fleet import candidates
from netmuster.server.store.tables import bindings, ports, workloads

# Long enough for a script to follow its "remove" with an "add".
HOLD_SECONDS = 60


class Scheduler:
    def __init__(self, work: Iterable[Work]) -> None:
        self.work = {each.resource: each for each in work}
        self.fleet_changed = False  # Tells `Backlog` that waiting work is worth another try.

    def bindings(self, tx: Transaction, id: str) -> list[Row]:
        return tx.find(bindings, resource_id=id)

    def explain(self, tx: Transaction, resource: str, row: Row) -> Row:
        return explain(tx, self.work[resource], row)

    def settle(self, tx: Transaction, resource: str, id: str) -> None:
        work = self.work[resource]
        with tx.elevated():
            row = tx.load(resource, id)
            is_due = work.is_due(tx, row)
            if not is_due and not tx.find(workloads, id=id):
                return
            workload = _workload(tx, resource, id)
            held = (workload["held_until"] or 0) > tx.now
            replicas = work.replicas(tx.settings) if is_due else 0
            bound = self._place(tx, work, row, 0 if held else replicas, workload["shunned_agent_id"])
            tx.update(
                workloads,
                workload,
                {"waiting": len(bound) < replicas, "held_until": workload["held_until"] if held else None},
            )
            if work.exclusive:
                for port in tx.find(ports, work_id=id):
                    port_binding.move(tx, port, bound[0]["host_id"] if bound else None)
            work.follow(tx, row, bound)

    def bind_by_hand(self, tx: Transaction, resource: str, id: str, agent: Candidate) -> None:
        tx.update(workloads, _workload(tx, resource, id), {"held_until": None})
        _bind(tx, id, agent, "an administrator put it there")
        self.settle(tx, resource, id)

    def unbind_by_hand(self, tx: Transaction, resource: str, binding: Row) -> None:
        id = binding["resource_id"]
        tx.note(workloads, id, held_until=tx.now + HOLD_SECONDS, shunned_agent_id=binding["agent_id"])
        tx.delete(bindings, binding)
        self.settle(tx, resource, id)

    def _place(self, tx: Transaction, work: Work, row: Row, replicas: int, shunned: str | None) -> list[Row]:
        needs, bound = work.needs(tx, row), self.bindings(tx, row["id"])
        if len(bound) >= replicas and not needs.physical_networks:
            return bound
        fleet = candidates(tx, work.agent)
        able = {agent.id for agent in fleet if not refusals(agent, needs, HARD_RULES)}
        for binding in bound:
            if binding["agent_id"] not in able:  # Such as a router that was given a gateway its host cannot reach.
                tx.delete(bindings, binding)
        kept = [binding for binding in bound if binding["agent_id"] in able]
        demand = Demand(replicas, needs, frozenset(binding["agent_id"] for binding in kept), shunned)
        return kept + [_bind(tx, row["id"], choice.agent, choice.reason) for choice in place(demand, fleet)]

    def watchers(self, collections: Sequence[object]) -> list[tuple[str, Watcher]]:
        placed = [each for each in collections if isinstance(each, Resource) and each.name in self.work]
        return [
            ("agents", self._follow_agent),
            ("nsdb_hosts", self._follow_host),
            ("tunnel_zone_hosts", self._follow_membership),
            *((each.table.name, _forget) for each in placed),
        ]

    def _follow_agent(self, tx: Transaction, before: Row | None, after: Row | None) -> None:
        def standing(agent: Row | None) -> object:
            return agent and [agent[key] for key in ("alive", "admin_state_up", "deleted", "availability_zone")]

        self.fleet_changed |= standing(before) != standing(after)
        if after and after["deleted"]:
            self._place_elsewhere(tx, tx.find(bindings, agent_id=after["id"]))

    def _follow_host(self, tx: Transaction, before: Row | None, after: Row | None) -> None:
        if before and after and before["physical_networks"] != after["physical_networks"]:
            self.fleet_changed = True
            self._settle_all(tx, tx.find(bindings, host_id=after["id"]))

    def _follow_membership(self, tx: Transaction, before: Row | None, after: Row | None) -> None:
        self.fleet_changed = True
        if before and after is None:
            evicted = tx.find(bindings, host_id=before["host_id"])
            tx.when_gone(before, lambda: self._place_elsewhere(tx, evicted))

    def _place_elsewhere(self, tx: Transaction, lost: list[Row]) -> None:
        for binding in lost:
            tx.delete(bindings, binding)
        self._settle_all(tx, lost)

    def _settle_all(self, tx: Transaction, affected: list[Row]) -> None:
        for binding in affected:
            workload = tx.get(workloads, binding["resource_id"])
            if workload["resource"] in self.work:  # Its plugin may have been switched off.
                self.settle(tx, workload["resource"], workload["id"])


def _workload(tx: Transaction, resource: str, id: str) -> Row:
    return tx.first(workloads, id=id) or tx.insert(workloads, {"id": id, "resource": resource})


def _bind(tx: Transaction, id: str, agent: Candidate, reason: str) -> Row:
    return tx.insert(bindings, {"resource_id": id, "agent_id": agent.id, "host_id": agent.host_id, "reason": reason})


def _forget(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before and after is None:
        for binding in tx.find(bindings, resource_id=before["id"]):
            tx.delete(bindings, binding)
        tx.delete(workloads, before)
