"""Decides which hosts must give up their work, and which should get no more. Time is passed in."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from netmuster.model.link import ProbeReport

WITNESSES = 2
FENCED = "an administrator fenced it"
_LONGEST_TICK = 2.0
# Standbys that hold grants have by then taken over and said so, and the server's work has not slowed them.
HEAD_START_SECONDS = 0.25
RELINKING_SECONDS = 6  # For every host to link again, once it can.


@dataclass(frozen=True, slots=True)
class MemberState:
    """What the server knows of one member."""

    id: str
    name: str
    alive: bool
    fenced: bool = False
    probes: ProbeReport = field(default_factory=ProbeReport)
    dead_uplinks: tuple[str, ...] = ()
    zone: str = ""


class Verdict(Struct, frozen=True, omit_defaults=True):
    failure: str | None = None  # All of its work must leave.
    cut_off_from: tuple[str, ...] = ()  # So must the work on these physical networks.
    degradation: str | None = None  # It gets no new work.
    is_unreachable: bool = False  # Its peers do not get through to it, so it is not only its agent that is down.


@dataclass(frozen=True, slots=True)
class Ruling:
    verdicts: Mapping[str, Verdict]
    brake: str | None  # Why nothing is moved.
    is_interim: bool = False  # A verdict is held back for the standbys' head start.


class Judge:
    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._judged_at: float | None = None
        self._silent_for: dict[str, float] = {}
        self._unreachable: Collection[str] = ()
        self._has_answered: set[str] = set()
        self._lost_at: dict[str, float] = {}
        self._braked_at = -math.inf

    @property
    def is_counting(self) -> bool:
        """Whether time alone could change the ruling."""
        return any(seconds < self._patience for seconds in self._silent_for.values())

    def rule(self, members: Sequence[MemberState], awaited: int, now: float, is_encrypted: bool = False) -> Ruling:
        """`awaited` hosts were alive when their server stopped, and have yet to reconnect."""
        live = {each.id: each for each in members if each.alive}
        self._has_answered.update(id for each in members for id in (*each.probes.heard, *each.probes.lost))
        self._has_answered &= {each.id for each in members}
        unreachable = _unreachable(live, self._has_answered, self._unreachable, is_encrypted)
        brake = _brake(members, unreachable, awaited)
        self._unreachable = () if brake else unreachable  # With so few witnesses left, no verdict should last.
        self._count_silence(members, now, brake)
        self._lost_at = {id: self._lost_at.get(id, now) for id in self._unreachable}
        head_start = HEAD_START_SECONDS if len(members) > WITNESSES else 0
        self._braked_at = now if brake and not awaited else self._braked_at
        # After a cut, a standby that has taken over may only be the last to link.
        is_gathering = now < self._braked_at + RELINKING_SECONDS and _has_unlinked_hosts(live, members)
        early = {id for id, at in self._lost_at.items() if is_gathering or now < at + head_start}
        unreachable = unreachable.difference(early)
        degradations = {id: cause for id, cause in _degradations(live).items() if id not in early}

        def failure(host: MemberState) -> str | None:
            if host.fenced:
                return FENCED
            if brake:
                return None
            if host.id in unreachable:
                return "it stopped answering its peers"
            if self._silent_for.get(host.id, 0) >= self._patience:
                return f"it has been silent for {self._patience:g} s"
            return None

        # One witness does not move work, but is enough to say why a host is silent, if no other hears it.
        unheard = {id for each in live.values() for id in each.probes.lost}
        if unheard:
            unheard.difference_update(*(each.probes.heard for each in live.values()))

        def verdict(host: MemberState) -> Verdict:
            cause, cut_off_from = failure(host), () if brake or not host.alive else host.dead_uplinks
            is_lost = host.id in unreachable or (not host.alive and host.id in unheard)
            return Verdict(cause, cut_off_from, degradations.get(host.id), bool(cause) and is_lost)

        return Ruling({each.id: verdict(each) for each in members}, brake, bool(early))

    def wait(self, now: float) -> bool:
        """Lets time pass while every standing stays as it is. Returns whether the ruling would now be another."""
        elapsed, earlier = self._tick(now), self._silent_for
        self._silent_for = {id: seconds + elapsed for id, seconds in earlier.items()}
        return any(seconds < self._patience <= seconds + elapsed for seconds in earlier.values())

    def _count_silence(self, members: Sequence[MemberState], now: float, brake: str | None) -> None:
        elapsed, earlier = self._tick(now), self._silent_for
        silent = (each.id for each in members if not each.alive and not brake)
        self._silent_for = {id: earlier[id] + elapsed if id in earlier else 0 for id in silent}

    def _tick(self, now: float) -> float:
        """Time counts only while the server runs and is in touch. Else the last host back from an outage would pay."""
        before, self._judged_at = self._judged_at, now
        return min(now - (now if before is None else before), _LONGEST_TICK)


def _brake(members: Sequence[MemberState], unreachable: Collection[str], awaited: int) -> str | None:
    if awaited:
        return "a server has just started or stopped, and some of its hosts have yet to reconnect"
    counted = [each for each in members if not each.fenced]
    in_touch = sum(each.alive and each.id not in unreachable for each in counted)
    if 2 * in_touch < len(counted):
        return f"the server is in touch with only {in_touch} of {len(counted)} hosts"
    return None


def _has_unlinked_hosts(live: Mapping[str, MemberState], members: Sequence[MemberState]) -> bool:
    heard = {id for each in live.values() for id in each.probes.heard}
    return any(not each.alive and each.id in heard for each in members)


def _unreachable(
    live: Mapping[str, MemberState], has_answered: set[str], earlier: Collection[str], is_encrypted: bool
) -> set[str]:
    """Hosts that are cut off from each other accuse each other. The first verdict voids that host's word.

    A witness that hears nobody is more likely the one at fault, unless only two are left.
    A verdict stands until someone hears the host again.
    With encryption a host answers a new watcher only once its agent has heard of that one, so only the lost count.
    """
    accused = _testimony(
        live,
        lambda it: it.lost if is_encrypted else (*it.lost, *it.never_heard),
        lambda it: it.heard or len(live) == 1 or sum(id in live for id in it.lost) == 1,
    )
    judges = [each for each in live.values() if each.id not in earlier]
    found = has_answered.intersection(earlier).difference(*(each.probes.heard for each in judges)) if judges else set()
    for id in sorted(
        has_answered & accused.keys(), key=lambda id: (id not in earlier, id in live, -len(accused[id]), id)
    ):
        if _are_enough(accused[id] - found, id, live):
            found.add(id)
    return found


def _degradations(live: Mapping[str, MemberState]) -> dict[str, str]:
    """A witness counts only if it gets through to someone else, so a fleet that blocks pings still gets work."""
    narrow = _testimony(live, lambda it: it.narrow, lambda it: set(it.heard) - set(it.narrow))
    silent = _testimony(live, lambda it: (*it.lost, *it.never_heard), lambda it: it.heard)
    return {
        id: words.format(" and ".join(sorted(live[each].name for each in witnesses)[:WITNESSES]))
        for testimony, words in ((narrow, "{} cannot reach it at the full MTU"), (silent, "{} cannot reach it"))
        for id, witnesses in testimony.items()
        if _are_enough(witnesses, id, live)
    }


def _testimony(
    live: Mapping[str, MemberState],
    accuses: Callable[[ProbeReport], Iterable[str]],
    is_credible: Callable[[ProbeReport], object],
) -> dict[str, set[str]]:
    accused: dict[str, set[str]] = {}
    for witness in live.values():
        for id in accuses(witness.probes):
            if id != witness.id and is_credible(witness.probes):
                accused.setdefault(id, set()).add(witness.id)
    return accused


def _are_enough(witnesses: Collection[str], id: str, live: Collection[str]) -> bool:
    return len(witnesses) >= max(1, min(WITNESSES, len(live) - (id in live)))
