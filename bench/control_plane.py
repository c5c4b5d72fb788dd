"""The server alone, with simulated hosts."""

import re
import subprocess
import sys
import time

import requests
import yaml

from bench.figures import Figure, milliseconds
from bench.servers import fleet, server
from bench.wire import Wire

AGENTS = 1000
HOSTS = 1000
WINDOW_SECONDS = 5


def start_up(folder):
    samples = []
    for run in range(5):
        started = time.perf_counter()
        with server(folder / str(run)):
            samples.append(time.perf_counter() - started)
    yield Figure("First start of the server, until /healthz answers", samples, "s", 2)


def agent_list(folder):
    with server(folder), fleet(folder, AGENTS // 2, "dhcp"):
        wire = Wire.logged_in(folder / "clouds.yaml")
        assert len(wire.call("GET", "/agents")["agents"]) == AGENTS
        samples = [milliseconds(lambda: wire.fetch("GET", "/v2.0/agents")) for _ in range(50)]
        yield Figure(f"List {AGENTS:,} agents, half of them MidoNet agents", samples, "ms", 25)


def heartbeats(folder):
    with server(folder) as process, fleet(folder, HOSTS, "l2,dhcp"):
        samples = []
        for _ in range(3):
            cpu, started = sum(process.cpu_times()[:2]), time.monotonic()
            time.sleep(WINDOW_SECONDS)
            beats = HOSTS * (time.monotonic() - started)
            samples.append((sum(process.cpu_times()[:2]) - cpu) * 1000 / beats)
        assert len(Wire.logged_in(folder / "clouds.yaml").call("GET", "/hosts?alive=true&fields=id")["hosts"]) == HOSTS
        yield Figure(f"Server CPU per heartbeat, {HOSTS:,} hosts", samples, "ms", 0.1)
        yield Figure(f"Server memory (RSS), {HOSTS:,} hosts", [process.memory_info().rss / 2**20], "MiB")


def console(folder):
    with server(folder), fleet(folder, HOSTS, "l2,dhcp,l3,lbaas"), requests.Session() as visitor:
        auth = yaml.safe_load((folder / "clouds.yaml").read_text())["clouds"]["netmuster"]["auth"]
        url = auth["auth_url"].replace("/v3", "/console")
        csrf = re.search(r'name="csrf" value="(\w+)"', visitor.get(f"{url}/login").text)[1]
        visitor.post(f"{url}/login", {"user": auth["username"], "password": auth["password"], "csrf": csrf})
        for name, page in (("overview", url), ("map", f"{url}/map")):
            assert "sim1" in visitor.get(page).text
            samples = [milliseconds(lambda page=page: visitor.get(page)) for _ in range(9)]
            yield Figure(f"The console's {name}, {HOSTS:,} hosts", samples, "ms")


def help_text(folder):
    command = [sys.executable, "-m", "netmuster", "--help"]
    samples = [milliseconds(lambda: subprocess.check_output(command)) for _ in range(9)]
    yield Figure("netmuster --help", samples, "ms", 300)
