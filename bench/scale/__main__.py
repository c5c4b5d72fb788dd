import argparse
import gc
import math
import statistics
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from pathlib import Path

from bench.figures import Figure, cpu_seconds, hardware, mebibytes, milliseconds
from bench.scale import load
from bench.scale.estate import WORKERS, Estate
from netmuster.client.waiting import wait_for
from tests.support.lab import running_site

_QUIET_SECONDS = 3
_ROUNDS, _REQUESTS = 5, 60
_APART_SECONDS = 0.03
_RESTARTS = 3
_BEAT, _WRITE = "Server CPU per heartbeat, over TLS", "Server CPU per write"
_PLACEMENT, _MEMORY = f"Server CPU per placement, among {WORKERS} agents", "Server memory for each host"


def measure(folder, hosts, seconds, rate):
    with running_site(folder, hosts=0) as site, ExitStack() as simulators:
        estate = Estate(site, hosts)
        estate.pin_server()
        empty = mebibytes([estate.server])
        simulators.enter_context(estate.simulating(f"--hosts={WORKERS}"))
        simulators.enter_context(
            estate.simulating(f"--hosts={hosts - WORKERS}", f"--first={WORKERS + 1}", "--roles=l2")
        )
        estate.populate()
        yield from _costs(estate)

        placed, moves, cpu = estate.placements(), estate.count("move"), cpu_seconds([estate.server])
        changes, reads = load.apply(estate, seconds, rate)
        yield Figure("Server CPU under load", [(cpu_seconds([estate.server]) - cpu) / seconds], "cores")
        yield from _percentiles("A write", (each.answered_at - each.due_at for each in changes))
        yield from _percentiles("A read", reads)
        yield Figure("Server memory (PSS)", [memory := mebibytes([estate.server])], "MiB")
        yield Figure(_MEMORY, [(memory - empty) * 1024 / hosts], "KiB")
        yield Figure("Deaths", [deaths := estate.count("death")], "", 0)

        working = {host["name"] for host in estate.wire.list("hosts") if any(it["load"] for it in host["agents"])}
        restarts = [_restart(estate) for _ in range(_RESTARTS)]
        yield Figure("Deaths in restarts of the server", [estate.count("death") - deaths], "", 0)
        yield Figure("Moves, the restarts included", [estate.count("move") - moves], "", 0)
        yield Figure(
            f"Of {len(placed):,} ports of work, gone or on another host", [len(placed - estate.placements())], "", 0
        )

        simulators.close()
        reaches = list(load.reaches(changes, estate.updates()))
        yield from _percentiles("A port's change, until its last host has it", reaches, 100)
        yield Figure("... changes that some host never got", [reaches.count(math.inf)], "", 0)
        yield from _returns(estate, restarts, working)


def _costs(estate):
    """In an otherwise idle fleet."""
    wire = estate.wire
    yield Figure(_BEAT, [_idle_cores(estate) * 1000 / len(estate.hosts) for _ in range(_ROUNDS)], "ms")
    writes = [partial(load.write, wire, estate, id, 0) for id in list(estate.ports)[-_ROUNDS * _REQUESTS :]]
    yield from _cost(estate, _WRITE, writes)
    networks = [wire.create("network")["id"] for _ in range(_ROUNDS * _REQUESTS)]
    subnet = partial(wire.create, "subnet", ip_version=4, cidr="10.0.0.0/24")
    yield from _cost(estate, _PLACEMENT, [partial(subnet, network_id=id) for id in networks])
    for id in networks:
        wire.call("DELETE", f"/networks/{id}")
    estate.await_calm()


def _idle_cores(estate):
    cpu = cpu_seconds([estate.server])
    time.sleep(_QUIET_SECONDS)
    return (cpu_seconds([estate.server]) - cpu) / _QUIET_SECONDS


def _cost(estate, what, requests):
    """The whole process's CPU, so telling the hosts counts, less what it would have spent idle."""
    costs, waits = [], []
    for n in range(_ROUNDS):
        idle, cpu, started = _idle_cores(estate), cpu_seconds([estate.server]), time.monotonic()
        for request in requests[n::_ROUNDS]:
            waits.append(milliseconds(request))
            time.sleep(_APART_SECONDS)
        spent = cpu_seconds([estate.server]) - cpu - idle * (time.monotonic() - started)
        costs.append(spent * 1000 / _REQUESTS)
    yield Figure(what, costs, "ms")
    yield Figure("... and the client's wait", waits, "ms")


def _restart(estate):
    """Returns when it began, once all is well again."""
    estate.site.fault("server", "kill")
    began_at = time.time()
    estate.site.restart("server")
    estate.pin_server()
    wait_for(lambda: not estate.wire.call("GET", "/status")["status"]["brake"], "the hosts", 300, 5)
    estate.await_calm()
    return began_at


def _returns(estate, restarts, working):
    snapshots = sorted(((at, host) for at, host, kind, _ in estate.updates() if kind == "Snapshot"), reverse=True)
    backs = [
        {host: at - began_at for at, host in snapshots if began_at < at < next_at}
        for began_at, next_at in pairwise([*restarts, math.inf])
    ]
    assert {len(back) for back in backs} == {len(estate.hosts)}
    first = [max(map(back.get, working)) for back in backs]
    half = [statistics.median(back.values()) for back in backs]
    last = [max(back.values()) for back in backs]
    yield Figure("Server killed and started, until hosts with work are back", first, "s")
    yield Figure("... until half of all are", half, "s")
    yield Figure("... until all are", last, "s")
    yield Figure("... the same, at worst", [max(last)], "s", 60)
    ahead = [sum(at < until for at in back.values()) for back, until in zip(backs, first, strict=True)]
    yield Figure("... hosts that were back before the last with work", ahead, "")


def _percentiles(what, seconds, target=None):
    ordered = sorted(seconds)
    yield Figure(f"{what}: median", [ordered[len(ordered) // 2] * 1000], "ms")
    yield Figure("... 99th percentile", [ordered[len(ordered) * 99 // 100] * 1000], "ms", target)


parser = argparse.ArgumentParser("python -m bench.scale")
parser.add_argument("--hosts", type=int, nargs="+", default=[500, 5000], help="500 at the least")
parser.add_argument("--seconds", type=int, default=600, help="of load")
parser.add_argument("--writes", type=int, default=50, help="a second, each with two reads")
options = parser.parse_args()
gc.disable()  # Its pauses here would count as the server's.
print(hardware())
medians = {}
for count in options.hosts:
    print(f"\n{count:,} hosts, {options.seconds} s of {options.writes} writes a second", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for figure in measure(Path(scratch), count, options.seconds, options.writes):
            print(figure.row(), flush=True)
            medians[figure.what, count] = figure.median
for small, large in pairwise(options.hosts):
    print(f"\nAt {large:,} hosts, as a multiple of the same at {small:,}")
    for what in _BEAT, _WRITE, _PLACEMENT, _MEMORY:
        print(Figure(what, [medians[what, large] / medians[what, small]], "", 1).row())
