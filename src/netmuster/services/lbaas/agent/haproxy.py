"""One pool's haproxy process: starting it, reloading it, and asking how it is doing."""

import csv
import re
import socket
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from netmuster.extensions.agent.machine import Namespace
from netmuster.services.lbaas.agent.configuration import CONTROL_SOCKET, STATE_FILE
from netmuster.services.lbaas.model import Traffic

_CARRIED = "carried.json"
_PATIENCE_SECONDS = 0.5
_COMMANDS_PER_LINE = 100


@dataclass(frozen=True, slots=True)
class Reading:
    traffic: Traffic
    failures: Mapping[str, str]  # By member, why it is out of the pool.


class Haproxy:
    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._daemon = namespace.daemon("haproxy")
        self._socket = str(namespace.folder / CONTROL_SOCKET)

    @property
    def is_running(self) -> bool:
        return self._daemon.pid is not None

    def serve(self, configuration: str, is_checking: bool) -> None:
        """A running process hands over its listeners, and stays until its last connection ends."""
        namespace, old = self._namespace, self._daemon.pid
        if old and namespace.holds("loaded.cfg", configuration):
            return
        carried, state, handover = Traffic(str(uuid.uuid4())), "1\n", []
        sessions: list[tuple[str, str]] = []
        if old:
            namespace.write(f"old-{old}.pid", str(old))
            handover = ["-sf", str(old)]
            with suppress(OSError):  # One that does not answer is replaced all the same.
                carried, state = self.read().traffic, self._failed_members() if is_checking else state
                sessions = re.findall(r"key=([0-9a-fA-F:.]+) .*server_id=(\d+)", self._ask("show table pool"))
                handover = ["-x", self._socket, *handover]
        namespace.write(STATE_FILE, state)
        namespace.write("haproxy.cfg", configuration)
        namespace.run(
            "haproxy", "-D", "-f", f"{namespace.folder}/haproxy.cfg", "-p", str(self._daemon.pid_file), *handover
        )
        namespace.write(_CARRIED, msgspec.json.encode(carried).decode())
        namespace.write("loaded.cfg", configuration)
        self._restore(sessions)
        for file in namespace.folder.glob("old-*.pid"):
            if namespace.daemon(file.stem).pid is None:
                file.unlink()

    def stop(self) -> None:
        for file in self._namespace.folder.glob("*.pid"):
            self._namespace.daemon(file.stem).stop()

    def read(self) -> Reading:
        rows = list(csv.DictReader(self._ask("show stat").removeprefix("# ").splitlines()))
        vip = next((row for row in rows if row["svname"] == "FRONTEND"), None)
        if vip is None:
            raise ConnectionError("haproxy did not answer.")
        carried = msgspec.json.decode((self._namespace.folder / _CARRIED).read_bytes(), type=Traffic)
        traffic = Traffic(carried.run, *(int(vip[key]) for key in ("bin", "bout", "conn_tot", "scur")))
        failures = {row["svname"]: row["check_desc"] for row in rows if row["status"].startswith("DOWN")}
        return Reading(traffic.on_top_of(carried), failures)

    def _restore(self, sessions: list[tuple[str, str]]) -> None:
        """haproxy can hand these over by itself, but not from a process that is under ten seconds old."""
        commands = [f"set table pool key {key} data.server_id {member}" for key, member in sessions]
        for start in range(0, len(commands), _COMMANDS_PER_LINE):
            self._ask(";".join(commands[start : start + _COMMANDS_PER_LINE]))

    def _failed_members(self) -> str:
        """A new process takes every member for healthy, unless it is told otherwise."""
        version, *servers = self._ask("show servers state").splitlines() or ["1"]
        return "\n".join([version, *(line for line in servers if line.split()[5:6] == ["0"]), ""])

    def _ask(self, command: str) -> str:
        with socket.socket(socket.AF_UNIX) as control:
            control.settimeout(_PATIENCE_SECONDS)
            control.connect(self._socket)
            control.sendall(f"{command}\n".encode())
            with control.makefile(errors="replace") as answer:
                return answer.read()
