import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from netmuster.agent.runtime import stage
from netmuster.agent.runtime.reconciler import Reconciler, ThreadPerJob
from netmuster.agent.runtime.stage import Stage
from netmuster.client.waiting import wait_for
from netmuster.extensions.agent.role import Builder
from netmuster.model.errors import NetmusterError
from netmuster.model.link import Revision, Snapshot, Status
from netmuster.model.state import WantedState


class Things(Builder):
    """A builder over a dictionary."""

    noun = "thing"

    def __init__(self, machine):
        self.machine = machine
        self.broken = set()
        self.ensured = []
        self.wanted = {}

    def plan(self, wanted):
        return self.wanted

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
    """Two stages that work side by side."""

    def __init__(self, pool):
        self.things, self.others = Things({}), Things({})
        self.stage, self.beside = Stage(self.things), Stage(self.others)
        self.reconciler = Reconciler([[self.stage, self.beside]], pool, lambda: None)
        self.state = WantedState("host", [])

    def plan(self, wanted=None):
        if wanted is not None:
            self.things.wanted = wanted
            self.state.apply(Snapshot(Revision("", 0), ()))
        self.stage.plan(self.state)
        self.beside.plan(self.state)

    def cycle(self, now, wanted=None, **options):
        """Returns what was ensured."""
        self.plan(wanted)
        self.things.ensured.clear()
        self.is_built = self.reconciler.cycle(now, **options)
        self.stage.observe()
        return sorted(self.things.ensured)

    def states(self):
        return {status.id: status.state for status in self.stage.statuses.values()}

    @contextmanager
    def hanging(self, member, id):
        """That member does not return for that id until the block ends."""
        plain, is_over = getattr(self.things, member), threading.Event()

        def hang(ids, *rest):
            assert id not in ids or is_over.wait(60)
            plain(ids, *rest)

        setattr(self.things, member, hang)
        try:
            yield
        finally:
            is_over.set()


@pytest.fixture
def bench():
    with ThreadPoolExecutor(16) as pool:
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

    assert bench.states() == {"x": "ERROR", "y": "ACTIVE"}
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
        broken.setattr(bench.things, "plan", lambda wanted: {}["absent"])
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
    bench.cycle(0, wanted, must_pause=lambda: True)
    assert not bench.is_built
    assert 100 < bench.stage.backlog <= 200

    wait_for(lambda: all(job.done() for job in bench.stage.awaited), "the first few")
    bench.cycle(0, wanted | {"r199": "new"}, must_pause=lambda: True)
    wait_for(lambda: bench.things.machine.get("r199") == "new", "the change")
    assert bench.stage.backlog > 100

    bench.cycle(0)
    assert (bench.stage.backlog, bench.cycle(1)) == (0, ["r0"])


def test_a_plan_that_raises_keeps_its_last_good_specs_and_is_tried_again_unasked(bench, monkeypatch):
    bench.cycle(0, {"a": "1"})
    with monkeypatch.context() as broken:
        broken.setattr(bench.things, "plan", lambda wanted: 1 / 0)
        bench.things.machine.clear()
        bench.cycle(1, {"b": "2"})
    assert (bench.things.machine, bench.states()) == ({"a": "1"}, {"1": "ACTIVE"})

    bench.cycle(2)

    assert (bench.things.machine, list(bench.stage.failures())) == ({"b": "2"}, [])


@pytest.mark.parametrize("member", ["found", "suspects", "observe", "statuses"])
def test_any_other_member_that_raises_is_named_and_tried_again(bench, monkeypatch, member):
    bench.others.wanted = {"other": "y"}
    with monkeypatch.context() as broken:
        broken.setattr(bench.things, member, lambda *arguments: 1 / 0)
        bench.cycle(0, {"a": "x"})

    ((_, text),) = bench.stage.failures()
    assert "ZeroDivisionError" in text
    assert (bench.things.machine, bench.others.machine) == ({"a": "x"}, {"other": "y"})
    bench.cycle(1)
    assert (list(bench.stage.failures()), bench.states()) == ([], {"x": "ACTIVE"})


def test_a_cycle_pauses_though_an_ensure_has_not_returned_and_the_others_go_on(bench):
    bench.others.wanted = {"other": "z"}
    with bench.hanging("ensure", "slow"):
        bench.cycle(0, {"slow": "x", "quick": "y"}, must_pause=lambda: True)
        assert not bench.is_built
        wait_for(lambda: bench.things.machine and bench.others.machine, "the others")

        bench.cycle(0, {"slow": "changed", "quick": "y"}, must_pause=lambda: True)
        assert bench.states() == {"y": "ACTIVE"}

    wait_for(lambda: bench.cycle(0) is not None and bench.is_built, "the rest")
    assert bench.things.machine == {"slow": "changed", "quick": "y"}


def test_what_is_dropped_while_it_is_being_built_is_removed_after_that(bench):
    bench.things.machine["slow"] = "old"
    with bench.hanging("ensure", "slow"):
        bench.cycle(0, {"slow": "new"}, must_pause=lambda: True)
        bench.cycle(0, {}, must_pause=lambda: True)
        assert bench.things.machine == {"slow": "old"}

    wait_for(lambda: bench.cycle(0) is not None and bench.is_built, "the removal")
    assert bench.things.machine == {}


@pytest.mark.parametrize(("member", "blamed"), [("ensure", "slow"), ("remove", None)])
def test_a_job_that_hangs_is_named_and_no_longer_awaited(bench, monkeypatch, member, blamed):
    monkeypatch.setattr(stage, "HUNG_AFTER_SECONDS", 0.01)
    bench.things.machine["slow"] = "old"
    wanted = {"quick": "y"} | ({"slow": "x"} if member == "ensure" else {})
    with bench.hanging(member, "slow"):
        wait_for(lambda: bench.cycle(0, wanted) is not None and bench.states() == {"y": "ACTIVE"}, "the other")

        ((id, text),) = bench.stage.failures()
        assert (bench.is_built, id, "has not been done" in text) == (True, blamed, True)

    wait_for(lambda: bench.cycle(0) is not None and not list(bench.stage.failures()), "it to end")
    assert bench.things.machine == wanted


def test_only_the_suspects_are_looked_at(bench):
    bench.things.suspects = list
    bench.cycle(0, {"a": "1", "b": "2"})
    bench.cycle(1)
    bench.things.machine.clear()

    assert bench.cycle(2) == []
    bench.things.suspects = lambda: ["b"]
    assert bench.cycle(3) == ["b"]


def test_jobs_run_side_by_side_and_leave_no_thread_behind():
    pool, all_at_once = ThreadPerJob(), threading.Barrier(20, timeout=60)

    def job():
        all_at_once.wait()
        return threading.current_thread()

    threads = {each.result() for each in [pool.submit(job) for _ in range(20)]}

    assert len(threads) == 20
    wait_for(lambda: not any(each.is_alive() for each in threads), "the threads to end")
