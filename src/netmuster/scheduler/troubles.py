"""Work that fails on its host: whose fault that is, and whether another host would do better. Time is passed in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from msgspec import Struct, structs

from netmuster.model.placement import Candidate, Needs
from netmuster.scheduler.assignments import Assignment, assign_standbys

GRACE_SECONDS = 4.0  # For the host's own retries and repairs, and for the standby to report on the same change.
_LONGEST_GRACE = 300
_PROOF_SECONDS = 2
_MEMORY_SECONDS = 60
_MOST_HOSTS = 3

Phase = Literal["unknown", "working", "down", "relievable"]


@dataclass(frozen=True, slots=True)
class Sighting:
    """What the hosts of one replica say of it."""

    assignment: Assignment
    is_active: bool = False
    is_down: bool = False  # Some of its ports pass nothing.
    owner_fails: bool = False  # That, or in a way that lets traffic pass.
    owner_builds_others: bool = False
    standby_is_built: bool = False
    standby_fails: bool = False
    standby_is_refused: bool = False


class History(Struct, frozen=True, omit_defaults=True):
    phase: Phase = "unknown"
    since: float = 0
    moves: int = 0
    failed_as_owner: frozenset[str] = frozenset()  # Standing by without a fault proves nothing of these.
    failed_as_standby: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class Finding:
    history: History | None  # None: there is nothing to remember.
    is_own_fault: bool = False  # It is the work that is broken, and not its hosts.
    take_over: Assignment | None = None  # Its standby should.
    try_elsewhere: Assignment | None = None  # It should get another standby.


def assess(history: History, sightings: Sequence[Sighting], now: float) -> Finding:
    down = [each for each in sightings if each.is_down]
    failing = [each for each in sightings if each.owner_fails]
    relievable = [each.assignment for each in down if _can_relieve(each, history)]
    is_working = all(each.is_active for each in sightings)
    phase: Phase = "relievable" if relievable else "down" if down else "working" if is_working else "unknown"
    history = _aged(history, phase, sightings, now)
    if not (failing or history.moves or history.failed_as_standby):
        return Finding(None)

    failed = {*history.failed_as_owner, *history.failed_as_standby, *(each.assignment.owner for each in failing)}
    failed.update(each.assignment.standby for each in sightings if each.standby_fails and each.assignment.standby)
    is_built_somewhere = any(
        not each.owner_fails
        or (each.standby_is_built and not each.standby_fails and each.assignment.standby not in history.failed_as_owner)
        for each in sightings
    )
    is_alone_in_failing = all(each.owner_builds_others and not each.assignment.standby for each in failing)
    finding = Finding(history, bool(failing) and not is_built_somewhere and (len(failed) > 1 or is_alone_in_failing))

    waited = abs(now - history.since)
    # Doubling bounds the moves of work that runs for a while on each host, and then fails.
    if relievable and waited >= min(GRACE_SECONDS * 2 ** min(history.moves, 10), _LONGEST_GRACE):
        return replace(finding, take_over=relievable[0])
    if phase == "down" and waited >= GRACE_SECONDS and len(failed) < _MOST_HOSTS:
        stuck = (it.assignment for it in down if (it.assignment.standby in failed or it.standby_is_refused))
        return replace(
            finding, try_elsewhere=next((assignment for assignment in stuck if not assignment.is_moving), None)
        )
    return finding


def remedy(
    finding: Finding, assignments: Sequence[Assignment], needs: Needs, agents: Mapping[str, Candidate], now: float
) -> tuple[list[Assignment], History | None]:
    """A host that is relieved stands by in turn, so that its fault stays in sight until it is mended."""
    history = finding.history
    if history and (assignment := finding.take_over):
        reason = f"it was the standby, and {agents[assignment.owner].host} had failed to run it"
        changed = replace(assignment, owner=str(assignment.standby), standby=assignment.owner, reason=reason)
        failed = history.failed_as_owner | {assignment.owner}
        history = History("unknown", now, history.moves + 1, failed, history.failed_as_standby)
    elif history and (assignment := finding.try_elsewhere):
        barred = {*history.failed_as_owner, *history.failed_as_standby}
        barred.update(id for each in assignments for id in (each.owner, each.standby) if id)
        (changed,) = assign_standbys([replace(assignment, standby=None)], needs, agents, barred, lambda owner: {})
        changed = changed if changed.standby else assignment
        history = structs.replace(history, since=now)
    else:
        return list(assignments), history
    return [changed if each.id == assignment.id else each for each in assignments], history


def _can_relieve(it: Sighting, history: History) -> bool:
    return it.standby_is_built and not it.standby_is_refused and it.assignment.standby not in history.failed_as_owner


def _aged(history: History, phase: Phase, sightings: Sequence[Sighting], now: float) -> History:
    if phase != history.phase:
        return structs.replace(history, phase=phase, since=now)
    waited = abs(now - history.since)
    if phase == "down" and waited >= GRACE_SECONDS:
        # Where a fault shows on a standby too, its end will show that the host has been mended.
        shown = {it.assignment.standby for it in sightings if it.assignment.standby and it.standby_fails and it.is_down}
        failed = history.failed_as_standby | shown
        return structs.replace(history, failed_as_owner=history.failed_as_owner - shown, failed_as_standby=failed)
    if phase in ("working", "unknown") and waited >= _MEMORY_SECONDS:
        return History(phase, history.since)
    if phase == "working" and waited >= _PROOF_SECONDS:
        return History(phase, history.since, history.moves)
    return history
