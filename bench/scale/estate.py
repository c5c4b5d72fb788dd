"""The fleet, and the networks, routers and ports on it."""

import os
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil

from bench.wire import Wire
from netmuster.client.waiting import TimedOut, wait_for
from netmuster.lab import processes

WORKERS = 20  # The hosts that have every role.
PORTS_PER_NETWORK = 10
HOST = "binding:host_id"
_BULK = 100
_CORES = sorted(os.sched_getaffinity(0))  # The server gets the first, and the simulators the rest.


class Estate:
    """As many networks as hosts, each with a group that lets in its own members, and two routers for every five."""

    def __init__(self, site, hosts):
        self.site, self.wire, self.rng = site, Wire.logged_in(site.lab.clouds_file), random.Random(1)
        self.hosts = [f"sim{n + 1}" for n in range(hosts)]
        self.ports = {}  # For each network, the host of each port.
        self._groups = {}  # Of each network's ports.
        self._traces = []

    @property
    def server(self):
        return processes.process_of(self.site.lab.layout, "server")

    def pin_server(self):
        for thread in self.server.threads():
            os.sched_setaffinity(thread.id, _CORES[:1])

    @contextmanager
    def simulating(self, *options):
        """On the server's machine, by its underlay address, which is served over TLS. Yields the process."""
        lab = self.site.lab
        self._traces.append(trace := lab.layout.path(f"trace{len(self._traces)}"))
        others = "taskset", "--cpu-list", ",".join(map(str, _CORES[1:] or _CORES))
        command = lab.command("server", *others, "netmuster", "simulate", "--zones=3", f"--trace={trace}", *options)
        with (
            lab.layout.path("simulate.log").open("ab") as log,
            subprocess.Popen(command, env=lab.environment, stdout=subprocess.PIPE, stderr=log) as entry,
        ):
            try:
                assert b"linked" in entry.stdout.readline(), lab.layout.path("simulate.log").read_text()
                yield psutil.Process(entry.pid).children()[0]
            finally:
                for simulator in psutil.Process(entry.pid).children():
                    simulator.terminate()

    def updates(self):
        """What each host was sent, and when. It is complete once the simulators have ended."""
        for trace in self._traces:
            for at, host, kind, *ids in map(str.split, trace.read_text().splitlines()):
                yield float(at), host, kind, ids

    def populate(self):
        unlimited = dict.fromkeys(("router", "security_group", "security_group_rule"), -1)
        self.wire.call("PUT", f"/quotas/{self.wire.project_id}", {"quota": unlimited})
        networks = self._create("network", [{}] * len(self.hosts))
        self._groups = dict(zip((it["id"] for it in networks), self._create_groups(len(networks)), strict=True))
        cidrs = [
            {"network_id": network["id"], "ip_version": 4, "cidr": f"10.{n // 256}.{n % 256}.0/24"}
            for n, network in enumerate(networks)
        ]
        subnets = self._create("subnet", cidrs)
        with ThreadPoolExecutor(3) as clients:
            list(clients.map(self.attach, self._create("router", [{}] * (len(networks) * 2 // 5)), subnets))
        for port in self._create(
            "port", [self.new_port(it["id"]) for it in networks for _ in range(PORTS_PER_NETWORK)]
        ):
            self.ports.setdefault(port["network_id"], {})[port["id"]] = port[HOST]
        self.await_calm()

    def attach(self, router, subnet):
        self.wire.call("PUT", f"/routers/{router['id']}/add_router_interface", {"subnet_id": subnet["id"]})

    def new_port(self, network_id):
        host, group = self.rng.choice(self.hosts), self._groups[network_id]
        return {"network_id": network_id, HOST: host, "security_groups": [group]}

    def await_calm(self):
        try:
            wait_for(lambda: not self._faults(), "all to be well", 300, 3)
        except TimedOut as error:
            error.add_note("\n".join(self._faults()[:20]))
            raise

    def count(self, kind):
        return len(self.wire.list("events", f"kind={kind}&fields=id"))

    def placements(self):
        """Each router's and DHCP server's port, with its host. One that is only dropped makes no `move` event."""
        query = f"device_owner=network:dhcp&device_owner=network:router_interface&fields=id&fields={HOST}"
        return {(port["id"], port[HOST]) for port in self.wire.list("ports", query)}

    def _faults(self):
        return self.wire.call("GET", "/status")["status"]["faults"]

    def _create_groups(self, count):
        ids = [group["id"] for group in self._create("security_group", [{}] * count)]
        rules = [{"security_group_id": id, "direction": "ingress", "remote_group_id": id} for id in ids]
        self._create("security_group_rule", rules)
        return ids

    def _create(self, noun, members):
        key, path = f"{noun}s", f"/{noun.replace('_', '-')}s"
        bulks = ({key: members[start : start + _BULK]} for start in range(0, len(members), _BULK))
        return [each for bulk in bulks for each in self.wire.call("POST", path, bulk)[key]]
