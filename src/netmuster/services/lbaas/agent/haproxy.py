"""One load balancer's haproxy processes: starting one, replacing it, and asking how they are doing."""

import re
import uuid
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import msgspec

from netmuster.extensions import Health, Namespace, NetmusterError, Question
from netmuster.services.lbaas.agent.configuration import CONTROL_SOCKET, STATE_FILE, Configuration
from netmuster.services.lbaas.agent.control import Predecessor, Reading, Seat, ask
from netmuster.services.lbaas.agent.pools import FRONTEND
from netmuster.services.lbaas.model import Traffic

SILENCE = "Its haproxy does not answer, and will be replaced."
_CARRIED = "carried.json"  # What earlier processes have counted, by frontend.
_READING_SECONDS, _RELOADING_SECONDS = 0.5, 2
_COMMANDS_PER_LINE = 100
_STATE_WORDS = 20  # Of a member's line. The rest say where it is checked, and would override a change to that.
_WORD = re.compile(r"[0-9A-Za-z:.-]+")
Session = tuple[str, str, str]  # A table, a key, and its member's number.


class Haproxy:
    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._daemon = namespace.daemon("haproxy")
        self._socket = namespace.folder / CONTROL_SOCKET
        self._predecessors: list[Predecessor] = []

    @property
    def health(self) -> Health:
        return self._namespace.health("haproxy", Question(self._socket, b"show cli level\n"))

    def serve(self, configuration: Configuration) -> None:
        if (health := self.health) is Health.HUNG:
            self._daemon.kill()
        if (old := self._daemon.pid) is None:
            self._start(configuration, "1\n", {})
        elif not self._namespace.holds("loaded.cfg", configuration.text):
            # A second process beside a hung one would get only half of the connections.
            if health is Health.SILENT:
                raise NetmusterError(SILENCE)
            try:
                self._reload(old, configuration)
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
        carried, traffic = self._poll_predecessors(), {}
        readings = reading, *(each.reading for each in self._predecessors)
        for name in reading.traffic.keys() & carried.keys():
            active = sum(each.traffic[name].active_connections for each in readings if name in each.traffic)
            own = msgspec.structs.replace(reading.traffic[name], run=carried[name].run, active_connections=active)
            traffic[name] = own.on_top_of(carried[name])
        # A process that has been replaced lives for as long as it has connections.
        earlier = (self._namespace.daemon(file.stem).pid for file in self._namespace.folder.glob("old-*.pid"))
        return replace(reading, traffic=traffic, has_earlier_connections=any(earlier))

    def count_sockets(self, listeners: int) -> int:
        """Of its namespace, without those that listen. The kernel also knows those that no process has any more."""
        files = Path(f"/proc/{self._daemon.pid}/net").glob("sockstat*")
        if not (counts := [it for file in files for it in re.findall(r"TCP6?: inuse (\d+)", file.read_text())]):
            raise ProcessLookupError("haproxy has gone.")
        return max(sum(map(int, counts)) - listeners, 0)

    def sessions(self) -> list[Session]:
        tables = re.findall(r"# table: ([^,]+),.* used:[1-9]", self._ask("show table"))
        entry = re.compile(r"key=([0-9a-fA-F:.]+) .*server_id=(\d+)")
        return [(table, *found) for table in tables for found in entry.findall(self._ask(f"show table {table}"))]

    def failed_members(self) -> list[Seat]:
        reading = Reading.parse(self._ask("show stat"))
        return [seat for seat in reading.checked if seat[1] in reading.failures]

    def inherit(self, sessions: Iterable[Session], failed_members: Iterable[Seat]) -> None:
        """From another host's."""
        self._restore(session for session in sessions if all(map(_WORD.fullmatch, session)))
        self._tell([f"set server {'/'.join(it)} health down" for it in failed_members if all(map(_WORD.fullmatch, it))])

    def _reload(self, old: int, configuration: Configuration) -> None:
        """The running process hands over its listeners, and stays until its last connection ends."""
        state, sessions = self._failed_state(configuration.checked), self.sessions()
        self._namespace.write(f"old-{old}.pid", str(old))
        predecessor = Predecessor(old, self._socket, _RELOADING_SECONDS)
        try:
            carried = _added(self._carried(), predecessor.reading.traffic)
            self._start(configuration, state, carried, "-x", str(self._socket), "-sf", str(old))
        except Exception:
            predecessor.close()
            raise
        predecessor.ask_again()
        self._predecessors.append(predecessor)
        self._restore(sessions)

    def _start(self, configuration: Configuration, state: str, carried: Mapping[str, Traffic], *handover: str) -> None:
        namespace = self._namespace
        namespace.write(STATE_FILE, state)
        namespace.write("haproxy.cfg", configuration.text)
        namespace.run(
            "haproxy", "-D", "-f", f"{namespace.folder}/haproxy.cfg", "-p", str(self._daemon.pid_file), *handover
        )
        self._carry({name: carried.get(name) or Traffic(str(uuid.uuid4())) for name in configuration.frontends})
        namespace.write("loaded.cfg", configuration.text)

    def _carried(self) -> dict[str, Traffic]:
        stored = msgspec.json.decode((self._namespace.folder / _CARRIED).read_bytes())
        # Released agents had one frontend, and stored its counts with no name.
        return msgspec.convert({FRONTEND: stored} if "run" in stored else stored, dict[str, Traffic])

    def _carry(self, counts: Mapping[str, Traffic]) -> None:
        self._namespace.write(_CARRIED, msgspec.json.encode(counts).decode())

    def _poll_predecessors(self) -> dict[str, Traffic]:
        carried = self._carried()
        for each in self._predecessors:
            before = each.reading.traffic
            each.poll()
            carried = _added(carried, {name: it.since(before[name]) for name, it in each.reading.traffic.items()})
            if each.is_hung and not each.is_done:
                each.close()
                self._namespace.daemon(f"old-{each.pid}").kill()
        if self._predecessors:
            self._carry(carried)
        self._predecessors = [each for each in self._predecessors if not each.is_done]
        return carried

    def _restore(self, sessions: Iterable[Session]) -> None:
        """haproxy can hand these over by itself, but not from a process that is under ten seconds old."""
        self._tell([f"set table {table} key {key} data.server_id {member}" for table, key, member in sessions])

    def _tell(self, commands: list[str]) -> None:
        for start in range(0, len(commands), _COMMANDS_PER_LINE):
            self._ask(";".join(commands[start : start + _COMMANDS_PER_LINE]))

    def _failed_state(self, checked: Collection[str]) -> str:
        """Of those backends. A new process takes every member for healthy, unless it is told otherwise."""
        version, *servers = (self._ask("show servers state") if checked else "").splitlines() or ["1"]
        failed = (words for words in map(str.split, servers) if words[5:6] == ["0"] and words[1] in checked)
        return "\n".join([version, *(" ".join(words[:_STATE_WORDS]) for words in failed), ""])

    def _ask(self, command: str) -> str:
        return ask(self._socket, command, _RELOADING_SECONDS)


def _added(carried: Mapping[str, Traffic], more: Mapping[str, Traffic]) -> dict[str, Traffic]:
    return {name: each.on_top_of(more.get(name, Traffic())) for name, each in carried.items()}
