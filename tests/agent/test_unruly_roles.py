"""A role whose own methods raise costs the host nothing else."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.runtime import stage as stage_module
from netmuster.agent.runtime.host import Host
from netmuster.agent.runtime.reconciler import Reconciler
from netmuster.extensions import AgentKind, Role, Settings, Status
from netmuster.model.link import Revision, Snapshot, encode


class Odd(Role):
    noun = "oddity"
    kind = AgentKind("Odd agent", "odd", None)

    def plan(self, wanted):
        return {"one": 1}

    def found(self):
        return ["one", "stale"]

    def ensure(self, id, spec):
        pass

    def is_intact(self, id, spec):
        return True

    def remove(self, ids):
        pass

    def configurations(self, specs):
        return {"count": len(specs)}


def raising(*arguments):
    raise ValueError("out of order")


@pytest.mark.parametrize(
    ("member", "fault", "words"),
    [
        *((name, raising, "out of order") for name in ("configurations", "is_standby", "removable", "describe")),
        ("further_addresses", raising, "out of order"),
        ("configurations", lambda specs: {"key": object()}, "unsupported"),
        ("statuses", lambda spec: [Status("odd", "one", 0, "ACTIVE", data={"key": object()})], "unsupported"),
        ("statuses", lambda spec: [Status("odd", "one", 0, "BUILD")], "BUILD"),
    ],
)
def test_it_is_named_in_the_report_and_tried_again(monkeypatch, member, fault, words):
    settings = Settings()
    host = Host("host", settings, [Odd], LinuxMachine(settings))
    (stage,) = (each for each in host.stages if isinstance(each.builder, Odd))
    stage.extensions = object()  # Only a role that has some is asked to describe.
    host.take([Snapshot(Revision("", 1), ())])

    def cycle(now):
        host.plan()
        with ThreadPoolExecutor() as pool:
            Reconciler([[stage]], pool, lambda: None).cycle(now)
        facts = host.report([], host.observe()).facts
        assert encode(facts)
        return facts

    with monkeypatch.context() as broken:
        broken.setattr(stage.builder, member, fault)
        facts = cycle(0)
        assert words in str([facts.problems, facts.failures])

    facts = cycle(1)
    assert (facts.problems, facts.failures, facts.agents[0].configurations) == ((), (), {"count": 1})


@pytest.mark.parametrize(("count", "is_stuck"), [(1, False), (4, True)])
def test_one_build_that_hangs_does_not_make_the_host_stuck(monkeypatch, count, is_stuck):
    monkeypatch.setattr(stage_module, "STUCK_AFTER_SECONDS", 0)
    settings, is_over = Settings(), threading.Event()
    host = Host("host", settings, [Odd], LinuxMachine(settings))
    (stage,) = (each for each in host.stages if isinstance(each.builder, Odd))
    stage.builder.plan = lambda wanted: dict.fromkeys(map(str, range(count)))
    stage.builder.found = list
    stage.builder.ensure = lambda id, spec: is_over.wait(60)
    host.take([Snapshot(Revision("", 1), ())])
    host.plan()

    with ThreadPoolExecutor(count) as pool:
        Reconciler([[stage]], pool, lambda: None).cycle(0, must_pause=lambda: True)
        seen = stage.stuck_jobs, host.is_stuck
        is_over.set()

    assert seen == (count, is_stuck)
