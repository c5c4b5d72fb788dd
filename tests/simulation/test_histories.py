import pytest
from msgspec.structs import replace

from netmuster.model import probes
from netmuster.model.tenure import Tenure
from netmuster.scheduler import handover, verdicts
from tests.simulation.checker import Violation
from tests.simulation.history import run_history

pytestmark = pytest.mark.slow

HISTORIES, AT_ONCE = 3000, 500  # In parts, which the workers can share.
FIRST_SEED = {"the brake on drains": 3500}  # Few histories need it, so its search starts near one.


@pytest.mark.parametrize("first", range(0, HISTORIES, AT_ONCE))
def test_thousands_of_histories_keep_the_promises(first):
    moves = 0
    for seed in range(first, first + AT_ONCE):
        try:
            moves += run_history(seed)
        except Violation as violation:
            pytest.fail(f"Seed {seed}: {violation}")

    assert moves > AT_ONCE / 2


def wrap(owner, name, change):
    original = getattr(owner, name)
    return owner, name, lambda *arguments: change(original, *arguments)


def altered(**facts):
    return wrap(handover, "advance", lambda advance, step, it: advance(step, type(it)(**_fields(it) | facts)))


def _fields(situation):
    return {name: getattr(situation, name) for name in situation.__slots__}


def _count_under_the_brake(count, judge, members, now, brake):
    count(judge, members, now, None)


WITHOUT = {
    "claims": ("two owners", wrap(Tenure, "handed_to", lambda hand, *it: replace(hand(*it), claims=()))),
    "older claims": ("two owners", wrap(Tenure, "handed_to", lambda hand, it, *to: hand(replace(it, claims=()), *to))),
    "the brake": ("under the brake", (verdicts, "_brake", lambda *_: None)),
    "the wait at start-up": (
        "under the brake",
        wrap(verdicts, "_brake", lambda brake, all, lost, _: brake(all, lost, 0)),
    ),
    "the brake on drains": ("under the brake", altered(is_braked=False)),
    "a second witness": ("needlessly", (verdicts, "_are_enough", lambda witnesses, *_: bool(witnesses))),
    "discarding late rounds": ("needlessly", (probes, "is_on_time", lambda took: True)),
    "having answered before": (
        "needlessly",
        wrap(verdicts, "_unreachable", lambda find, live, _, earlier: find(live, set(live), earlier)),
    ),
    "a fresh count after the brake": ("needlessly", wrap(verdicts.Judge, "_count_silence", _count_under_the_brake)),
    "a witness before statuses go down": (
        "taken for off",
        wrap(verdicts, "Verdict", lambda make, *it: make(*it[:3], bool(it and it[0]))),
    ),
    "the fast path": ("slow", (verdicts, "_unreachable", lambda *_: set())),
    "the slow path": ("unplaced", (verdicts.Judge, "_count_silence", lambda *_: None)),
    "preparing the target": (
        "not prepared",
        wrap(handover, "advance", lambda go, step, it: go(max(step, handover.Step.READY), it)),
    ),
}


@pytest.mark.parametrize("guard", WITHOUT)
def test_each_guard_is_needed(guard, monkeypatch):
    violation, patch = WITHOUT[guard]
    monkeypatch.setattr(*patch)

    def violations():
        for seed in range(FIRST_SEED.get(guard, 0), 4 * HISTORIES):
            try:
                run_history(seed)
            except Violation as found:
                yield str(found)

    assert any(violation in each for each in violations())
