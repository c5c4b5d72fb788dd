"""The worker, the builders and the extensions each have threads, and any of them may be stopped half way."""

import asyncio
import select
from contextlib import suppress
from functools import partial
from unittest import mock

import pytest

from netmuster.agent.linux import devices as devices_module
from netmuster.agent.linux import drivers, drop_meter
from netmuster.agent.linux.devices import Devices
from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.linux.namespace import LinuxNamespace
from netmuster.agent.linux.programs import batch
from netmuster.agent.overlay.protocols import Protocols
from netmuster.agent.plugging.server import Refused
from netmuster.agent.runtime.calls import Calls
from netmuster.agent.runtime.drop_reporter import DropReporter
from netmuster.extensions import Settings, Status
from netmuster.extensions.agent.api import View
from netmuster.extensions.agent.drops import PREFIX
from netmuster.extensions.agent.manager import L2AgentExtensionManager
from netmuster.model.errors import NetmusterError
from netmuster.model.names import stem
from netmuster.model.wanted import Tracked
from tests.support.interleaving import at_each_place
from tests.support.own_network import in_own_network

PORT = "01234567-89ab-cdef-0123-456789abcdef"


class Thing(Tracked, frozen=True):
    kind = "thing"


@in_own_network
def test_the_worker_still_hears_of_devices_after_a_builder_failed_to_read_them():
    (devices := Devices()).refresh()
    batch("ip", ["link add name first type bridge"])
    with mock.patch.object(devices_module, "batch", side_effect=BlockingIOError), pytest.raises(BlockingIOError):
        devices.refresh()

    batch("ip", ["link add name second type bridge"])
    assert select.select([devices], [], [], 0)[0]
    devices.refresh()
    assert devices.all.keys() >= {"first", "second"}


def test_an_extensions_new_status_does_not_go_with_the_one_that_it_replaces():
    def prepare():
        manager = L2AgentExtensionManager([], Settings(), None)
        manager._report(Status("thing", "a", 1, "ACTIVE"))
        manager.view = View({"thing": {"a": Thing("a", 2)}})
        return manager, lambda: list(manager.statuses({})), partial(manager._report, Status("thing", "a", 2, "ERROR"))

    assert {list(it.statuses({}))[-1].state for it in at_each_place(prepare, patience=0.01)} == {"ERROR"}


def test_a_protocol_is_missing_only_while_the_kernel_refuses_it():
    protocols, seen = Protocols(), []
    with mock.patch.object(drivers, "require", side_effect=NetmusterError("no GRE")), pytest.raises(NetmusterError):
        protocols.ensure("gre", "gre")
    assert protocols.missing == {"gre"}

    with mock.patch.object(drivers, "require", side_effect=lambda _: seen.append(set(protocols.missing))):
        for _ in range(2):
            protocols.ensure("gre", "gre")

    assert seen == [{"gre"}, set()]


def test_two_threads_get_the_same_namespace():
    def prepare():
        machine, got = LinuxMachine(Settings()), []
        return got, *[lambda: got.append(machine.namespace("qrouter-new"))] * 2

    assert {first is second for first, second in at_each_place(prepare)} == {True}


def test_two_threads_may_write_one_file_of_a_namespace(tmp_path):
    namespace = LinuxNamespace("qlbaas-a", tmp_path, None, None, None)

    def prepare():
        (path := tmp_path / "seat").unlink(missing_ok=True)
        return path, partial(namespace.write, "seat", "standby"), partial(namespace.write, "seat", "owner")

    assert {path.read_text() for path in at_each_place(prepare, patience=0.001)} - {"standby"} == {"owner"}


def test_a_call_that_meets_the_agents_end_is_refused(request):
    async def link(calls):
        with calls.over_a_link():
            pass

    def prepare():
        calls, loop, outcome = Calls(), asyncio.new_event_loop(), []
        request.addfinalizer(loop.close)
        loop.run_until_complete(link(calls))

        def call():
            with suppress(Refused):
                outcome.append(calls("drops", {}))

        return outcome, call, loop.close

    assert {len(outcome) for outcome in at_each_place(prepare)} == {0, 1}


def test_drops_that_are_read_before_their_port_is_known_are_counted_once():
    machine, server = mock.Mock(recall=lambda _: None, guest_devices={}), mock.Mock()
    server.return_value.result.return_value = {"pause": 0}
    reporter, counter = DropReporter(machine, server, interval=1), f"{PREFIX}port_security.egress"
    reporter.ports = {}
    with mock.patch.object(drop_meter, "read", return_value=([], [(counter, "tap0", (3, 300))])):
        reporter.look()

    (device := mock.Mock()).name = "tap0"
    machine.guest_devices, reporter.ports = {stem(PORT): device}, {PORT: object()}
    with mock.patch.object(drop_meter, "read", return_value=([], [])):
        for _ in range(2):
            reporter.look()
            reporter.send()

    sent = [count for call in server.call_args_list for count in call.args[1]["counts"]]
    assert [(it["resource_id"], it["packets"], it["bytes"]) for it in sent] == [(PORT, 3, 300)]
