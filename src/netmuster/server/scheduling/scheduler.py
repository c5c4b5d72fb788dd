"""Commits placements. They are made inside the transaction that calls for them, so no plan is ever stale."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from netmuster.extensions.server.plugin import ServicePlugin
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.placement import Candidate, Needs
from netmuster.scheduler.assignments import Assignment, assign_owners, could_stand_further_off
from netmuster.scheduler.placement import Demand
from netmuster.scheduler.troubles import remedy
from netmuster.server.networks.zones import HINTS
from netmuster.server.scheduling import dormant
from netmuster.server.scheduling.assignments import Assignments
from netmuster.server.scheduling.explanation import explain
from netmuster.server.scheduling.fleet import Fleet
from netmuster.server.scheduling.troubles import Trouble
from netmuster.server.store import events
from netmuster.server.store.tables import bindings, fleet_state, nsdb_hosts, ports, troubles, workloads

# Long enough for a script to follow its "remove" with an "add".
HOLD_SECONDS = 60
# After a failover, new standbys wait until the takeover has had the machines to itself.
_BREATHING_SECONDS = 0.5
_RETRY_SECONDS = 1

Edit = Callable[[list[Assignment]], list[Assignment]]


class Scheduler:
    def __init__(self, plugins: Sequence[ServicePlugin]) -> None:
        self.work = {each.resource: each for plugin in plugins for each in plugin.work}
        self._rules = [rule for plugin in plugins for rule in plugin.rules]

    def bindings(self, tx: Transaction, id: str) -> list[Row]:
        return tx.find(bindings, resource_id=id)

    def explain(self, tx: Transaction, resource: str, row: Row) -> Row:
        return explain(tx, self.work[resource], row, self.needs(tx, resource, row))

    def needs(self, tx: Transaction, resource: str, row: Row) -> Needs:
        with tx.elevated():
            own = self.work[resource].needs(tx, row)
        if self.work[resource].takes_zone_hints:
            own = replace(own, zones=frozenset(row[HINTS]) or own.zones)
        required = (port["required_extensions"] for port in tx.find(ports, work_id=row["id"]))
        rules = (partial(rule, tx, resource, row) for rule in self._rules)
        return replace(own, extensions=own.extensions.union(*required), rules=(*own.rules, *rules))

    def settle(self, tx: Transaction, resource: str, id: str) -> None:
        with tx.elevated():
            if tx.find(workloads, id=id) or self.work[resource].is_due(tx, tx.load(resource, id)):
                self._assign(tx, _workload(tx, resource, id), Fleet(tx), has_changed=True)

    def review(self, tx: Transaction, ids: Iterable[str], is_urgent: bool = False) -> None:
        """For resources that are as they were, in a fleet that is not. When it is urgent, standbys come later."""
        fleet = Fleet(tx)
        for id in dict.fromkeys(ids):
            workload = tx.first(workloads, id=id)
            if workload and workload["resource"] in self.work:
                self._assign(tx, _breathing(tx, workload) if is_urgent else workload, fleet)
            elif workload:
                dormant.review(tx, workload)

    def review_apart(self, tx: Transaction, ids: Iterable[str], is_urgent: bool = False) -> None:
        """For many tenants' work at once. One whose plugin raises stays as it is, and the backlog tries it again."""
        review, name = partial(self.review, is_urgent=is_urgent), "Scheduling {}".format
        for id in tx.registry.set_aside.run_batch(tx, list(dict.fromkeys(ids)), review, name):
            tx.note(workloads, id, urgent=False, retry_at=tx.now + _RETRY_SECONDS)

    def review_failures_apart(self, tx: Transaction, ids: Sequence[str], may_move: bool = False) -> None:
        """What may be moved is due until it has been reviewed, and so needs no other retry."""

        def judge(tx: Transaction, ids: Sequence[str]) -> None:
            for id in ids:
                self.review_failures(tx, id, may_move)

        tx.registry.set_aside.run_batch(tx, ids, judge, "Judging the failures of {}".format, retry=not may_move)

    def resume(self, tx: Transaction, ids: Iterable[str]) -> None:
        """For work with no host, which may have lost its last one while its plugin was switched off."""
        for workload in (each for id in ids for each in tx.find(workloads, id=id)):
            if workload["resource"] in self.work:
                self.settle(tx, workload["resource"], workload["id"])

    def review_failures(self, tx: Transaction, id: str, may_move: bool = False) -> None:
        """Works out whose fault it is if this fails, and with `may_move`, tries another host if it is time to."""
        workload = tx.first(workloads, id=id)
        if workload is None or workload["resource"] not in self.work:
            tx.delete(troubles, {"id": id})
            return
        work, fleet = self.work[workload["resource"]], Fleet(tx)
        with tx.elevated():
            row = tx.load(work.resource, id)
        agents, needs = fleet.of(work.agent), self.needs(tx, work.resource, row)
        assignments = [
            assignment for assignment in Assignments(tx, work, row, fleet).read() if assignment.owner in agents
        ]
        trouble = Trouble(tx, id, assignments, agents, needs)
        changed, history = assignments, trouble.finding.history
        if may_move and work.fails_over(tx.settings, row) and not tx.find(fleet_state)[0]["brake"]:
            changed, history = remedy(trouble.finding, assignments, needs, agents, tx.now)
        trouble.record(history)
        if changed != assignments:
            self.edit(tx, id, lambda _: changed, fleet)

    def edit(self, tx: Transaction, id: str, edit: Edit, fleet: Fleet) -> None:
        """Changes a resource's assignments as told. What follows from that is worked out as ever."""
        self._assign(tx, tx.get(workloads, id), fleet, edit)

    def accept_takeover(self, tx: Transaction, binding: Row, at: float, fleet: Fleet) -> None:
        """Its standby serves it already."""
        workload, loser = tx.get(workloads, binding["resource_id"]), tx.get(nsdb_hosts, binding["host_id"])["name"]
        reason = f"it was the standby, and took over when {loser} stopped answering its peers"
        heir = Assignment(binding["id"], binding["standby_agent_id"], None, reason, taken_at=at)
        self._assign(tx, _breathing(tx, workload), fleet, lambda all: [heir if it.id == heir.id else it for it in all])

    def bind_by_hand(self, tx: Transaction, resource: str, row: Row, agent: Candidate) -> None:
        assignment = Assignment(None, agent.id, reason="an administrator put it there")
        tx.update(workloads, _workload(tx, resource, row["id"]), {"held_until": None})
        events.record_move(tx, resource, row, None, agent.host_id, assignment.reason)
        self.edit(tx, row["id"], lambda assignments: [*assignments, assignment], Fleet(tx))

    def unbind_by_hand(self, tx: Transaction, resource: str, binding: Row) -> None:
        id, until = binding["resource_id"], tx.now + HOLD_SECONDS
        tx.note(workloads, id, held_until=until, retry_at=until, shunned_agent_id=binding["agent_id"])
        events.record_move(tx, resource, tx.load(resource, id), binding["host_id"], None, "an administrator took it")
        self.edit(
            tx,
            id,
            lambda assignments: [assignment for assignment in assignments if assignment.id != binding["id"]],
            Fleet(tx),
        )

    def _assign(
        self, tx: Transaction, workload: Row, fleet: Fleet, edit: Edit = list, has_changed: bool = False
    ) -> None:
        work, shunned = self.work[workload["resource"]], workload["shunned_agent_id"]
        held_until, retry_at = _if_pending(tx, workload["held_until"]), _if_pending(tx, workload["retry_at"])
        with tx.elevated():
            row = tx.load(work.resource, workload["id"])
            stored, needs = Assignments(tx, work, row, fleet), self.needs(tx, work.resource, row)
            replicas = work.replicas(tx.settings) if work.is_due(tx, row) and not held_until else 0
            agents, may_fail_over = fleet.of(work.agent), work.fails_over(tx.settings, row)
            demand = Demand(replicas, needs, shunned=shunned)
            outcome = assign_owners(edit(stored.read()), demand, agents, may_fail_over)

            if stored.write(outcome.assignments) or has_changed:
                if work.exclusive:
                    stored.gather_ports()
                work.after_placement(tx, row, stored.bindings)

            # Work with no ports yet has nothing to keep warm.
            wants_standbys = may_fail_over and bool(tx.find(ports, work_id=row["id"]))
            # While a retry is pending, either the agent that it was taken from is barred, or all are.
            barred = None if not wants_standbys or (retry_at and not shunned) else [shunned] if retry_at else []
            assignments = [it if wants_standbys or it.is_moving else replace(it, standby=None) for it in stored.read()]
            stored.write(assignments := stored.with_standbys(assignments, needs, barred))
            stored.back_ports(may_fail_over)

        is_short = outcome.lacks_owners or (
            wants_standbys and any(not it.standby or could_stand_further_off(it, needs, agents) for it in assignments)
        )
        tx.note(
            workloads,
            row["id"],
            waiting=is_short,
            urgent=False,
            held_until=held_until,
            retry_at=retry_at or held_until,
            shunned_agent_id=shunned,
        )


def _workload(tx: Transaction, resource: str, id: str) -> Row:
    return tx.first(workloads, id=id) or tx.insert(workloads, {"id": id, "resource": resource})


def _breathing(tx: Transaction, workload: Row) -> Row:
    return workload | {"retry_at": tx.now + _BREATHING_SECONDS, "shunned_agent_id": None}


def _if_pending(tx: Transaction, at: float | None) -> float | None:
    """One further off than any that is ever set means that the clock has stepped back."""
    return at if at and tx.now < at <= tx.now + HOLD_SECONDS else None
