"""Requests at a fixed rate. Each is timed from when it was due, so that a stall counts against all that it delays."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from bench.scale.estate import HOST

READS_PER_WRITE = 2
_LONGEST_REACH = 8  # Seconds, and less than the time until the same network is written to again.


@dataclass(frozen=True)
class Change:
    port_id: str
    due_at: float
    answered_at: float
    hosts: frozenset[str]  # Those with a port on its network, who must all be told.


def apply(estate, seconds, rate=50):
    """`rate` is in writes a second. Returns the changes, and how long each read took."""
    ids, wire = list(estate.ports), estate.wire.keeping()
    networks, started, writes, reads = itertools.cycle(ids), time.time(), [], []
    with ThreadPoolExecutor(32) as clients:
        for n in range(seconds * rate * (READS_PER_WRITE + 1)):
            due_at = started + n / rate / (READS_PER_WRITE + 1)
            time.sleep(max(due_at - time.time(), 0))
            if n % (READS_PER_WRITE + 1):
                reads.append(clients.submit(_read, wire, estate, estate.rng.choice(ids), due_at))
            else:
                writes.append(clients.submit(write, wire, estate, next(networks), due_at))
    return [each.result() for each in writes], [each.result() for each in reads]


def write(wire, estate, network_id, due_at):
    """Half move a port to another host. The rest create and delete ports."""
    ports, dice = estate.ports[network_id], estate.rng.random()
    id = estate.rng.choice(list(ports))
    if dice < 0.5:
        ports[id] = estate.rng.choice([host for host in estate.rng.sample(estate.hosts, 2) if host != ports[id]])
        wire.call("PUT", f"/ports/{id}", {"port": {HOST: ports[id]}})
    elif dice < 0.75 or len(ports) < 3:
        port = wire.create("port", **estate.new_port(network_id))
        ports[id := port["id"]] = port[HOST]
    else:
        wire.call("DELETE", f"/ports/{id}")
        del ports[id]
    return Change(id, due_at, time.time(), frozenset(ports.values()))


def _read(wire, estate, network_id, due_at):
    paths = "networks/{}", "ports?network_id={}", "subnets?network_id={}", "networks/{}/dhcp-agents"
    wire.fetch("GET", f"/v2.0/{estate.rng.choice(paths).format(network_id)}")
    return time.time() - due_at


def reaches(changes, updates):
    """For each change, the seconds until the last host had it. That is infinite if one that it concerns never did."""
    arrivals = {change.port_id: [] for change in changes}
    for at, host, kind, ids in updates:
        for id in arrivals.keys() & ids if kind == "Delta" else ():
            arrivals[id].append((at, host))
    for change in changes:
        told = {
            host: delay for at, host in arrivals[change.port_id] if 0 < (delay := at - change.due_at) < _LONGEST_REACH
        }
        yield max(told.values()) if change.hosts <= told.keys() else float("inf")
