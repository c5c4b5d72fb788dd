import hashlib
import math
from unittest import mock

import pytest
from msgspec.structs import replace

from netmuster.agent.takeover import vigil
from netmuster.agent.takeover.takeovers import Takeovers
from netmuster.model import grants, probes
from netmuster.model.tenure import Tenure
from netmuster.scheduler import handover, verdicts
from tests.simulation.checker import Violation
from tests.simulation.history import run_history
from tests.simulation.world import World

pytestmark = pytest.mark.slow

HISTORIES, AT_ONCE = 3000, 500  # In parts, which the workers can share.
FIRST_SEED = {  # Few histories need these, so their searches start near one.
    "a witness that hears someone": 600,
    "vouching for standbys": 900,
    "a rebooted owner's wait": 300,
    "the wait at start-up": 700,
    "the brake on drains": 3000,
}


@pytest.mark.parametrize("first", range(0, HISTORIES, AT_ONCE))
def test_thousands_of_histories_keep_the_promises(first):
    counts = []
    for seed in range(first, first + AT_ONCE):
        try:
            counts.append(run_history(seed))
        except Violation as violation:
            pytest.fail(f"Seed {seed}: {violation}")

    moves, takeovers = map(sum, zip(*counts, strict=True))
    assert moves > AT_ONCE / 2
    assert takeovers > AT_ONCE / 4


def wrap(owner, name, change):
    original = getattr(owner, name)
    return owner, name, lambda *arguments: change(original, *arguments)


def altered(**facts):
    return wrap(handover, "advance", lambda advance, step, it: advance(step, type(it)(**_fields(it) | facts)))


def _fields(situation):
    return {name: getattr(situation, name) for name in situation.__slots__}


def _count_under_the_brake(count, judge, members, now, brake):
    count(judge, members, now, None)


def _every_lost_owner(watch):
    return {owner: math.inf for owner in watch.circle.witnesses if watch.tally.is_lost(owner)}


def _keep_the_owners_token(back, tenure, *arguments):
    backed = back(tenure, *arguments)
    return replace(backed, owner=tenure.owner, claims=tuple(it for it in backed.claims if it != tenure.owner))


def _drop_the_standbys_token(back, tenure, *arguments):
    backed = back(tenure, *arguments)
    return replace(backed, claims=tuple(it for it in backed.claims if it != tenure.standby))


def _renew_for_owners_only(renew, tenure, new_token, rebooted=None):
    return renew(tenure, new_token, rebooted) if rebooted in (None, tenure.owner.host_id) else tenure


WITHOUT = {
    "grants": ("slow by themselves", (Takeovers, "take", lambda *_: False)),
    "notices": ("slow by themselves", (Takeovers, "hear", lambda *_: False)),
    "a standby's witness": ("taken needlessly", (vigil.Vigil, "proofs", _every_lost_owner)),
    "a new nonce for each question": ("taken needlessly", (World, "new_nonce", lambda _: b"")),
    "a witness that hears someone": ("blind host's word", (probes.ProbeTally, "hears_anyone", True)),
    "the panel": ("minority", (vigil, "is_larger_half", lambda *_: True)),
    "vouching for standbys": ("old grant", (vigil, "is_vouched_for", lambda *_: True)),
    "a mark for each stay": ("misled", (grants, "hashlib", mock.Mock(sha256=lambda _: hashlib.sha256()))),
    "claiming from a replaced standby": ("two owners", wrap(Tenure, "backed_by", _drop_the_standbys_token)),
    "the owner's new token with a new standby": ("unplaced", wrap(Tenure, "backed_by", _keep_the_owners_token)),
    "new tokens after a standby's reboot": ("unplaced", wrap(Tenure, "renewed", _renew_for_owners_only)),
    "the record of takeovers": ("unplaced", wrap(World, "new_agent", lambda make, world, name, *_: make(world, name))),
    "a rebooted owner's wait": ("moved back", (World, "unheard_standbys", lambda *_: ())),
    "claims": ("two owners", wrap(Tenure, "handed_to", lambda hand, *it: replace(hand(*it), claims=()))),
    "older claims": ("two owners", wrap(Tenure, "handed_to", lambda hand, it, *to: hand(replace(it, claims=()), *to))),
    "the brake": ("under the brake", (verdicts, "_brake", lambda *_: None)),
    "the wait at start-up": (
        "under the brake",
        wrap(verdicts, "_brake", lambda brake, all, lost, _: brake(all, lost, 0)),
    ),
    "the brake on drains": ("under the brake", altered(is_braked=False)),
    "a second witness": ("moved needlessly", (verdicts, "_are_enough", lambda witnesses, *_: bool(witnesses))),
    "discarding late rounds": ("moved needlessly", (probes, "is_on_time", lambda took: True)),
    "having answered before": (
        "moved needlessly",
        wrap(verdicts, "_unreachable", lambda find, live, _, *rest: find(live, set(live), *rest)),
    ),
    "a fresh count after the brake": (
        "moved needlessly",
        wrap(verdicts.Judge, "_count_silence", _count_under_the_brake),
    ),
    "a witness before statuses go down": (
        "taken for off",
        wrap(verdicts, "Verdict", lambda make, *it: make(*it[:3], bool(it and it[0]))),
    ),
    "the server's ruling": ("slow: ", (verdicts, "_unreachable", lambda *_: set())),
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
