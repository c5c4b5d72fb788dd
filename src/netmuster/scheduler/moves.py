"""Plans moves that nothing forces: a drain, and a rebalance."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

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


@dataclass(frozen=True, slots=True)
class Promise:
    """The moves that a relocation has set out to make.

    To plan afresh half way would give other moves, since moving and cordoning shift the standbys that break ties.
    """

    ends: Mapping[str, Sequence[str]] = field(default_factory=dict)  # By assignment, its owner and its target.
    agents: Sequence[str] = ()  # Those that could take work at the time.

    @classmethod
    def of(cls, moves: Sequence[Move], fleet: Sequence[Candidate]) -> "Promise":
        ends = {str(it.what.assignment.id): [it.what.assignment.owner, it.target.id] for it in moves if it.target}
        return cls(ends, sorted(_able(fleet)))

    def kept(self, work: Sequence[Movable], fleet: Sequence[Candidate]) -> list[Move]:
        """Those that can still be made, in order. A further agent voids them all, so that it gets its share."""
        if not _able(fleet).issubset(self.agents):
            return []
        by_id, agents, moves = {each.assignment.id: each for each in work}, {it.id: it for it in fleet}, []
        for id, (owner, target) in self.ends.items():
            each, agent = by_id.get(id), agents.get(target)
            if each and agent and each.assignment.owner == owner and _may_take(agent, each, fleet):
                moves.append(Move(each, agent))
        return moves


def plan_drain(leaving: Sequence[Movable], fleet: Sequence[Candidate], kept: Sequence[Move] = ()) -> list[Move]:
    """To the least loaded agent, which among equals is the standby, as that is built already."""
    loads, moves = Counter({agent.id: agent.load for agent in fleet}), list(kept)
    loads.update(move.target.id for move in kept if move.target)
    settled = {move.what.assignment.id for move in kept}
    for each in (it for it in leaving if it.assignment.id not in settled):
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


def plan_rebalance(work: Sequence[Movable], fleet: Sequence[Candidate], kept: Sequence[Move] = ()) -> list[Move]:
    """Cordoned work stays. What was promised comes first, and only then are the loads looked at again."""
    sources = {agent.id for agent in fleet if agent.enabled and agent.alive}
    return [move for move in kept if move.what.assignment.owner in sources] or _even_out(work, fleet, sources)


def _even_out(work: Sequence[Movable], fleet: Sequence[Candidate], sources: set[str]) -> list[Move]:
    """Each move goes from a fullest agent to an emptiest, until none would narrow a gap."""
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
                if loads[source] - loads[target.id] < 2 or source not in sources:
                    break
                for each in sorted(held[source], key=lambda it: it.assignment.standby != target.id):
                    if suits(each, source, target):
                        return each, source, target
        return None

    planned: dict[str | None, tuple[Movable, Candidate]] = {}
    while found := next_move():
        each, source, target = found
        held[source].remove(each)
        held[target.id].append(each)
        owners[each.resource_id] ^= {source, target.id}
        loads.update({source: -1, target.id: 1})
        planned[each.assignment.id] = each, target
    return list(_direct(list(planned.values())))


def _direct(steps: Sequence[tuple[Movable, Candidate]]) -> Iterator[Move]:
    """Replicas are alike. So one whose place another would take stays, and no move has to wait for another."""
    onward = {(each.resource_id, each.assignment.owner): target for each, target in steps}
    refilled = {(each.resource_id, target.id) for each, target in steps}
    for each, first in steps:
        if (each.resource_id, each.assignment.owner) not in refilled:
            target = first
            while further := onward.get((each.resource_id, target.id)):
                target = further
            yield Move(each, target)


def _able(fleet: Sequence[Candidate]) -> set[str]:
    return {agent.id for agent in fleet if not refusals(agent, Needs())}


def _may_take(agent: Candidate, each: Movable, fleet: Sequence[Candidate]) -> bool:
    """Only one with faults has to be compared with the rest of the fleet."""
    return agent in _targets(each, fleet if agent.has_faults else [agent])


def _targets(each: Movable, fleet: Sequence[Candidate]) -> list[Candidate]:
    return eligible([agent for agent in fleet if agent.id not in {each.assignment.owner, *each.siblings}], each.needs)
