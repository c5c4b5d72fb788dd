"""Keeps each replica of a resource with a fit owner, and with a standby."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from netmuster.model.placement import Candidate, Needs
from netmuster.scheduler.placement import Demand, eligible, place
from netmuster.scheduler.rules import (
    HARD_RULES,
    STANDBY_RULES,
    VITAL_RULES,
    must_be_in_hinted_zone,
    reason_to_leave,
    refusals,
)


@dataclass(frozen=True, slots=True)
class Seat:
    """One replica, by the ids of agents."""

    id: str | None  # None for a new one.
    owner: str
    standby: str | None = None
    reason: str = ""  # Why its owner was chosen.
    is_moving: bool = False  # A planned move is using the standby's place.
    is_standby_broken: bool = False


@dataclass(frozen=True, slots=True)
class Seating:
    seats: list[Seat]
    lacks_owners: bool  # Worth another try when the fleet changes.


def seat_owners(seats: Sequence[Seat], demand: Demand, agents: Mapping[str, Candidate], may_fail_over: bool) -> Seating:
    """`agents` lacks those that were deleted. A seat that nobody can fill is left out of the answer."""
    needs = demand.needs
    leaving = {seat: why for seat in seats if (why := reason_to_leave(agents.get(seat.owner), needs, may_fail_over))}
    result = [seat for seat in seats if seat not in leaving]
    suited = len(result)

    def newcomers(replicas: int) -> list[Seat]:
        taken = frozenset(seat.owner for seat in result)
        if len(taken) >= replicas:
            return []
        free = [it for it in agents.values() if it.id in taken or all(it.id != seat.owner for seat in leaving)]
        choices = place(replace(demand, replicas=replicas, placed_on=taken), free)
        return [Seat(None, each.agent.id, None, each.reason) for each in choices]

    for seat, why in leaving.items():
        standby = None if seat.is_standby_broken else agents.get(seat.standby or "")
        if standby and not refusals(standby, needs) and all(standby.id != each.owner for each in result):
            heirs = [Seat(None, standby.id, None, "it was the standby")]
        else:
            heirs = newcomers(len(result) + 1)
        suited += len(heirs)
        if heirs:
            result.append(replace(heirs[0], id=seat.id, reason=f"{heirs[0].reason}, and {why}"))
        elif seat.owner in agents and not refusals(agents[seat.owner], needs, VITAL_RULES):
            result.append(seat)  # With nowhere better to go it stays, as its host may well be forwarding still.
    added = newcomers(demand.replicas)
    result += added
    owners = {seat.owner for seat in result}
    result = [replace(seat, standby=None) if seat.standby in owners else seat for seat in result]
    return Seating(result, suited + len(added) < max(demand.replicas, len(result)))


def seat_standbys(
    seats: Sequence[Seat],
    needs: Needs,
    agents: Mapping[str, Candidate],
    barred: Iterable[str | None] | None,
    backing: Callable[[str], Mapping[str, int]],
) -> list[Seat]:
    """In another zone where there is one, and so that an owner's work would spread evenly.

    For an owner, `backing` counts the standbys that each agent already keeps for it. With None, all are barred.
    """
    kept = [seat if _may_stay(seat, needs, agents) else replace(seat, standby=None) for seat in seats]
    if barred is None:
        return kept
    taken = {*barred, *(id for seat in kept for id in (seat.owner, seat.standby))}
    for n, seat in enumerate(kept):
        zone = agents[seat.owner].zone
        options = (
            [] if seat.standby and (seat.is_moving or agents[seat.standby].zone != zone) else list(agents.values())
        )
        # A standby in the owner's zone, as a move may leave, gives way only to one in another.
        options = [it for it in options if it.id not in taken and not (seat.standby and it.zone == zone)]
        if options := eligible(options, needs):
            backed = backing(seat.owner)
            chosen = min(options, key=lambda it: (it.zone == zone, it.load + backed.get(it.id, 0), it.host))
            kept[n] = replace(seat, standby=chosen.id)
            taken.add(chosen.id)
    return kept


def could_stand_further_off(seat: Seat, needs: Needs, agents: Mapping[str, Candidate]) -> bool:
    """Whether its standby shares the owner's zone, though the fleet has another that it may come to use."""
    zone = agents[seat.owner].zone
    if not seat.standby or agents[seat.standby].zone != zone:
        return False
    return any(it.zone != zone and not must_be_in_hinted_zone(it, needs) for it in agents.values())


def _may_stay(seat: Seat, needs: Needs, agents: Mapping[str, Candidate]) -> bool:
    """An agent that is only restarting keeps its standbys, or each upgrade would rebuild them all."""
    standby = agents.get(seat.standby or "")
    return standby is not None and not refusals(standby, needs, HARD_RULES if seat.is_moving else STANDBY_RULES)
