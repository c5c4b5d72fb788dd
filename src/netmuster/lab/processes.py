"""The netmuster process of each lab machine. Nothing restarts one but `heal`."""

import os
import random
import socket
import subprocess
from collections.abc import Sequence
from contextlib import suppress

import psutil

from netmuster.client.waiting import wait_for
from netmuster.lab import postgres
from netmuster.lab.layout import DATABASE, SERVER_PORT, Layout, underlay_address
from netmuster.model.errors import NetmusterError

# A name is held for each of the latest ports, so that no other lab picks one before its server listens.
_reservations: list[int] = []
_MOST_RESERVED = 32


def free_port() -> int:
    """Below the range of outgoing connections, so that none of them takes it while the server is down."""
    for port in random.sample(range(20000, 30000), 100):
        reservation = socket.socket(socket.AF_UNIX)
        try:
            reservation.bind(f"\0netmuster/port/{port}")
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            reservation.close()
            continue
        _reservations.append(reservation.detach())
        if len(_reservations) > _MOST_RESERVED:
            os.close(_reservations.pop(0))
        return port
    raise NetmusterError("No port is free on loopback for the lab's API.")


def start_server(layout: Layout, name: str) -> None:
    # Bound out here and handed in: that is how the API is on the real loopback, with no route into the lab.
    with socket.create_server(("127.0.0.1", layout.api_ports[name]), backlog=4096) as api:
        arguments = ["serve", "--bind", f"{underlay_address(name)}:{SERVER_PORT}", "--listen-fd", str(api.fileno())]
        _start(layout, name, arguments, [api.fileno()])


def start_database(layout: Layout) -> None:
    if not (folder := layout.path(DATABASE)).exists():
        postgres.create_cluster(folder)
    address = underlay_address(DATABASE)
    with layout.path(f"{DATABASE}.log").open("ab") as log:
        layout.machines[DATABASE].spawn(postgres.server_command(folder, address, 5432), log)
    asking = layout.machines[DATABASE].command("pg_isready", "--quiet", f"--host={address}", f"--user={postgres.USER}")
    wait_for(lambda: subprocess.run(asking).returncode == 0, "the lab's database", 60, 0.1)


def start_agent(layout: Layout, name: str, token: str | None = None) -> None:
    if not (token or layout.path(name, "server.json").exists()):
        token = layout.path("token").read_text()
    _start(layout, name, ["agent", *(["--join", token] if token else [])])


def _start(layout: Layout, name: str, arguments: list[str], pass_fds: Sequence[int] = ()) -> None:
    arguments += ["--state-dir", str(layout.path(name))]
    for path in layout.config_files[name]:
        arguments += ["--config-file", path]
    command = [layout.python, "-P", "-m", "netmuster", *arguments]
    with layout.path(f"{name}.log").open("ab") as log:
        layout.machines[name].spawn(command, log, pass_fds)


def process_of(layout: Layout, name: str) -> psutil.Process | None:
    """As the real machine sees it."""
    machine = layout.machines[name]
    for child in psutil.Process(machine.pid).children() if machine.is_on else ():
        with suppress(psutil.Error):
            if str(layout.path(name)) in child.cmdline():
                return child
    return None


def last_words(layout: Layout, name: str) -> str:
    lines = layout.path(f"{name}.log").read_text(errors="replace").strip().splitlines()
    return lines[-1].removeprefix("Error: ") if lines else "It said nothing."


def free_ports(count: int) -> list[int]:
    return sorted(free_port() for _ in range(count))
