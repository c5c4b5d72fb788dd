"""The API at ten times its usual size, and past its limits."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import requests
import yaml

from bench.figures import Figure, milliseconds
from bench.servers import server
from netmuster.server.store.engines import file_url, open_engine, parse_url
from tests.support.crowd import copy_port
from tests.support.http import log_in
from tests.support.postgres import Postgres

SIZES = (10_000, 100_000)
PAGES = {
    "first page": "limit=100",
    "from a marker": "limit=100&marker=80000000-0000-4000-8000-000000000000",
    "by name, descending": "limit=100&sort_key=name&sort_dir=desc",
    "a rare tag": "limit=1&tags=rare",
    "a common tag": "limit=100&tags=common",
    "by a key with no index": "limit=100&sort_key=updated_at&sort_dir=desc",
}


def pages(folder):
    for kind, place in databases(folder):
        for size in SIZES:
            with _crowded(place(str(size)), size) as it:
                for who in ("admin", "member"):
                    for name, query in PAGES.items():
                        get = partial(getattr(it, who).request, "GET", f"/ports?{query}")
                        assert get().json()["ports"]
                        samples = [milliseconds(get) for _ in range(15)]
                        yield Figure(f"{kind}, {size:,} ports, {who}: {name}", samples, "ms")


def long_lists(folder):
    for kind, place in databases(folder):
        with _crowded(place("lists"), SIZES[-1]) as it, _growth(it.process) as growth:
            ask = partial(requests.get, f"{it.member.url}/v2.0/ports", headers={"X-Auth-Token": it.member.token})
            replies, seconds, waits = _beside_small_writes(it, [partial(ask, timeout=600)] * 3)
        assert {reply.content.count(b'"mac_address"') for reply in replies} == {SIZES[-1]}
        yield Figure(f"{kind}: three unpaged lists of {SIZES[-1]:,} ports", [seconds], "s")
        yield Figure("... a small write meanwhile", waits, "ms")
        yield Figure("... the server's growth", [growth.mebibytes], "MiB")


def bulk(folder):
    for kind, place in databases(folder):
        for count in (100, 1000):
            with served(place(str(count))) as it:
                network, subnet = it.member.network_with_subnet("10.0.0.0/8", enable_dhcp=False)
                port = {"network_id": network["id"], "fixed_ips": [{"subnet_id": subnet["id"]}] * 64}
                ask = partial(requests.post, f"{it.member.url}/v2.0/ports", json={"ports": [port] * count})
                ask = partial(ask, headers={"X-Auth-Token": it.member.token}, timeout=600)
                (reply,), seconds, waits = _beside_small_writes(it, [ask])
            yield Figure(f"{kind}: {count:,} ports with 64 fixed_ips each ({reply.status_code})", [seconds], "s")
            yield Figure("... the longest wait of another project's write", [max(waits) / 1000], "s")


def refusals(folder):
    keys = json.dumps({"network": dict.fromkeys(map(str, range(300_000)), 0)}, separators=(",", ":")).encode()
    with served((folder / "keys", None)) as it, _growth(it.process) as growth:
        it.member.refused(400, "POST", "/networks", keys)
    yield Figure("Growth to refuse a body of 300,000 unknown keys", [growth.mebibytes], "MiB")
    start = "POST /v2.0/networks HTTP/1.1\r\nHost: x\r\n"
    floods = {
        "unfinished heads of 17,000 headers": start + "a:b\r\n" * 17_000,
        "stalled 4 MiB bodies": f"{start}X-Auth-Token: TOKEN\r\nContent-Length: {2**22}\r\n\r\n{' ' * (2**22 - 1)}",
    }
    for n, (name, text) in enumerate(floods.items()):
        for count in (200, 2000):
            with served((folder / f"{n}-{count}", None)) as it, _growth(it.process) as growth:
                _flood(it.member.url, text.replace("TOKEN", it.member.token).encode(), count)
            yield Figure(f"Growth for {count:,} {name}", [growth.mebibytes], "MiB")


def _flood(url, data, count):
    host, port = url.removeprefix("http://").split(":")

    def send(client):
        with suppress(OSError):
            client.sendall(data)

    with ExitStack() as stack, ThreadPoolExecutor(200) as pool:
        list(pool.map(send, [stack.enter_context(socket.create_connection((host, port), 30)) for _ in range(count)]))
        requests.get(f"{url}/healthz", timeout=60)


def databases(folder):
    """Each comes with what gives a state folder and a database for one run."""
    yield "SQLite", lambda name: (folder / f"sqlite-{name}", None)
    with closing(Postgres(folder / "postgres")) as postgres:
        postgres.start()
        yield "PostgreSQL", lambda name: (folder / f"postgresql-{name}", postgres.new_database())


@contextmanager
def served(place, module="netmuster"):
    folder, database = place
    settings = folder.with_suffix(".conf")
    settings.write_text(f"[database]\nconnection = {database}\n" if database else "")
    settings.chmod(0o600)
    with server(folder, "--config-file", settings, module=module) as process:
        clouds = yaml.safe_load((folder / "clouds.yaml").read_text())["clouds"]
        port = next(each.laddr.port for each in process.net_connections() if each.status == "LISTEN")
        admin, member = (
            log_in(f"http://127.0.0.1:{port}", **clouds[it]["auth"]) for it in ("netmuster", "netmuster-demo")
        )
        yield SimpleNamespace(process=process, admin=admin, member=member)


@contextmanager
def _crowded(place, size):
    """All ports are the member's, on one network, and have no name."""
    with served(place) as it:
        port = it.member.create("ports", network_id=it.member.network_with_subnet()[0]["id"])
    engine = open_engine(parse_url(place[1]) if place[1] else file_url(place[0] / "netmuster.db"))
    copy_port(engine, port["id"], size - 1, lambda n: {"tags": ["common", *["rare"] * (n == 0)]})
    with served(place) as it:
        with engine.connect() as connection:
            connection.exec_driver_sql("ANALYZE" if place[1] else "SELECT 1")
        yield it
    engine.dispose()


@contextmanager
def _growth(process):
    """From its resident memory at the start, to the kernel's high-water mark."""
    growth, before = SimpleNamespace(), process.memory_info().rss / 2**20
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    yield growth
    growth.mebibytes = (
        int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024 - before
    )


def _beside_small_writes(it, asks):
    write = partial(requests.post, f"{it.admin.url}/v2.0/networks", json={"network": {}}, timeout=600)
    with ThreadPoolExecutor(len(asks)) as pool:
        started, running, waits = time.perf_counter(), [pool.submit(ask) for ask in asks], []
        while not all(each.done() for each in running):
            waits.append(milliseconds(lambda: write(headers={"X-Auth-Token": it.admin.token}).raise_for_status()))
            time.sleep(0.1)
        return [each.result() for each in running], time.perf_counter() - started, waits
