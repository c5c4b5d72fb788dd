"""Which moves a relocation still calls for, worked out afresh from the fleet as it is."""

from collections.abc import Iterator
from dataclasses import replace

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.extensions.server.work import Work
from netmuster.model.errors import Conflict
from netmuster.scheduler.moves import Movable, Move, plan_drain, plan_rebalance
from netmuster.scheduler.rules import refusals
from netmuster.scheduler.seats import Seat
from netmuster.server.scheduling.fleet import Fleet
from netmuster.server.scheduling.scheduler import Scheduler
from netmuster.server.store.tables import bindings, nsdb_hosts, workloads


def plan(tx: Transaction, scheduler: Scheduler, relocation: Row, fleet: Fleet) -> list[Move]:
    moves = []
    for work in scheduler.work.values():
        agents = list(fleet.of(work.agent).values())
        match relocation["kind"]:
            case "drain":
                moves += plan_drain(list(_movable(tx, scheduler, work, host_id=relocation["host_id"])), agents)
            case "rebalance":
                moves += plan_rebalance(list(_movable(tx, scheduler, work)), agents)
            case _:
                moves += _by_hand(tx, scheduler, work, relocation, fleet)
    return moves


def describe(tx: Transaction, move: Move) -> Row:
    id = move.what.resource_id
    resource, source = tx.get(workloads, id)["resource"], tx.get(bindings, str(move.what.seat.id))["host_id"]
    return {
        "resource": resource,
        "resource_id": id,
        "name": tx.load(resource, id)["name"],
        "from": tx.get(nsdb_hosts, source)["name"],
        "to": move.target.host if move.target else None,
    }


def _by_hand(tx: Transaction, scheduler: Scheduler, work: Work, relocation: Row, fleet: Fleet) -> list[Move]:
    """As with the scheduler API, zone hints do not bind an administrator."""
    seats = list(_movable(tx, scheduler, work, resource_id=relocation["resource_id"]))
    agents = fleet.of(work.agent)
    target = next((agent for agent in agents.values() if agent.host_id == relocation["host_id"]), None)
    if not seats or (target and any(each.seat.owner == target.id for each in seats)):
        return []
    if target is None:
        raise Conflict("AgentNotEligible", f"That host has no {work.agent.agent_type}.")
    chosen = max(seats, key=lambda each: (each.seat.standby == target.id, agents[each.seat.owner].load))
    if reasons := refusals(target, replace(chosen.needs, zones=frozenset())):
        raise Conflict(
            "AgentNotEligible", f"The {work.agent.agent_type} of {target.host} cannot take it: {'; '.join(reasons)}."
        )
    return [Move(chosen, target)]


def _movable(tx: Transaction, scheduler: Scheduler, work: Work, **where: str) -> Iterator[Movable]:
    own = bindings.select().filter_by(**where).join(workloads).where(workloads.c.resource == work.resource)
    for binding in tx.rows(own.order_by(bindings.c.resource_id)):
        id = binding["resource_id"]
        siblings = () if work.exclusive else (each["agent_id"] for each in scheduler.bindings(tx, id))
        yield Movable(
            id,
            Seat(binding["id"], binding["agent_id"], binding["standby_agent_id"]),
            scheduler.needs(tx, work.resource, tx.load(work.resource, id)),
            frozenset(siblings) - {binding["agent_id"]},
        )
