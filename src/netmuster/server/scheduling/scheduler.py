"""Commits placements. They are made inside the transaction that calls for them, so no plan is ever stale."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from netmuster.extensions.server.collection import Resource
from netmuster.extensions.server.plugin import ServicePlugin, Watcher
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.extensions.server.work import Work
from netmuster.model.placement import Candidate, Needs
from netmuster.scheduler.placement import Demand, place
from netmuster.scheduler.rules import HARD_RULES, VITAL_RULES, refusals
from netmuster.server.resources import port_binding
from netmuster.server.scheduling.explanation import explain
from netmuster.server.scheduling.fleet import candidates
from netmuster.server.store.tables import bindings, ports, workloads

# Long enough for a script to follow its "remove" with an "add".
HOLD_SECONDS = 60


class Scheduler:
    def __init__(self, plugins: Sequence[ServicePlugin]) -> None:
        self.work = {each.resource: each for plugin in plugins for each in plugin.work}
        self._rules = [rule for plugin in plugins for rule in plugin.rules]
        self.fleet_changed = False  # Tells `Backlog` that waiting work is worth another try.

    def bindings(self, tx: Transaction, id: str) -> list[Row]:
        return tx.find(bindings, resource_id=id)

    def explain(self, tx: Transaction, resource: str, row: Row) -> Row:
        return explain(tx, self.work[resource], row, self.needs(tx, resource, row))

    def needs(self, tx: Transaction, resource: str, row: Row) -> Needs:
        with tx.elevated():
            own = self.work[resource].needs(tx, row)
        required = (port["required_extensions"] for port in tx.find(ports, work_id=row["id"]))
        rules = (partial(rule, tx, resource, row) for rule in self._rules)
        return replace(own, extensions=own.extensions.union(*required), rules=(*own.rules, *rules))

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
            bound, suited = self._place(tx, work, row, 0 if held else replicas, workload["shunned_agent_id"])
            tx.update(
                workloads,
                workload,
                {"waiting": suited < replicas, "held_until": workload["held_until"] if held else None},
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

    def _place(
        self, tx: Transaction, work: Work, row: Row, replicas: int, shunned: str | None
    ) -> tuple[list[Row], int]:
        """The bindings, and how many of them are on an agent that suits."""
        needs, bound = self.needs(tx, work.resource, row), self.bindings(tx, row["id"])
        if len(bound) >= replicas and not (needs.physical_networks or needs.extensions or needs.rules):
            return bound, len(bound)
        fleet = candidates(tx, work.agent)
        holders = [agent for agent in fleet if any(binding["agent_id"] == agent.id for binding in bound)]
        suited = frozenset(agent.id for agent in holders if not refusals(agent, needs, HARD_RULES))
        choices = place(Demand(replicas, needs, suited, shunned), fleet)
        # With nowhere better to go, a router that only lacks its firewall stays, and just those ports are shut.
        makeshift = [
            agent.id for agent in holders if agent.id not in suited and not refusals(agent, needs, VITAL_RULES)
        ]
        staying = {*suited, *makeshift[len(choices) :]}
        for binding in bound:
            if binding["agent_id"] not in staying:
                tx.delete(bindings, binding)
        kept = [binding for binding in bound if binding["agent_id"] in staying]
        return kept + [_bind(tx, row["id"], each.agent, each.reason) for each in choices], len(suited) + len(choices)

    def watchers(self, collections: Sequence[object]) -> list[tuple[str, Watcher]]:
        placed = [each for each in collections if isinstance(each, Resource) and each.name in self.work]
        return [
            ("agents", self._follow_agent),
            ("ports", self._follow_port),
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
        elif (
            before and after and before["configurations"].get("extensions") != after["configurations"].get("extensions")
        ):
            self.fleet_changed = True
            self._settle_all(tx, tx.find(bindings, agent_id=after["id"]))

    def _follow_port(self, tx: Transaction, before: Row | None, after: Row | None) -> None:
        if before and after and after["work_id"] and before["required_extensions"] != after["required_extensions"]:
            self._settle_all(tx, self.bindings(tx, after["work_id"])[:1])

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
