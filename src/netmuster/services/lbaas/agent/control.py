"""Talking to haproxy processes through their control socket."""

import csv
import socket
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from netmuster.services.lbaas.model import Traffic

_PROMPT = "\n> "
_MOST_UNANSWERED = 30  # It is looked at about once a second.
_SESSION_SECONDS = 300
_COUNTS = ("bin", "bout", "conn_tot", "scur", "ereq")  # In the order of `Traffic`.
_COLUMNS = {*_COUNTS, "pxname", "svname", "status", "check_status", "check_desc"}


Seat = tuple[str, str]  # A backend's name, and a member's id.


@dataclass(frozen=True, slots=True)
class Reading:
    traffic: Mapping[str, Traffic] = field(default_factory=dict)  # By frontend.
    failures: Mapping[str, str] = field(default_factory=dict)  # By member, why it is out of its pool.
    unchecked: tuple[str, ...] = ()  # Members that are taken for healthy until their first check ends.
    checked: tuple[Seat, ...] = ()  # Those with a check of their own.
    is_listening: bool = True
    has_earlier_connections: bool = False

    @classmethod
    def parse(cls, answer: str) -> Self:
        """That of `show stat`."""
        rows = csv.reader(answer.partition("# ")[2].partition("\n\n")[0].splitlines())
        wanted = [(n, key) for n, key in enumerate(next(rows, ())) if key in _COLUMNS]
        lines = [{key: row[n] for n, key in wanted} for row in rows]
        if not (frontends := [it for it in lines if it["svname"] == "FRONTEND"]):
            raise ConnectionError("haproxy did not answer.")
        checked = [it for it in lines if it["check_status"]]
        return cls(
            {it["pxname"]: Traffic("", *(int(it[key] or 0) for key in _COUNTS)) for it in frontends},
            {it["svname"]: it["check_desc"] for it in checked if it["status"].startswith("DOWN")},
            tuple(it["svname"] for it in checked if it["check_status"].endswith("INI")),
            tuple((it["pxname"], it["svname"]) for it in checked),
            any(it["status"] != "STOP" for it in frontends),
        )

    @property
    def active_connections(self) -> int:
        return sum(each.active_connections for each in self.traffic.values())


def ask(path: Path, command: str, patience: float) -> str:
    with socket.socket(socket.AF_UNIX) as control:
        control.settimeout(patience)
        control.connect(str(path))
        control.sendall(f"{command}\n".encode())
        with control.makefile(errors="replace") as answer:
            return answer.read()


class Predecessor:
    """A process that is about to be replaced, and then carries its open connections to their end.

    It gives up its control socket, so a session is opened beforehand. That also keeps it until its last count is read.
    """

    def __init__(self, pid: int, path: Path, patience: float) -> None:
        self.pid = pid
        self.is_done = False
        self._heard, self._unanswered = "", 0
        self._session = socket.socket(socket.AF_UNIX)
        try:
            self._session.settimeout(patience)
            self._session.connect(str(path))
            self._say("prompt", f"set timeout cli {_SESSION_SECONDS}", "show stat")
            while (reading := self._listen()) is None:
                pass
        except OSError:
            self.close()
            raise
        self.reading = reading
        self._session.setblocking(False)

    @property
    def is_hung(self) -> bool:
        return self._unanswered > _MOST_UNANSWERED

    def poll(self) -> None:
        """Takes in the answer to the last question, and asks again. It never waits."""
        try:
            while (reading := self._listen()) is None:
                pass
            self.reading = reading
            if reading.is_listening or reading.active_connections:
                self.ask_again()
            else:
                self.close()
        except BlockingIOError:
            self._unanswered += 1
        except OSError:
            self.close()

    def ask_again(self) -> None:
        with suppress(OSError):  # `poll` will meet the same.
            self._say("show stat")

    def close(self) -> None:
        self.is_done = True
        self._session.close()

    def _say(self, *commands: str) -> None:
        self._session.sendall("".join(f"{command}\n" for command in commands).encode())

    def _listen(self) -> Reading | None:
        if not (part := self._session.recv(65536)):
            raise ConnectionError("haproxy has gone.")
        self._heard += part.decode(errors="replace")
        if _PROMPT not in self._heard.partition("# ")[2]:
            return None
        answer, self._heard, self._unanswered = self._heard, "", 0
        return Reading.parse(answer)
