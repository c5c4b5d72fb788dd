"""Which moves a relocation still calls for, worked out afresh from the fleet as it is."""

from collections.abc import Iterator
from dataclasses import replace

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.extensions.server.work import Work
from netmuster.model.errors import Conflict
from netmuster.scheduler.assignments import Assignment
from netmuster.scheduler.moves import Movable, Move, plan_drain, plan_rebalance
from netmuster.scheduler.rules import refusals
from netmuster.server.scheduling import dormant
from netmuster.server.scheduling.assignments import is_standby_built
from netmuster.server.scheduling.blame import broken_work
from netmuster.server.scheduling.fleet import Fleet
from netmuster.server.scheduling.scheduler import Scheduler
from netmuster.server.scheduling.troubles import fails_everywhere
from netmuster.server.store.tables import bindings, nsdb_hosts, workloads


def plan(tx: Transaction, scheduler: Scheduler, relocation: Row, fleet: Fleet) -> list[Move]:
    if relocation["kind"] == "move" and dormant.is_dormant(tx, relocation["resource_id"]):
        raise Conflict("NotMovable", f"{relocation['resource_id']} cannot be moved, since {dormant.CAUSE}.")
    moves, stuck = [], unmovable(tx)
    for work in scheduler.work.values():
        agents = list(fleet.of(work.agent).values())
        match relocation["kind"]:
            case "drain":
                leaving = _movable(tx, scheduler, work, host_id=relocation["host_id"])
                moves += plan_drain([each for each in leaving if each.resource_id not in stuck], agents)
            case "rebalance":
                placed = _movable(tx, scheduler, work)
                moves += plan_rebalance([each for each in placed if each.resource_id not in stuck], agents)
            case _:
                moves += _by_hand(tx, scheduler, work, relocation, fleet)
    return moves


def unmovable(tx: Transaction) -> dict[str, str]:
    """By id, why no host can build it. A planned move begins with that."""
    return {
        id: blame
        for id, blame in broken_work(tx).items()
        if not any(is_standby_built(tx, binding) for binding in tx.find(bindings, resource_id=id))
    }


def left_behind(tx: Transaction, host_id: str) -> list[Row]:
    """The work on a host that a drain cannot move, as `describe` has it."""
    stuck, left = unmovable(tx), []
    for binding in tx.find(bindings, host_id=host_id):
        if dormant.is_dormant(tx, id := binding["resource_id"]):
            left.append(_described(tx, binding) | {"to": None, "obstacle": f"{dormant.CAUSE.capitalize()}."})
        elif id in stuck:
            left.append(_described(tx, binding) | {"to": None, "obstacle": f"It {fails_everywhere(stuck[id])}"})
    return left


def describe(tx: Transaction, move: Move) -> Row:
    binding = tx.get(bindings, str(move.what.assignment.id))
    return _described(tx, binding) | {"to": move.target.host if move.target else None, "obstacle": None}


def _described(tx: Transaction, binding: Row) -> Row:
    id = binding["resource_id"]
    resource = tx.get(workloads, id)["resource"]
    return {
        "resource": resource,
        "resource_id": id,
        "name": "" if dormant.is_dormant(tx, id) else tx.load(resource, id)["name"],
        "from": tx.get(nsdb_hosts, binding["host_id"])["name"],
    }


def _by_hand(tx: Transaction, scheduler: Scheduler, work: Work, relocation: Row, fleet: Fleet) -> list[Move]:
    """As with the scheduler API, zone hints do not bind an administrator."""
    assignments = list(_movable(tx, scheduler, work, resource_id=relocation["resource_id"]))
    agents = fleet.of(work.agent)
    target = next((agent for agent in agents.values() if agent.host_id == relocation["host_id"]), None)
    if not assignments or (target and any(each.assignment.owner == target.id for each in assignments)):
        return []
    if target is None:
        raise Conflict("AgentNotEligible", f"That host has no {work.agent.agent_type}.")
    chosen = max(
        assignments, key=lambda each: (each.assignment.standby == target.id, agents[each.assignment.owner].load)
    )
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
            Assignment(binding["id"], binding["agent_id"], binding["standby_agent_id"]),
            scheduler.needs(tx, work.resource, tx.load(work.resource, id)),
            frozenset(siblings) - {binding["agent_id"]},
        )
