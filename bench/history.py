"""What the history adds to a write, and how long a page of a full history takes.

Run as a module, this is a server that keeps no history of a request with the header `X-No-History`. So both figures
come from one process and one database, request by request, and whatever else the machine does falls on both alike.
"""

import itertools
import os
import random
import time
import uuid
from dataclasses import replace
from functools import partial
from statistics import mean, median

import psutil

from bench.figures import Figure, milliseconds
from bench.limits import databases, served
from bench.wire import Wire
from netmuster.server.store.engines import file_url, open_engine, parse_url, writing
from netmuster.server.store.tables import event_changes, events

ROUNDS, WRITES, BULK, STORED = 7, 40, 100, int(os.environ.get("STORED_EVENTS", "200000"))


def history_cost(folder):
    """PostgreSQL's own processes count too."""
    for kind, place in databases(folder):
        with served(place("cost"), module=__name__) as it:
            address, token = it.member.url.removeprefix("http://"), {"X-Auth-Token": it.member.token}
            wires = [Wire(address, token | more).keeping() for more in ({}, {"X-No-History": "1"})]
            it.admin.update("quotas", it.member.project_id, port=-1)
            rounds = [dict(_round(wires, psutil.Process().children(recursive=True))) for _ in range(ROUNDS + 1)][1:]
            assert len(it.admin.get("/events?kind=update&resource_type=port&fields=id")) == (ROUNDS + 1) * WRITES * 2
        for name in rounds[0]:
            for measure in ("until the reply", "the server's CPU"):
                pairs = [each[name][measure] for each in rounds]
                yield Figure(f"{kind}: {name}, {measure}", [without * 1000 for _, without in pairs], "ms")
                yield Figure("... and what history adds", [100 * (it / without - 1) for it, without in pairs], "%", 10)


def _round(wires, processes):
    """Each write's median wait and mean CPU time, with history and without."""
    network = wires[0].create("network")
    wires[0].create("subnet", network_id=network["id"], cidr="10.0.0.0/16", ip_version=4, enable_dhcp=False)
    port, ids = {"network_id": network["id"], "name": "web"}, {}

    def compared(write, count=WRITES):
        waits, spent = ([], []), ([], [])
        for n in range(count):
            for side in random.sample((0, 1), 2):
                before = _cpu_seconds(processes)
                waits[side].append(milliseconds(partial(write, wires[side], (side, n))) / 1000)
                spent[side].append(sum(now - before[pid] for pid, now in _cpu_seconds(processes).items()))
        return {"until the reply": [*map(median, waits)], "the server's CPU": [*map(mean, spent)]}

    def to_each(method, body=None):
        return compared(lambda wire, key: wire.call(method, f"/ports/{ids[key]}", body))

    yield "create a port", compared(lambda wire, key: ids.update({key: wire.create("port", **port)["id"]}))
    yield "rename it", to_each("PUT", {"port": {"name": "renamed"}})
    yield "change its groups", to_each("PUT", {"port": {"security_groups": []}})
    yield "delete it", to_each("DELETE")
    yield f"create {BULK} at once", compared(lambda wire, _: wire.call("POST", "/ports", {"ports": [port] * BULK}), 2)


def _cpu_seconds(processes):
    """By each one's own clock, which counts nanoseconds where /proc counts ticks."""
    return {each.pid: time.clock_gettime(~each.pid << 3 | 2) for each in processes if each.is_running()}


def history_pages(folder):
    for kind, place in databases(folder):
        with served(where := place("pages")) as it:
            _fill(where, it.member.project_id)
            oldest = it.member.get("/events?limit=1")[0]
            queries = "", "resource=port-0", f"resource_id={oldest['resource_id']}", "user=user-0", "kind=update"
            queries += (
                "resource_type=port",
                f"request_id={oldest['request_id']}",
                "since=2001-01-01",
                "until=2001-01-01",
            )
            for who, query in itertools.product(("admin", "member"), queries):
                get = partial(getattr(it, who).get, f"/events?limit=50&sort_key=id&sort_dir=desc&{query}")
                samples = [milliseconds(get) for _ in range(7)]
                yield Figure(f"{kind}, {STORED:,} events, {who}: {query.partition('=')[0] or 'latest'}", samples, "ms")


def _fill(place, project_id):
    """One in twenty is that project's."""
    engine, now = open_engine(parse_url(place[1]) if place[1] else file_url(place[0] / "netmuster.db")), time.gmtime()
    for start in range(0, STORED, 10_000):
        rows, changes = [], []
        for n in range(start, min(start + 10_000, STORED)):
            id, owner = f"{n + 1000:012}", f"project-{n % 20}" if n % 20 else project_id
            thing = {"resource_type": "port", "resource_id": str(uuid.uuid4())}
            who = {"actor": f"user-{n % 100}", "user_id": str(n % 100), "user_project_id": owner, "account": owner}
            what = {"kind": "update", "message": "", "created_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", now)}
            rows.append({"id": id, "request_id": f"req-{uuid.uuid4()}"} | thing | who | what)
            change = {"action": "update", "name": f"port-{n}", "details": '{"old":{"name":"a"},"new":{"name":"b"}}'}
            changes.append({"event_id": id, "position": 0, "project_id": owner, "for_members": True} | thing | change)
        with writing(engine) as connection:
            connection.execute(events.insert(), rows)
            connection.execute(event_changes.insert(), changes)
    with engine.connect() as connection:
        connection.exec_driver_sql("ANALYZE" if place[1] else "SELECT 1")
    engine.dispose()


if __name__ == "__main__":
    import runpy

    from netmuster.server.api import writes

    def change(route, call, run, request_id, tx, recorded=writes._change):
        return (
            run(replace(call, tx=tx)) if "x-no-history" in call.headers else recorded(route, call, run, request_id, tx)
        )

    writes._change = change
    runpy.run_module("netmuster", run_name="__main__")
