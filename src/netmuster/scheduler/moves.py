"""Plans moves that nothing forces: a drain, and a rebalance."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from netmuster.model.placement import Candidate, Needs
from netmuster.scheduler.assignments import Assignment
from netmuster.scheduler.placement import eligible
from netmuster.scheduler.rules import refusals


@dataclass(frozen=True, slots=True)
class Movable:
    resource_id: str
    assignment: Assignment
    needs: Needs
    siblings: frozenset[str] = frozenset()  # The owners of the resource's other replicas.


@dataclass(frozen=True, slots=True)
class Move:
    what: Movable
    target: Candidate | None  # None: there is no room.


def plan_drain(leaving: Sequence[Movable], fleet: Sequence[Candidate]) -> list[Move]:
    """To the least loaded agent, which among equals is the standby, as that is built already."""
    loads, moves = Counter({agent.id: agent.load for agent in fleet}), []
    for each in leaving:
        crowded = {agent.zone for agent in fleet if agent.id in each.siblings}
        target = min(
            _targets(each, fleet),
            key=lambda it: (
                it.beside_server,
                it.zone in crowded,
                loads[it.id],
                it.id != each.assignment.standby,
                it.host,
            ),
            default=None,
        )
        moves.append(Move(each, target))
        loads.update([target.id] if target else [])
    return moves


def plan_rebalance(work: Sequence[Movable], fleet: Sequence[Candidate]) -> list[Move]:
    """Each move goes from a fullest agent to an emptiest, until none would narrow a gap. Cordoned work stays."""
    agents = {agent.id: agent for agent in fleet}
    loads = Counter({agent.id: agent.load for agent in fleet})
    held: dict[str, list[Movable]] = {id: [] for id in agents}
    owners: dict[str, set[str]] = {}
    for each in work:
        held[each.assignment.owner].append(each)
        owners.setdefault(each.resource_id, set(each.siblings)).add(each.assignment.owner)
    open_agents = [agent for agent in eligible(fleet, Needs()) if not agent.beside_server]

    def suits(each: Movable, source: str, target: Candidate) -> bool:
        others = owners[each.resource_id] - {source}
        crowds = sum(agents[id].zone == target.zone for id in others) > sum(
            agents[id].zone == agents[source].zone for id in others
        )
        return target.id not in others and not crowds and not refusals(target, each.needs)

    def next_move() -> tuple[Movable, str, Candidate] | None:
        for source in sorted(agents, key=lambda id: -loads[id]):
            for target in sorted(open_agents, key=lambda agent: loads[agent.id]):
                if loads[source] - loads[target.id] < 2 or not (agents[source].enabled and agents[source].alive):
                    break
                for each in sorted(held[source], key=lambda it: it.assignment.standby != target.id):
                    if suits(each, source, target):
                        return each, source, target
        return None

    planned: dict[str | None, Move] = {}
    while found := next_move():
        each, source, target = found
        held[source].remove(each)
        held[target.id].append(each)
        owners[each.resource_id] ^= {source, target.id}
        loads.update({source: -1, target.id: 1})
        planned[each.assignment.id] = Move(each, target)
    return [move for move in planned.values() if move.target and move.target.id != move.what.assignment.owner]


def _targets(each: Movable, fleet: Sequence[Candidate]) -> list[Candidate]:
    return eligible([agent for agent in fleet if agent.id not in {each.assignment.owner, *each.siblings}], each.needs)
