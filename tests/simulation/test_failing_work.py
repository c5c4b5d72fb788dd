"""One router on hosts that fail it in random ways. The decisions are the product's own."""

import random
from dataclasses import replace

import pytest
from msgspec import structs

from netmuster.model.placement import Candidate, Needs
from netmuster.scheduler import troubles
from netmuster.scheduler.assignments import Assignment
from tests.simulation.checker import Violation
from tests.simulation.test_histories import wrap

pytestmark = pytest.mark.slow

HISTORIES, SECONDS, TICK = 400, 200, 0.5
# How a host treats the router: whether it fails as the owner, and as the standby, after running for so long.
WAYS = {
    "sound": lambda ran: (False, False),
    "hiccup": lambda ran: (ran < 2, False),
    "broken": lambda ran: (True, True),
    "broken as owner": lambda ran: (True, False),
    "wearing out": lambda ran: (ran > 5, False),
}


def run_history(seed):
    chance = random.Random(seed)
    names = [f"h{n}" for n in range(chance.randint(2, 5))]
    choices = chance.choice([list(WAYS), *([way] for way in WAYS)])
    ways, lag = {name: chance.choice(choices) for name in names}, chance.choice((0, 1, 3))
    agents = {it: Candidate(it, it, it, "nova", True, True, True, frozenset(), 0) for it in names}
    assignment, history, moved_at, moves = Assignment("one", names[0], names[1]), None, 0, 0
    for now in (n * TICK for n in range(int(SECONDS / TICK))):
        is_down = WAYS[ways[assignment.owner]](now - moved_at)[0]
        standby_fails = WAYS[ways[assignment.standby]](0)[1] and now >= lag  # At first its last word is out of date.
        sighting = troubles.Sighting(assignment, not is_down, is_down, is_down, False, not standby_fails, standby_fails)
        finding = troubles.assess(history or troubles.History(), [sighting], now)
        (changed,), history = troubles.remedy(finding, [assignment], Needs(), agents, now)
        if changed.owner != assignment.owner:
            if ways[assignment.owner] in ("sound", "hiccup") or ways[changed.owner] == "broken":
                raise Violation(f"moved needlessly: from {assignment.owner} to {changed.owner}, among {ways}")
            moved_at, moves = now, moves + 1
        assignment = changed

    if moves > (5 if "wearing out" in ways.values() else 2):
        raise Violation(f"bounced: {moves} moves among {ways}")
    if "wearing out" not in ways.values():
        if is_down and {"sound", "hiccup"} & {ways[name] for name in names[:3]}:
            raise Violation(f"left down: on {assignment.owner}, among {ways}")
        if finding.is_own_fault != is_down:
            raise Violation(f"wrongly blamed: on {assignment.owner}, among {ways}")
    return moves


def test_failing_work_finds_a_sound_host_or_comes_to_rest():
    assert sum(map(run_history, range(HISTORIES))) > HISTORIES / 4


def _forgetting(**what):
    return wrap(troubles, "assess", lambda assess, history, *it: assess(structs.replace(history, **what), *it))


WITHOUT = {
    "the grace": ("needlessly", (troubles, "GRACE_SECONDS", 0)),
    "remembering failed owners": ("bounced", _forgetting(failed_as_owner=frozenset())),
    "doubling the grace": ("bounced", (troubles, "_LONGEST_GRACE", troubles.GRACE_SECONDS)),
    "a third host": ("left down", (troubles, "_MOST_HOSTS", 2)),
    "a built standby": (
        "needlessly",
        wrap(troubles, "_can_relieve", lambda can, it, history: can(replace(it, standby_is_built=True), history)),
    ),
}


@pytest.mark.parametrize("guard", WITHOUT)
def test_each_guard_is_needed(guard, monkeypatch):
    violation, patch = WITHOUT[guard]
    monkeypatch.setattr(*patch)

    def violations():
        for seed in range(HISTORIES):
            try:
                run_history(seed)
            except Violation as found:
                yield str(found)

    assert any(violation in each for each in violations())
