"""What the worker calls applied, which is what makes a host count as in sync."""

from unittest import mock

from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.runtime.extensions import Extensions
from netmuster.agent.runtime.host import Host
from netmuster.agent.runtime.worker import Worker
from netmuster.agent.takeover.record import TakeoverRecord
from netmuster.extensions import Settings
from netmuster.model.link import Revision, Snapshot
from tests.agent.test_unruly_roles import Odd
from tests.support.own_network import in_own_network


class Released(Odd):
    """Its extensions finish with what is stale just after it has been asked."""

    def __init__(self, machine, settings):
        super().__init__(machine, settings)
        self.built, self.released = {"one", "stale"}, set()

    def found(self):
        return self.built

    def removable(self, ids):
        finished, self.released = ids & self.released, ids
        return finished

    def remove(self, ids):
        self.built -= ids


@in_own_network
def test_a_change_is_not_applied_before_what_it_takes_away_is_gone(tmp_path):
    settings, revision = Settings(), Revision("", 1)
    machine = LinuxMachine(settings)
    host = Host("host", settings, [Released], machine)
    (stage,) = (each for each in host.stages if isinstance(each.builder, Released))
    host.urgent, host.tiers = [], [[stage]]  # The others would write to the real /run.
    leftovers = mock.Mock(failures=list)
    extensions, prober = Extensions([], tmp_path / "cleared.json"), mock.Mock(lost=set, announced=list)
    record = TakeoverRecord(tmp_path / "takeovers.json")
    worker = Worker(host, machine.devices, extensions, leftovers, prober, mock.Mock(faults=()), record)
    worker.submit(Snapshot(revision, ()))

    reports = [(worker.cycle().applied == revision, "stale" in stage.builder.built) for _ in range(2)]

    assert reports == [(False, True), (True, False)]
