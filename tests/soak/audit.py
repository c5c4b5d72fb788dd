"""Compares each host's kernel with what the API says, and measures all that might grow."""

import json
import math
import sys

import psutil

from netmuster.lab import postgres, processes
from netmuster.lab.layout import DATABASE, SERVER_PORT, underlay_address
from netmuster.server.store import problems
from tests.soak.work import BALANCERS, MOST

_MOST_ROWS = {
    "rows events": math.inf,  # Kept for a time or up to a count, which other tests check.
    "rows event_changes": math.inf,
    "rows relocations": math.inf,
    "rows tasks": 100,
    "rows drop_reports": 4,  # One for each host.
    "rows problems": problems.MOST * 6 + problems.MOST_OF_WORK,  # Kept for an hour, for each host, server and project.
    "rows quota_counts": len(MOST) + 8,  # A server's start empties it. One for each kind made, and for its parts.
}
_COUNT_ROWS = """
import json, sys, psycopg
with psycopg.connect(sys.argv[1]) as db:
    names = [name for (name,) in db.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")]
    print(json.dumps({name: db.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in names}))
"""
_PATHS = {"network": "networks", "router": "routers", "pool": "lb/pools", "loadbalancer": BALANCERS}
_PREFIXES = {"network": "qdhcp", "router": "qrouter", "pool": "qlbaas", "loadbalancer": "qlbaas"}


def differences(site, hosts):
    found, ports, floating = [], site.api.list("ports"), site.api.list("floatingips")
    work = [(kind, it["id"]) for kind, path in _PATHS.items() for it in site.api.list(path)]
    assignments = [
        (kind, id, assignment)
        for kind, id in work
        for assignment in site.api.list("explanations", resource=id)[0]["placements"]
    ]
    serving = {vip["pool_id"] for vip in site.api.list("lb/vips")} | {it["id"] for it in site.api.list(BALANCERS)}
    for host in hosts:
        here = [
            (kind, id, assignment)
            for kind, id, assignment in assignments
            if host in (assignment["host"], assignment["standby"])
        ]
        facts = [
            ("namespaces", set(site.namespaces(host)), {f"{_PREFIXES[kind]}-{id}" for kind, id, _ in here}),
            ("dnsmasq", len(site.pids(host, "dnsmasq")), sum(kind == "network" for kind, *_ in here)),
            ("filtered VNIs", _filtered(site, host), {it[6:] for it in site.links(host) if it.startswith("vxlan-")}),
            ("haproxy", len(site.pids(host, "haproxy")), sum(id in serving for _, id, _ in here)),
        ]
        for kind, id, assignment in here:
            if kind == "router" and f"qrouter-{id}" in facts[0][1]:
                own = {ip["ip_address"] for port in ports if port["device_id"] == id for ip in port["fixed_ips"]}
                own |= {each["floating_ip_address"] for each in floating if each["router_id"] == id}
                facts.append((f"router {id}", _answering(site, host, id), own if assignment["host"] == host else set()))
        found += [f"{host}: {what}: {actual} for {wanted}" for what, actual, wanted in facts if actual != wanted]
    return found


def _filtered(site, host):
    *_, listed = json.loads(site.out(host, "nft", "--json", "list", "set", "inet", "netmuster", "vnis"))["nftables"]
    return set(map(str, listed["set"].get("elem", ())))


def _answering(site, host, router_id):
    """Its IPv4 addresses on links that have a carrier."""
    links = json.loads(
        site.run(host, "ip", "-n", f"qrouter-{router_id}", "-j", "-4", "address", check=False).stdout or "[]"
    )
    return {
        it["local"]
        for link in links
        if link["ifname"] != "lo" and "LOWER_UP" in link["flags"]
        for it in link["addr_info"]
    }


def sizes(site, survivors, hosts):
    found = {}
    for name in survivors:
        process = processes.process_of(site.lab.layout, name)
        found[f"MiB {name}"], found[f"threads {name}"] = process.memory_info().rss // 2**20, process.num_threads()
        # Without the hosts' links, since each host picks its server at random.
        links = site.out(name, "ss", "-Htn", "state", "established", f"sport = :{SERVER_PORT}").count("\n")
        found[f"descriptors {name}"] = process.num_fds() - links
    for host in hosts:
        running = psutil.Process(site.lab.machine(host).pid).children()
        found[f"processes {host}"], found[f"links {host}"] = len(running), len(site.links(host))
        found[f"nft lines {host}"] = site.out(host, "nft", "list", "ruleset").count("\n")
        # That one is there or not, by whether the host has had a firewall since it last booted.
        found[f"files {host}"] = site.out(host, "find", "/run/netmuster/", "!", "-name", "cleared.json").count("\n")
    url = f"postgresql://{postgres.USER}@{underlay_address(DATABASE)}/postgres"
    rows = json.loads(site.out("server", sys.executable, "-c", _COUNT_ROWS, url))
    return found | {f"rows {name}": count for name, count in rows.items()}


def allowed(name, early):
    """Pools of threads and of connections fill as they are needed, and the allocator keeps some of what is freed."""
    if name in _MOST_ROWS:
        return _MOST_ROWS[name]
    return {"MiB": early * 1.15, "threads": early + 4, "descriptors": early + 4}.get(name.split()[0], early)
