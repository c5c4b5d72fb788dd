"""Which moves a relocation still calls for: those that it promised, as far as the fleet still allows them."""

from collections.abc import Iterator
from dataclasses import asdict, replace

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.agents import AgentKind
from netmuster.model.errors import Conflict
from netmuster.scheduler.assignments import Assignment
from netmuster.scheduler.moves import Movable, Move, Promise, plan_drain, plan_rebalance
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
    promised, is_drain = Promise(**relocation.get("promise", {})), relocation["kind"] == "drain"
    for kind in _agent_kinds(scheduler):
        if relocation["kind"] == "move":
            moves += _by_hand(tx, scheduler, kind, relocation, fleet, promised)
            continue
        placed = _movable(tx, scheduler, kind, **{"host_id": relocation["host_id"]} if is_drain else {})
        work, agents = [each for each in placed if each.resource_id not in stuck], list(fleet.of(kind).values())
        moves += (plan_drain if is_drain else plan_rebalance)(work, agents, promised.kept(work, agents))
    return moves


def commitment(scheduler: Scheduler, moves: list[Move], fleet: Fleet) -> Row:
    """The columns of a relocation that has these moves left to make."""
    agents = [agent for kind in _agent_kinds(scheduler) for agent in fleet.of(kind).values()]
    return {"remaining": len(moves), "promise": asdict(Promise.of(moves, agents))}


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


def _agent_kinds(scheduler: Scheduler) -> list[AgentKind]:
    """Kinds of work that share an agent add up to one load, and so are planned together."""
    return list(dict.fromkeys(work.agent for work in scheduler.work.values()))


def _by_hand(
    tx: Transaction, scheduler: Scheduler, kind: AgentKind, relocation: Row, fleet: Fleet, promised: Promise
) -> list[Move]:
    """As with the scheduler API, zone hints do not bind an administrator."""
    assignments = list(_movable(tx, scheduler, kind, resource_id=relocation["resource_id"]))
    agents = fleet.of(kind)
    target = next((agent for agent in agents.values() if agent.host_id == relocation["host_id"]), None)
    if not assignments or (target and any(each.assignment.owner == target.id for each in assignments)):
        return []
    if target is None:
        raise Conflict("AgentNotEligible", f"That host has no {kind.agent_type}.")
    chosen = max(
        assignments,
        key=lambda it: (
            it.assignment.id in promised.ends,
            it.assignment.standby == target.id,
            agents[it.assignment.owner].load,
        ),
    )
    if reasons := refusals(target, replace(chosen.needs, zones=frozenset())):
        raise Conflict(
            "AgentNotEligible", f"The {kind.agent_type} of {target.host} cannot take it: {'; '.join(reasons)}."
        )
    return [Move(chosen, target)]


def _movable(tx: Transaction, scheduler: Scheduler, kind: AgentKind, **where: str) -> Iterator[Movable]:
    for work in (each for each in scheduler.work.values() if each.agent == kind):
        own = bindings.select().filter_by(**where).join(workloads).where(workloads.c.resource == work.resource)
        for binding in tx.rows(own.order_by(bindings.c.resource_id, bindings.c.id)):
            id = binding["resource_id"]
            siblings = () if work.exclusive else (each["agent_id"] for each in scheduler.bindings(tx, id))
            yield Movable(
                id,
                Assignment(binding["id"], binding["agent_id"], binding["standby_agent_id"]),
                scheduler.needs(tx, work.resource, tx.load(work.resource, id)),
                frozenset(siblings) - {binding["agent_id"]},
            )
