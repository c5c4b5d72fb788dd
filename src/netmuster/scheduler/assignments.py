"""Keeps each replica of a resource with a fit owner, and with a standby."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from netmuster.model.placement import Candidate, Needs
from netmuster.scheduler.placement import Demand, eligible, place
from netmuster.scheduler.rules import (
    ALL_RULES,
    HARD_RULES,
    RETURN_RULES,
    STANDBY_RULES,
    VITAL_RULES,
    must_be_in_hinted_zone,
    reason_to_leave,
    refusals,
)


@dataclass(frozen=True, slots=True)
class Assignment:
    """One replica, by the ids of agents."""

    id: str | None  # None for a new one.
    owner: str
    standby: str | None = None
    reason: str = ""  # Why its owner was chosen.
    is_moving: bool = False  # A planned move is using the standby's place.
    is_standby_broken: bool = False
    taken_at: float | None = None  # When its owner took it over by itself, if that is news.


@dataclass(frozen=True, slots=True)
class Outcome:
    assignments: list[Assignment]
    lacks_owners: bool  # Worth another try when the fleet changes.


def assign_owners(
    assignments: Sequence[Assignment], demand: Demand, agents: Mapping[str, Candidate], may_fail_over: bool
) -> Outcome:
    """`agents` lacks those that were deleted. An assignment that nobody can fill is left out of the answer."""
    needs = demand.needs
    leaving = {
        assignment: why
        for assignment in assignments
        if (why := reason_to_leave(agents.get(assignment.owner), needs, may_fail_over))
    }
    result = [assignment for assignment in assignments if assignment not in leaving]
    suited = len(result)

    def newcomers(replicas: int) -> list[Assignment]:
        taken = frozenset(assignment.owner for assignment in result)
        if len(taken) >= replicas:
            return []
        free = [
            it for it in agents.values() if it.id in taken or all(it.id != assignment.owner for assignment in leaving)
        ]
        choices = place(replace(demand, replicas=replicas, placed_on=taken), free)
        return [Assignment(None, each.agent.id, None, each.reason) for each in choices]

    for assignment, why in leaving.items():
        standby = None if assignment.is_standby_broken else agents.get(assignment.standby or "")
        rules = RETURN_RULES if assignment.is_moving else ALL_RULES
        if standby and not refusals(standby, needs, rules) and all(standby.id != each.owner for each in result):
            heirs = [Assignment(None, standby.id, None, "it was the standby")]
        else:
            heirs = newcomers(len(result) + 1)
        suited += len(heirs)
        if heirs:
            result.append(replace(heirs[0], id=assignment.id, reason=f"{heirs[0].reason}, and {why}"))
        elif assignment.owner in agents and not refusals(agents[assignment.owner], needs, VITAL_RULES):
            result.append(assignment)  # With nowhere better to go it stays, as its host may well be forwarding still.
    added = newcomers(demand.replicas)
    result += added
    owners = {assignment.owner for assignment in result}
    result = [
        replace(assignment, standby=None) if assignment.standby in owners else assignment for assignment in result
    ]
    return Outcome(result, suited + len(added) < max(demand.replicas, len(result)))


def assign_standbys(
    assignments: Sequence[Assignment],
    needs: Needs,
    agents: Mapping[str, Candidate],
    barred: Iterable[str | None] | None,
    backing: Callable[[str], Mapping[str, int]],
) -> list[Assignment]:
    """In another zone where there is one, and so that an owner's work would spread evenly.

    For an owner, `backing` counts the standbys that each agent already keeps for it. With None, all are barred.
    """
    kept = [
        assignment if _may_stay(assignment, needs, agents) else replace(assignment, standby=None)
        for assignment in assignments
    ]
    if barred is None:
        return kept
    taken = {*barred, *(id for assignment in kept for id in (assignment.owner, assignment.standby))}
    for n, assignment in enumerate(kept):
        zone = agents[assignment.owner].zone
        options = (
            []
            if assignment.standby and (assignment.is_moving or agents[assignment.standby].zone != zone)
            else list(agents.values())
        )
        # A standby in the owner's zone, as a move may leave, gives way only to one in another.
        options = [it for it in options if it.id not in taken and not (assignment.standby and it.zone == zone)]
        if options := eligible(options, needs):
            backed = backing(assignment.owner)
            chosen = min(options, key=lambda it: (it.zone == zone, it.load + backed.get(it.id, 0), it.host))
            kept[n] = replace(assignment, standby=chosen.id)
            taken.add(chosen.id)
    return kept


def could_stand_further_off(assignment: Assignment, needs: Needs, agents: Mapping[str, Candidate]) -> bool:
    """Whether its standby shares the owner's zone, though the fleet has another that it may come to use."""
    zone = agents[assignment.owner].zone
    if not assignment.standby or agents[assignment.standby].zone != zone:
        return False
    return any(it.zone != zone and not must_be_in_hinted_zone(it, needs) for it in agents.values())


def _may_stay(assignment: Assignment, needs: Needs, agents: Mapping[str, Candidate]) -> bool:
    """An agent that is only restarting keeps its standbys, or each upgrade would rebuild them all."""
    standby = agents.get(assignment.standby or "")
    return standby is not None and not refusals(standby, needs, HARD_RULES if assignment.is_moving else STANDBY_RULES)
