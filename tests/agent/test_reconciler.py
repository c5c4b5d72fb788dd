from concurrent.futures import ThreadPoolExecutor

import pytest

from netmuster.agent.runtime.reconciler import Reconciler, Stage
from netmuster.extensions.agent.role import Builder
from netmuster.model.errors import NetmusterError
from netmuster.model.link import Status


class Things(Builder):
    """A builder over a dictionary. Its wanted state is a dictionary too."""

    noun = "thing"

    def __init__(self, machine):
        self.machine = machine
        self.broken = set()
        self.ensured = []

    def plan(self, wanted):
        return wanted

    def found(self):
        return self.machine.keys()

    def ensure(self, id, spec):
        self.ensured.append(id)
        if id in self.broken:
            raise NetmusterError("it is broken")
        self.machine[id] = spec

    def is_intact(self, id, spec):
        return id in self.machine

    def remove(self, ids):
        if self.broken & set(ids):
            raise NetmusterError("it is stuck")
        for id in ids:
            del self.machine[id]

    def statuses(self, spec):
        return [Status("thing", spec, 1, "ACTIVE")]


class Bench:
    def __init__(self, pool):
        self.things = Things({})
        self.stage = Stage(self.things)
        self.reconciler = Reconciler([self.stage], pool, lambda: None)

    def cycle(self, now, wanted=None):
        """Returns what was ensured."""
        if wanted is not None:
            self.stage.plan(wanted)
        self.things.ensured.clear()
        self.reconciler.cycle(now)
        return sorted(self.things.ensured)


@pytest.fixture
def bench():
    with ThreadPoolExecutor(2) as pool:
        yield Bench(pool)


def test_what_an_earlier_run_left_is_adopted_or_removed(bench):
    bench.things.machine.update(kept="old", stale="old")

    bench.cycle(0, {"kept": "new", "added": "new"})

    assert bench.things.machine == {"kept": "new", "added": "new"}


def test_only_what_changed_or_was_damaged_is_touched(bench):
    bench.cycle(0, {"a": "1", "b": "1", "c": "1"})
    del bench.things.machine["c"]

    assert bench.cycle(1, {"a": "1", "b": "2", "c": "1"}) == ["b", "c"]
    assert bench.cycle(2) == []


def test_a_failure_is_reported_and_retried_alone_with_growing_pauses(bench):
    bench.things.broken.add("bad")
    bench.cycle(0, {"bad": "x", "good": "y"})

    assert [(status.id, status.state) for status in bench.stage.statuses()] == [("x", "ERROR"), ("y", "ACTIVE")]
    assert list(bench.stage.failures()) == [("bad", "thing bad: it is broken")]
    retries = {now: ensured for now in (n / 4 for n in range(1, 20)) if (ensured := bench.cycle(now))}
    assert retries == {now: ["bad"] for now in (0.25, 0.75, 1.75, 3.75)}

    bench.things.broken.clear()
    bench.cycle(8)
    assert list(bench.stage.failures()) == []


def test_a_removal_that_fails_is_reported_and_retried(bench):
    bench.things.machine["old"] = "x"
    bench.things.broken.add("old")

    bench.cycle(0, {"new": "y"})

    assert list(bench.stage.failures()) == [(None, "thing removal: it is stuck")]
    assert bench.things.machine["new"] == "y"
    bench.things.broken.clear()
    bench.cycle(1)
    assert (bench.things.machine, list(bench.stage.failures())) == ({"new": "y"}, [])


def test_a_plan_that_raises_is_reported_and_removes_nothing(bench, monkeypatch):
    bench.things.machine["old"] = "x"
    with monkeypatch.context() as broken:
        broken.setattr(bench.things, "plan", lambda wanted: wanted["absent"])
        bench.cycle(0, {})

    assert list(bench.stage.failures()) == [(None, "No thing can be planned: KeyError('absent')")]
    assert bench.things.machine == {"old": "x"}
    bench.cycle(1, {})
    assert (bench.things.machine, list(bench.stage.failures())) == ({}, [])


def test_drift_that_a_quick_look_misses_is_found_by_the_audit(bench):
    bench.cycle(0, {"a": "right"})
    bench.things.machine["a"] = "wrong"

    bench.cycle(31)

    assert bench.things.machine == {"a": "right"}


def test_a_repair_that_is_always_undone_slows_to_once_a_second(bench):
    bench.cycle(0, {"a": "x"})
    repairs = 0

    for step in range(250):
        bench.things.machine.clear()
        repairs += len(bench.cycle(step / 100))

    assert repairs == 3 + 2


def test_a_change_goes_ahead_of_a_long_start_up_and_a_failure_does_not_restart_it(bench):
    wanted, bench.things.broken = {f"r{n}": "old" for n in range(200)}, {"r0"}
    bench.stage.plan(wanted)
    assert not bench.reconciler.cycle(0, must_pause=lambda: True)
    assert 100 < bench.stage.backlog < 200

    bench.stage.plan(wanted | {"r199": "new"})
    bench.reconciler.cycle(0, must_pause=lambda: True)
    assert bench.things.machine["r199"] == "new"

    bench.cycle(0)
    assert (bench.stage.backlog, bench.cycle(1)) == (0, ["r0"])
