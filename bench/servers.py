"""A server and simulated hosts, as the real commands."""

import os
import socket
import subprocess
import sys
import urllib.request
from contextlib import contextmanager

import psutil

from netmuster.client.waiting import wait_for
from netmuster.lab.processes import free_port


@contextmanager
def netmuster(folder, *arguments, module="netmuster"):
    environment = os.environ | {"OS_CLIENT_CONFIG_FILE": str(folder / "clouds.yaml"), "OS_CLOUD": "netmuster"}
    command = [sys.executable, "-m", module, *map(str, arguments)]
    folder.mkdir(exist_ok=True)
    with (
        (folder / f"{arguments[0]}.log").open("ab") as log,
        subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def server(folder, *options, port=None, module="netmuster"):
    port = port or free_port()

    def accepts():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with netmuster(
        folder, "serve", "--state-dir", folder, "--bind", f"127.0.0.1:{port}", *options, module=module
    ) as process:
        wait_for(accepts, "the server", interval=0.01)
        urllib.request.urlopen(f"http://127.0.0.1:{port}/healthz", timeout=120).close()
        yield psutil.Process(process.pid)


@contextmanager
def fleet(folder, hosts, roles, *options):
    with netmuster(folder, "simulate", "--hosts", hosts, "--roles", roles, *options) as simulator:
        assert b"linked" in simulator.stdout.readline(), (folder / "simulate.log").read_text()
        yield
