import threading

import pytest
from msgspec import Raw

from netmuster.agent.runtime import gate
from netmuster.agent.runtime.roles import extension_names, load_roles
from netmuster.client.waiting import wait_for
from netmuster.extensions import (
    L2AgentExtension,
    L3AgentExtension,
    L3AgentExtensionManager,
    PortInfo,
    RouterInfo,
    Settings,
    Status,
    Tracked,
    Variant,
    consumes,
)
from netmuster.extensions.agent import runner
from netmuster.extensions.agent.manager import L2AgentExtensionManager
from netmuster.model.errors import NetmusterError
from netmuster.model.link import Entry, Revision, Snapshot, encode
from netmuster.model.state import WantedState
from netmuster.model.wanted import Port


class Note(Tracked, frozen=True):
    kind = "note"


class Recorder(L3AgentExtension):
    def __init__(self):
        self.calls, self.fault, self.go = [], None, threading.Event()
        self.go.set()

    def consume_api(self, api):
        self.api = api
        self.calls.append("consume_api")

    def initialize(self, connection, driver_type):
        self.calls.append(f"initialize {driver_type}")

    def _record(self, call):
        self.calls.append(call)
        self.go.wait(60)
        if self.fault:
            raise self.fault

    def add_router(self, context, data):
        self._record(f"add {data['id']}")

    def update_router(self, context, data):
        self._record(f"update {data['name']}")

    def delete_router(self, context, data):
        self._record(f"delete {self.api.get_router_info(data['id']).ns_name}")

    def ha_state_change(self, context, data):
        self._record(f"{data['id']} is {data['state']}")

    @consumes(Note)
    def handle_note(self, context, id, note):
        self._record(f"note {note and note.epoch}")


class Bench:
    def __init__(self, manager):
        self.manager = manager
        self.a, self.b = manager.loaded.values()

    def give(self, *notes, **router):
        wanted = WantedState("host", [Note])
        wanted.apply(Snapshot(Revision("", 0), tuple(Entry(it.kind, it.id, Raw(encode(it))) for it in notes)))
        data = {"id": "r", "name": "", "ha_state": "primary"} | router
        self.manager.update(wanted, {"r": RouterInfo(data)} if router else {})

    def may_remove(self):
        return self.manager.release([RouterInfo({"id": "r"})]) == {"r"}

    def finish(self, *names):
        wait_for(lambda: not any(self.manager.progress()[it].unfinished for it in names or "ab"), "the extensions")

    def statuses(self):
        return [(it.epoch, it.state) for it in self.manager.statuses(self.manager.progress())]


@pytest.fixture
def bench(install):
    for name in "ab":
        install(L3AgentExtensionManager.group, name, Recorder)
    manager = L3AgentExtensionManager(["a", "b"], Settings(), None)
    manager.start(lambda: None)
    yield Bench(manager)
    manager.stop()
    for extension in manager.loaded.values():
        extension.go.set()


def test_a_router_s_life_reaches_every_extension(bench):
    for router in ({"name": "x"}, {"name": "x"}, {"name": "y"}, {"name": "y", "ha_state": "backup"}, {}):
        bench.give(**router)
        bench.finish()

    expected = ["consume_api", "initialize l3", "add r", "update y", "r is backup", "delete qrouter-r"]
    assert bench.a.calls == bench.b.calls == expected


def test_a_slow_extension_sees_only_the_latest_and_holds_up_no_other(bench):
    bench.a.go.clear()
    bench.give(Note("n", 1))
    wait_for(lambda: "note 1" in bench.a.calls, "the first call")
    for epoch in (2, 3):
        bench.give(Note("n", epoch))
        bench.finish("b")
    assert bench.statuses() == []

    bench.a.go.set()
    bench.finish()

    assert bench.a.calls[2:] == ["note 1", "note 3"]
    assert bench.b.calls[-2:] == ["note 2", "note 3"]
    assert bench.statuses() == [(3, "ACTIVE")]


@pytest.mark.parametrize("fault", [ValueError("no"), SystemExit("no")])
def test_a_failure_shows_and_is_retried(bench, fault):
    bench.a.fault = fault
    bench.give(Note("n", 1), name="x")
    wait_for(lambda: bench.a.calls.count("add r") >= 2, "a retry")
    bench.finish("b")
    assert bench.statuses() == [(1, "ERROR")]
    assert "add r" in bench.b.calls

    bench.a.fault = None
    bench.finish()
    assert bench.statuses() == [(1, "ACTIVE")]


def test_a_withdrawal_that_fails_is_tried_for_as_long_as_its_router_is_here(bench):
    bench.give(Note("r", 1), name="x")
    bench.finish()
    bench.a.fault = ValueError("no")

    bench.give(name="x")
    wait_for(lambda: bench.a.calls.count("note None") > 3, "a fourth try")
    bench.may_remove()
    bench.give()

    bench.finish()
    assert bench.may_remove()


