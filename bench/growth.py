"""What an agent's work costs as its host fills up, and what a tenant's large network costs the others."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from bench.failover import Estate
from bench.figures import Figure
from netmuster.agent.linux.guest_devices import veth_commands
from netmuster.client.waiting import wait_for
from netmuster.lab import processes
from tests.support.lab import running_site

SIZES = (200, 2000)
ROUNDS, PORTS_PER_ROUND = 3, 10
PAUSE_SECONDS = 0.15  # Between ports, so that each has its own cycles.
SUBNETS = 200


def one_more_port(folder):
    for what, kind in (("guest", _Guests), ("port elsewhere", _Remote), ("lease", _Leases)):
        medians = []
        for size in SIZES:
            with running_site(folder / f"{kind.__name__}{size}", hosts=2) as site:
                ports, agent = kind(site), processes.process_of(site.lab.layout, "host1")
                for _ in range(size // 100):
                    ports.add(100)
                wait_for(lambda: all(host["in_sync"] for host in site.api.list("hosts")), "the ports", 300)
                time.sleep(2)
                idle = [_cpu_per_second(agent) for _ in range(ROUNDS)]
                costs = [_cpu_per_port(agent, ports, sorted(idle)[ROUNDS // 2]) for _ in range(ROUNDS)]
            yield Figure(f"Agent's CPU, with its programs, for one {what} after {size:,}", costs, "ms")
            medians.append(sorted(costs)[ROUNDS // 2])
            yield Figure("... and for an idle second", idle, "ms")
        yield Figure(f"One more {what}: at {SIZES[1]:,}, over {SIZES[0]}", [medians[1] / medians[0]], "", 1.5)


class _Guests:
    """Plugged in on host1. A bridge takes 1,023 ports, so there are several networks."""

    def __init__(self, site):
        self.site, self.count = site, 0
        self.networks = [site.network("10.0.0.0/16", enable_dhcp=False) for _ in range(4)]
        site.lab.machine("host1").ip("netns add guests")

    def add(self, count):
        commands = []
        for port in _create(self.site, self.networks[self.count // 100 % 4], count, "host1"):
            self.count += 1
            commands += veth_commands(port["id"], port["mac_address"], 1450, "guests", f"eth{self.count}")
        self.site.lab.machine("host1").ip(*commands)


class _Remote:
    """Bound to host2, on a network that host1 has a port on."""

    def __init__(self, site):
        self.site, self.network = site, site.network("10.0.0.0/16", enable_dhcp=False)
        _create(site, self.network, 1, "host1")

    def add(self, count):
        _create(self.site, self.network, count, "host2")


class _Leases:
    """Bound nowhere, on a network whose DHCP and router are on host1."""

    def __init__(self, site):
        self.site, self.network = site, site.network("10.0.0.0/16")
        site.router(self.network, on="host1")
        assert site.where(self.network) == "host1"

    def add(self, count):
        _create(self.site, self.network, count, "")


def _create(site, network, count, host):
    port = {"network_id": network["id"], "binding:host_id": host}
    return site.api.call("POST", "/ports", {"ports": [port] * count})["ports"]


def _cpu(process):
    """In ms, with the programs that it has run."""
    return sum(process.cpu_times()[:4]) * 1000


def _cpu_per_second(agent, seconds=3):
    before = _cpu(agent)
    time.sleep(seconds)
    return (_cpu(agent) - before) / seconds


def _cpu_per_port(agent, ports, idle):
    before, started = _cpu(agent), time.monotonic()
    for _ in range(PORTS_PER_ROUND):
        ports.add(1)
        ports.site.settle()
        time.sleep(PAUSE_SECONDS)
    time.sleep(1.5)  # A new guest is announced again after a second.
    return (_cpu(agent) - before - idle * (time.monotonic() - started)) / PORTS_PER_ROUND


def busy_neighbour(folder):
    """Both successors have the large network's DHCP, as its owner and its standby."""
    with running_site(folder, hosts=4) as site, ThreadPoolExecutor(1) as pool:
        estate, gaps = Estate(site, 5), []
        estate.cordon("host1")
        large = site.network("10.0.0.0/24")
        for n in range(1, SUBNETS):
            site.api.create("subnets", network_id=large["id"], cidr=f"10.0.{n}.0/24", ip_version=4)
        estate.uncordon("host1")
        assert {site.where(large), site.standby(large)} == {"host2", "host3"}
        for _ in range(3):
            churn = pool.submit(_keep_changing, site, large, is_over := threading.Event())
            with estate.watching() as seen:
                time.sleep(1)
                site.fault("host1", "power-off")
                time.sleep(4)
                is_over.set()
                estate.await_reach()
            churn.result()
            gaps.append(seen["gap"])
            site.heal("host1")
            _return_routers(site)
        yield Figure(f"Power-off beside a changing network of {SUBNETS} subnets: gap", gaps, "s", 1)


def _keep_changing(site, network, is_over):
    for _ in range(100):
        site.api.create("ports", network_id=network["id"])
        if is_over.wait(0.2):
            return


def _return_routers(site):
    for router in site.api.list("routers"):
        site.move_router(router, "host1")
    site.await_calm()
