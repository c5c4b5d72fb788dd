"""One pool's haproxy processes: starting one, replacing it, and asking how they are doing."""

import re
import uuid
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import msgspec

from netmuster.extensions import Health, Namespace, NetmusterError, Question
from netmuster.services.lbaas.agent.configuration import CONTROL_SOCKET, STATE_FILE
from netmuster.services.lbaas.agent.control import Predecessor, Reading, ask
from netmuster.services.lbaas.model import Traffic

SILENCE = "Its haproxy does not answer, and will be replaced."
_CARRIED = "carried.json"  # What earlier processes have counted.
_READING_SECONDS, _RELOADING_SECONDS = 0.5, 2
_COMMANDS_PER_LINE = 100
_WORD = re.compile(r"[0-9a-fA-F:.-]+")


class Haproxy:
    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._daemon = namespace.daemon("haproxy")
        self._socket = namespace.folder / CONTROL_SOCKET
        self._predecessors: list[Predecessor] = []

    @property
    def health(self) -> Health:
        return self._namespace.health("haproxy", Question(self._socket, b"show cli level\n"))

    def serve(self, configuration: str, members: Collection[str], is_checking: bool) -> None:
        if (health := self.health) is Health.HUNG:
            self._daemon.kill()
        if (old := self._daemon.pid) is None:
            self._start(configuration, "1\n", Traffic(str(uuid.uuid4())))
        elif not self._namespace.holds("loaded.cfg", configuration):
            # A second process beside a hung one would get only half of the connections.
            if health is Health.SILENT:
                raise NetmusterError(SILENCE)
            try:
                self._reload(old, configuration, members, is_checking)
            except (TimeoutError, ConnectionError, BlockingIOError):
                raise NetmusterError(SILENCE) from None
        for file in self._namespace.folder.glob("old-*.pid"):
            if self._namespace.daemon(file.stem).pid is None:
                file.unlink()

    def stop(self) -> None:
        self.let_go()
        for file in self._namespace.folder.glob("*.pid"):
            self._namespace.daemon(file.stem).stop()

    def let_go(self) -> None:
        while self._predecessors:
            self._predecessors.pop().close()

    def read(self) -> Reading:
        reading = Reading.parse(ask(self._socket, "show stat", _READING_SECONDS))
        carried = self._poll_predecessors()
        active = sum(each.traffic.active_connections for each in (reading, *(it.reading for it in self._predecessors)))
        own = msgspec.structs.replace(reading.traffic, run=carried.run, active_connections=active)
        return replace(reading, traffic=own.on_top_of(carried))

    def count_sockets(self) -> int:
        """Of its namespace, without the listener. The kernel also knows those that no process has any more."""
        files = Path(f"/proc/{self._daemon.pid}/net").glob("sockstat*")
        if not (counts := [it for file in files for it in re.findall(r"TCP6?: inuse (\d+)", file.read_text())]):
            raise ProcessLookupError("haproxy has gone.")
        return max(sum(map(int, counts)) - 1, 0)

    def sessions(self) -> list[tuple[str, str]]:
        """Each key with its member's number."""
        return re.findall(r"key=([0-9a-fA-F:.]+) .*server_id=(\d+)", self._ask("show table pool"))

    def failed_members(self) -> Collection[str]:
        return Reading.parse(self._ask("show stat")).failures.keys()

    def inherit(self, sessions: list[tuple[str, str]], failed_members: Collection[str]) -> None:
        """From another host's."""
        self._restore([session for session in sessions if all(map(_WORD.fullmatch, session))])
        self._tell([f"set server pool/{id} health down" for id in filter(_WORD.fullmatch, failed_members)])

    def _reload(self, old: int, configuration: str, members: Collection[str], is_checking: bool) -> None:
        """The running process hands over its listeners, and stays until its last connection ends."""
        state = self._failed_members() if is_checking else "1\n"
        sessions = self.sessions()
        self._namespace.write(f"old-{old}.pid", str(old))
        predecessor = Predecessor(old, self._socket, _RELOADING_SECONDS)
        try:
            self._keep_to(members, predecessor.reading.members)
            carried = self._carried().on_top_of(predecessor.reading.traffic)
            self._start(configuration, state, carried, "-x", str(self._socket), "-sf", str(old))
        except Exception:
            predecessor.close()
            raise
        predecessor.ask_again()
        self._predecessors.append(predecessor)
        self._restore(sessions)

    def _start(self, configuration: str, state: str, carried: Traffic, *handover: str) -> None:
        namespace = self._namespace
        namespace.write(STATE_FILE, state)
        namespace.write("haproxy.cfg", configuration)
        namespace.run(
            "haproxy", "-D", "-f", f"{namespace.folder}/haproxy.cfg", "-p", str(self._daemon.pid_file), *handover
        )
        namespace.write(_CARRIED, msgspec.json.encode(carried).decode())
        namespace.write("loaded.cfg", configuration)

    def _carried(self) -> Traffic:
        return msgspec.json.decode((self._namespace.folder / _CARRIED).read_bytes(), type=Traffic)

    def _poll_predecessors(self) -> Traffic:
        carried = self._carried()
        for each in self._predecessors:
            before = each.reading.traffic
            each.poll()
            carried = carried.on_top_of(each.reading.traffic.since(before))
            if each.is_hung and not each.is_done:
                each.close()
                self._namespace.daemon(f"old-{each.pid}").kill()
        if self._predecessors:
            self._namespace.write(_CARRIED, msgspec.json.encode(carried).decode())
        self._predecessors = [each for each in self._predecessors if not each.is_done]
        return carried

    def _restore(self, sessions: list[tuple[str, str]]) -> None:
        """haproxy can hand these over by itself, but not from a process that is under ten seconds old."""
        self._tell([f"set table pool key {key} data.server_id {member}" for key, member in sessions])

    def _keep_to(self, members: Collection[str], earlier: frozenset[str]) -> None:
        """An idle HTTP connection brings its process one more request, which must not go to a member that has left."""
        if not earlier.isdisjoint(members):
            self._namespace.write("loaded.cfg", "")  # It is not as that says, should the new process fail to start.
            self._tell([f"disable server pool/{id}" for id in earlier.difference(members)])

    def _tell(self, commands: list[str]) -> None:
        for start in range(0, len(commands), _COMMANDS_PER_LINE):
            self._ask(";".join(commands[start : start + _COMMANDS_PER_LINE]))

    def _failed_members(self) -> str:
        """A new process takes every member for healthy, unless it is told otherwise."""
        version, *servers = self._ask("show servers state").splitlines() or ["1"]
        return "\n".join([version, *(line for line in servers if line.split()[5:6] == ["0"]), ""])

    def _ask(self, command: str) -> str:
        return ask(self._socket, command, _RELOADING_SECONDS)
