"""The server alone, with simulated hosts."""

import re
import subprocess
import sys
import time

import requests
import yaml

from bench.figures import Figure, milliseconds
from bench.servers import fleet, server

HOSTS = 1000


def start_up(folder):
    samples = []
    for run in range(5):
        started = time.perf_counter()
        with server(folder / str(run)):
            samples.append(time.perf_counter() - started)
    yield Figure("First start of the server, until /healthz answers", samples, "s", 2)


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
