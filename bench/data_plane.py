"""Real hosts, in the lab."""

import subprocess
import time

from bench.figures import Figure
from bench.wire import Wire
from netmuster.client.waiting import wait_for
from netmuster.lab import processes
from tests.support.lab import running_site

NETWORKS = 20
ROUTERS = 50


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


def first_ping(folder):
    with running_site(folder, hosts=2) as site:
        wire, samples = Wire.logged_in(site.lab.clouds_file), []
        site.api.update("agents", site.agent("host2", "L3 agent")["id"], admin_state_up=False)
        for n in range(7):
            network = site.network(f"10.{n}.0.0/24")
            site.guest(f"guest{n}", "host2", network)
            router = site.api.create("routers")
            site.run(f"guest{n}", "sh", "-c", "echo 100 > /proc/sys/net/ipv4/neigh/eth0/retrans_time_ms")
            ping = "ping", "-nDO", "-i0.01", "-c1000", f"10.{n}.0.1"
            with subprocess.Popen(site.lab.command(f"guest{n}", *ping), stdout=subprocess.PIPE, text=True) as pinging:
                next(line for line in pinging.stdout if "no answer" in line)
                started = time.time()
                wire.call(
                    "PUT", f"/routers/{router['id']}/add_router_interface", {"subnet_id": network["subnet"]["id"]}
                )
                reply = next(line for line in pinging.stdout if "bytes from" in line)
            samples.append((float(reply[1 : reply.index("]")]) - started) * 1000)
        yield Figure("Router interface added, until a ping from another host", samples, "ms", 150)


def many_routers(folder):
    samples = []
    for run in range(3):
        with running_site(folder / str(run), hosts=1) as site:
            samples.append(_build_routers(site))
            memory = processes.process_of(site.lab.layout, "host1").memory_info().rss / 2**20
    yield Figure(f"{ROUTERS} routers given an interface, until all are ACTIVE", samples, "s", 2)
    yield Figure(f"Host agent's memory (RSS), with those {ROUTERS} routers", [memory], "MiB", 100)


def _build_routers(site):
    wire = Wire.logged_in(site.lab.clouds_file)
    subnets = [site.network(f"10.{n}.0.0/24", enable_dhcp=False)["subnet"] for n in range(ROUTERS)]
    routers = [site.api.create("routers") for _ in subnets]
    started = time.perf_counter()
    for router, subnet in zip(routers, subnets, strict=True):
        wire.call("PUT", f"/routers/{router['id']}/add_router_interface", {"subnet_id": subnet["id"]})
    wait_for(lambda: len(wire.list("ports", "status=ACTIVE&fields=id")) == ROUTERS, "the routers", interval=0.02)
    seconds = time.perf_counter() - started
    assert len(site.api.list("routers", status="ACTIVE")) == len(site.namespaces("host1")) == ROUTERS
    return seconds
