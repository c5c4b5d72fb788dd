"""netmuster, behind the same verbs as `Neutron`."""

import time
from contextlib import contextmanager

from bench import servers
from bench.figures import Figure
from bench.peer import report, work
from bench.wire import Wire
from netmuster.client.waiting import wait_for
from tests.support.lab import running_site

# Each host also has its MidoNet agent, so the fleet of 3,000 agents is really one of 4,000.
_ROLES = {3: "l2,dhcp,l3", 5: "l2,dhcp,l3,lbaas"}


class Netmuster:
    name = "netmuster"
    list_runs = 31

    def __init__(self, folder, clouds_file, process=None, site=None):
        self._folder, self._process, self._site = folder, process, site
        self.wire, self.machines = Wire.logged_in(clouds_file), site and site.lab.layout.machines
        self.wire.call("PUT", f"/quotas/{self.wire.project_id}", {"quota": {"router": -1}})

    @classmethod
    @contextmanager
    def control_plane(cls, folder):
        with servers.server(folder) as process:
            yield cls(folder, folder / "clouds.yaml", process=process)

    @classmethod
    @contextmanager
    def data_plane(cls, folder):
        with running_site(folder, hosts=2) as site:
            yield cls(folder, site.lab.clouds_file, site=site)

    @contextmanager
    def fleet(self, hosts, agents_per_host):
        """Its hosts beat each second, also while other things are measured."""

        def beat(seconds):
            time.sleep(seconds)
            return hosts * seconds

        def count_in_sync():
            return len(self.wire.list("hosts", "alive=true&in_sync=true&fields=id"))

        with servers.fleet(self._folder, hosts, _ROLES[agents_per_host], "--state-dir", self._folder / "hosts"):
            wait_for(lambda: count_in_sync() == hosts, "the hosts", 120, 1)
            yield beat
            assert count_in_sync() == hosts

    def server_processes(self):
        return [self._process]

    def finish_plugging(self, host, port):
        pass

    def power_off(self, host):
        self._site.fault(host, "power-off")


def without_peer(folder):
    """netmuster's half of the side-by-side run, against its own limits."""
    for plane in work.RUNS:
        for key, samples in work.run(Netmuster, plane, folder).items():
            measure = report.MEASURES[key]
            yield Figure(measure.what, samples, measure.unit, measure.limit)