def test_a_hung_call_shows_and_is_not_made_again(bench, monkeypatch):
    monkeypatch.setattr(runner, "HUNG_AFTER_SECONDS", 0.6)
    bench.a.go.clear()
    bench.give(name="x")

    assert "has not returned" in wait_for(lambda: bench.manager.progress()["a"].stall, "the stall")
    assert bench.a.calls.count("add r") == 1
    bench.give()
    wait_for(bench.may_remove, "the router to be free to go")


def test_each_departure_is_announced_once_however_quick_the_extension(bench):
    for _ in range(2):
        bench.give(name="x")
        bench.finish()
        bench.may_remove()
        bench.finish()
        bench.give()
        assert bench.may_remove()

    assert bench.a.calls[2:] == ["add r", "delete qrouter-r"] * 2


def test_a_resource_that_keeps_changing_lets_the_others_have_their_turn(bench):
    bench.a.go.clear()
    bench.give(Note("busy", 1))
    wait_for(lambda: "note 1" in bench.a.calls, "the first call")
    bench.give(Note("busy", 1), name="x")
    bench.give(Note("busy", 2), name="x")

    bench.a.go.set()
    bench.finish()

    assert bench.a.calls[2:] == ["note 1", "add r", "note 2"]


def test_no_repair_is_queued_behind_one_that_is_running(install, monkeypatch):
    class Repairing(Recorder):
        def repair(self, context):
            self._record("repair")

    monkeypatch.setattr("netmuster.extensions.agent.manager._REPAIR_SECONDS", 0)
    for name in "ab":
        install(L3AgentExtensionManager.group, name, Repairing)
    bench = Bench(L3AgentExtensionManager(["a", "b"], Settings(), None))
    bench.a.go.clear()
    bench.manager.start(lambda: None)
    bench.give()
    wait_for(lambda: "repair" in bench.a.calls, "the first repair")
    bench.give(name="x")

    bench.a.go.set()
    bench.finish()
    assert bench.a.calls[2:] == ["repair", "add r"]
    bench.give(name="x")
    bench.finish()
    bench.manager.stop()
    assert bench.a.calls[4:] == ["repair"]


def test_an_l2_extension_may_leave_hooks_out(install):
    seen = []
    install(
        L2AgentExtensionManager.group,
        "x",
        type("X", (L2AgentExtension,), {"delete_port": lambda *it: seen.append(it[2])}),
    )
    manager = L2AgentExtensionManager(["x"], Settings(), None)
    manager.start(lambda: None)

    for ports in ({"p": PortInfo({"id": "p"})}, {}):
        manager.update(WantedState("host", []), ports)
        wait_for(lambda: not manager.progress()["x"].unfinished, "the extension")
    manager.stop()

    assert seen == [{"id": "p"}]


def test_a_wrong_name_or_class_stops_the_start(install, cloud):
    install(L3AgentExtensionManager.group, "odd", dict)

    with pytest.raises(NetmusterError, match=r"names nope.*installed are: firewall, odd, qos"):
        cloud.new_host("a", agent={"extensions": ("fwaas_v2", "nope")})
    with pytest.raises(NetmusterError, match="subclass of L3AgentExtension"):
        cloud.new_host("a", agent={"extensions": ("odd",)})


def test_a_variant_is_a_role_with_other_default_extensions(install):
    install("netmuster.agent.roles", "vpn", Variant("l3", ["tunnels"]))

    (role,) = load_roles("vpn")

    assert (role.kind.agent_type, extension_names(role, Settings())) == ("L3 agent", ("tunnels",))
    assert extension_names(role, Settings(agent={"extensions": ("fwaas_v2", "qos")})) == ["firewall"]
    with pytest.raises(NetmusterError, match="Keep one"):
        load_roles("l3,vpn")


@pytest.mark.parametrize(
    ("progress", "was_cleared", "is_shut"),
    [
        (None, True, True),
        (runner.Progress({("router", "r")}, {}, None), False, True),
        (runner.Progress({("router", "r")}, {}, None), True, False),
        (runner.Progress({("router", "r")}, {}, "it hangs"), True, True),
        (runner.Progress(set(), {("handler", "p"): "it failed"}, None), True, True),
        (runner.Progress(set(), {("router", "another"): "it failed"}, None), False, False),
    ],
)
def test_a_port_is_shut_unless_its_extension_has_succeeded(progress, was_cleared, is_shut):
    port = Port("p", "n", "", "", (), True, "", "r", 1, ("firewall",))
    standings = {"firewall": gate.ExtensionState(progress, {"p": ["firewall"]})} if progress else {}

    holds, _ = gate.review([port], standings, {("p", "firewall")} if was_cleared else set())

    assert bool(holds) == is_shut


def test_what_could_not_be_sent_fails_in_the_extension(bench):
    bench.a.fault = OSError(b"caf\xe9\0".decode(errors="surrogateescape") * 9000)
    bench.give(name="x")

    (failure,) = wait_for(lambda: bench.manager.progress()["a"].failures, "the failure").values()
    assert len(encode(failure)) < 1100
    with pytest.raises(ValueError, match="OK"):
        bench.a.api.report(Status("router", "r", 0, "OK"))
