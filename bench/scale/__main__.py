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

_QUIET_SECONDS = 4
_APART_SECONDS = 0.03
_RESTARTS = 3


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

        moves, cpu = estate.count("move"), cpu_seconds([estate.server])
        changes, reads = load.apply(estate, seconds, rate)
        yield Figure("Server CPU under load", [(cpu_seconds([estate.server]) - cpu) / seconds], "cores")
        yield from _percentiles("A write", (each.answered_at - each.due_at for each in changes))
        yield from _percentiles("A read", reads)
        yield Figure("Server memory (PSS)", [memory := mebibytes([estate.server])], "MiB")
        yield Figure("... more than when it was empty, for each host", [(memory - empty) * 1024 / hosts], "KiB")
        yield Figure("Deaths", [deaths := estate.count("death")], "", 0)

        working = {host["name"] for host in estate.wire.list("hosts") if any(it["load"] for it in host["agents"])}
        restarts = [_restart(estate) for _ in range(_RESTARTS)]
        yield Figure("Deaths in restarts of the server", [estate.count("death") - deaths], "", 0)
        yield Figure("Moves, the restarts included", [estate.count("move") - moves], "", 0)

        simulators.close()
        yield from _percentiles(
            "A port's change, until its last host has it", load.reaches(changes, estate.updates()), 100
        )
        yield from _returns(estate, restarts, working)


def _costs(estate):
    """In an otherwise idle fleet."""
    wire, beats = estate.wire, []
    for _ in range(3):
        cpu = cpu_seconds([estate.server])
        time.sleep(_QUIET_SECONDS)
        beats.append((cpu_seconds([estate.server]) - cpu) * 1000 / _QUIET_SECONDS / len(estate.hosts))
    yield Figure("Server CPU per heartbeat, over TLS", beats, "ms")

    def one_by_one(what, requests):
        cpu, waits = estate.database_cpu_seconds(), []
        for request in requests:
            waits.append(milliseconds(request))
            time.sleep(_APART_SECONDS)
        yield Figure(what, waits, "ms")
        yield Figure(
            "... CPU of the database's threads", [(estate.database_cpu_seconds() - cpu) * 1000 / len(waits)], "ms"
        )

    yield from one_by_one("One write", [partial(load.write, wire, estate, id, 0) for id in list(estate.ports)[-101:]])
    subnets = [{"network_id": wire.create("network")["id"], "ip_version": 4, "cidr": "10.0.0.0/24"} for _ in range(101)]
    placements = [partial(wire.create, "subnet", **subnet) for subnet in subnets]
    yield from one_by_one(f"One placement, among {WORKERS} agents", placements)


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
    yield Figure("Server killed and started, until hosts with work are back", first, "s")
    yield Figure("... until half of all are", [statistics.median(back.values()) for back in backs], "s")
    yield Figure("... until all are", [max(back.values()) for back in backs], "s", 60)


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
for count in options.hosts:
    print(f"\n{count:,} hosts, {options.seconds} s of {options.writes} writes a second", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for figure in measure(Path(scratch), count, options.seconds, options.writes):
            print(figure.row(), flush=True)
