"""Real hosts, in the lab."""

import time

from bench.figures import Figure
from bench.wire import Wire
from netmuster.client.waiting import wait_for
from netmuster.lab import processes
from tests.support.lab import running_site

NETWORKS = 20


def agent_memory(folder):
    with running_site(folder, hosts=1) as site:
        for n in range(NETWORKS):
            site.network(f"10.{n}.0.0/24")
        site.settle()
        memory = processes.process_of(site.lab.layout, "host1").memory_info().rss / 2**20
        yield Figure(f"Host agent's memory (RSS), serving {NETWORKS} networks", [memory], "MiB", 100)


def eviction(folder):
    with running_site(folder) as site:
        network, wire, samples = site.network(), Wire.logged_in(site.lab.clouds_file), []
        for host in site.lab.layout.hosts:
            site.guest(f"on-{host}", host, network)
        for _ in range(10):
            membership = site.host("host3")["membership_id"]
            started = time.perf_counter()
            wire.call("DELETE", f"/agent_memberships/{membership}")
            wait_for(
                lambda: all(host["in_sync"] for host in wire.call("GET", "/hosts")["hosts"]), "the cut", interval=0.005
            )
            samples.append((time.perf_counter() - started) * 1000)
            assert "198.19.0.13" not in site.out("host1", "nft", "list", "ruleset")
            site.admit("host3")
        yield Figure("Membership deleted, until every host has applied it", samples, "ms", 1000)
