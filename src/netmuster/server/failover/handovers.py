"""One planned move, from preparing its target to letting its source go. Each step is on disk before it is acted on."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import msgspec

from netmuster.extensions.server.publisher import Publisher
from netmuster.extensions.server.publishing import Item, host_topic
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.link import Status
from netmuster.model.wanted import Handover
from netmuster.scheduler.assignments import Assignment
from netmuster.scheduler.handover import Situation, Step, advance
from netmuster.scheduler.moves import Move
from netmuster.scheduler.rules import refusals
from netmuster.server.failover import relays
from netmuster.server.scheduling.assignments import is_standby_built, standby_failure
from netmuster.server.scheduling.fleet import Fleet
from netmuster.server.scheduling.scheduler import Scheduler
from netmuster.server.store.tables import bindings, handovers, nsdb_hosts, workloads

_HOLDUP_SECONDS = 3
_LULL_SECONDS = 0.15  # For the hosts to finish with the last step, so that the switch finds them idle.
_TASKS: dict[int, tuple[str, Literal["pack", "pack the rest", "unpack"]]] = {
    Step.PACK: ("source_id", "pack"),
    Step.UNPACK: ("target_id", "unpack"),
    Step.PACK_REST: ("source_id", "pack the rest"),
    Step.UNPACK_REST: ("target_id", "unpack"),
}


def _publish(tx: Transaction, row: Row) -> Iterator[Item]:
    for end in ("source_id", "target_id") if row["step"] < Step.LINGER else ():
        value = Handover(row["id"], row["resource_id"], row["agent_type"], 0, "wait")
        if (turn := _TASKS.get(row["step"])) and turn[0] == end:
            value = msgspec.structs.replace(value, step=row["step"], task=turn[1], state=row["state"])
        yield Item(host_topic(row[end]), value)


def _take_status(tx: Transaction, host_id: str, status: Status) -> None:
    row = tx.first(handovers, id=status.id, step=status.epoch)
    if row and status.state == "ACTIVE" and row["step"] in _TASKS and row[_TASKS[row["step"]][0]] == host_id:
        state = (status.data or {}).get("state")
        _go_to(tx, row, Step(row["step"] + 1), state if isinstance(state, str) else "")


PUBLISHER = Publisher(Handover.kind, handovers, _publish, take_status=_take_status)


class Handovers:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    def begin(self, tx: Transaction, relocation: Row, move: Move, fleet: Fleet) -> None:
        assert move.target
        target, binding = move.target, tx.get(bindings, str(move.what.assignment.id))
        work = self._scheduler.work[tx.get(workloads, binding["resource_id"])["resource"]]
        ends = {"source_id": binding["host_id"], "target_id": target.host_id, "agent_type": work.agent.agent_type}
        what = {"relocation_id": relocation["id"], "binding_id": binding["id"], "resource_id": binding["resource_id"]}
        is_relayed = relocation["grace_time"] > 0 and relays.is_possible(
            tx, binding["resource_id"], binding["agent_id"], target.id
        )
        progress = {"step": int(Step.PREPARE), "since": tx.now, "state": "", "is_relayed": is_relayed}
        tx.insert(handovers, ends | what | progress)

        def prepare(assignment: Assignment) -> Assignment:
            if assignment.id == binding["id"]:
                return replace(assignment, standby=target.id)
            return replace(assignment, standby=None) if assignment.standby == target.id else assignment

        self._scheduler.edit(tx, binding["resource_id"], lambda assignments: list(map(prepare, assignments)), fleet)

    def push(self, tx: Transaction, wave: list[Row], reason: str, is_braked: bool, grace_time: int) -> dict[str, Step]:
        """Takes each move as far as it can go now. Returns the steps that were begun, by resource."""
        fleet, begun = Fleet(tx), {}
        is_ready = all(row["step"] >= Step.READY and abs(tx.now - row["since"]) > _LULL_SECONDS for row in wave)
        for row in wave:
            binding, source = tx.first(bindings, id=row["binding_id"]), tx.first(nsdb_hosts, id=row["source_id"])
            situation = Situation(
                is_as_planned=bool(binding and self._is_as_planned(tx, row, binding, fleet)),
                standby_is_built=bool(binding and is_standby_built(tx, binding)),
                source_is_alive=bool(source and source["alive"]),
                wave_is_ready=is_ready,
                is_braked=is_braked,
                waited=abs(tx.now - row["since"]),
                standby_has_failed=bool(binding and standby_failure(tx, binding)),
                can_relay=bool(binding and self._can_relay(tx, row, binding, fleet)),
                open_connections=row["open_connections"],
                grace_time=grace_time,
            )
            step = advance(Step(row["step"]), situation)
            if step != row["step"]:
                begun[row["resource_id"]] = step
            if step >= Step.DONE:
                self.end(tx, row)
            elif step != row["step"]:
                _go_to(tx, row, step)
                if step == Step.PACK_REST:
                    caveat = "" if situation.source_is_alive else ", with no agent there to hand its connections over"
                    self._switch(tx, row, reason + caveat, fleet)
        return begun

    def holdup(self, tx: Transaction, wave: list[Row]) -> str | None:
        for row in (each for each in wave if tx.now - each["since"] > _HOLDUP_SECONDS and each["step"] != Step.READY):
            end, task = _TASKS.get(row["step"], ("target_id", ""))
            for host in tx.find(nsdb_hosts, id=row[end]):
                work = "copy the connections of" if task else "build"
                failures = host["condition"].get("failures", ())
                causes = [it["text"] for it in failures if it["work_id"] == row["resource_id"]] or host["problems"]
                return " ".join([f"{host['name']} has yet to {work} {row['resource_id']}.", *causes[:1]])
        return None

    def end(self, tx: Transaction, row: Row) -> None:
        tx.delete(handovers, row)
        self._scheduler.review(tx, [row["resource_id"]])

    def _is_as_planned(self, tx: Transaction, row: Row, binding: Row, fleet: Fleet) -> bool:
        if (binding["host_id"], binding["standby_host_id"]) != (row["source_id"], row["target_id"]):
            return False
        resource = tx.get(workloads, row["resource_id"])["resource"]
        if resource not in self._scheduler.work:
            return False
        needs = self._scheduler.needs(tx, resource, tx.load(resource, row["resource_id"]))
        target = fleet.of(self._scheduler.work[resource].agent)[binding["standby_agent_id"]]
        return not refusals(target, replace(needs, zones=frozenset()))

    def _can_relay(self, tx: Transaction, row: Row, binding: Row, fleet: Fleet) -> bool:
        """A source goes on forwarding while its agent restarts. One that has failed must make way for a standby."""
        has_switched = (binding["host_id"], binding["standby_host_id"]) == (row["target_id"], row["source_id"])
        if not (row["is_relayed"] and has_switched):
            return False
        work = self._scheduler.work.get(tx.get(workloads, row["resource_id"])["resource"])
        source = work and fleet.of(work.agent).get(binding["standby_agent_id"])
        return bool(source and not source.failure and (source.alive or row["open_connections"] is not None))

    def _switch(self, tx: Transaction, row: Row, reason: str, fleet: Fleet) -> None:
        def swap(assignment: Assignment) -> Assignment:
            is_it = assignment.id == row["binding_id"] and assignment.standby
            return (
                replace(assignment, owner=str(assignment.standby), standby=assignment.owner, reason=reason)
                if is_it
                else assignment
            )

        self._scheduler.edit(tx, row["resource_id"], lambda assignments: list(map(swap, assignments)), fleet)


def _go_to(tx: Transaction, row: Row, step: Step, state: str = "") -> None:
    tx.update(handovers, row, {"step": int(step), "since": tx.now, "state": state})
