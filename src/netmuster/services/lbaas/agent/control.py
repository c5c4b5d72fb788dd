"""Talking to haproxy processes through their control socket."""

import csv
import socket
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from netmuster.services.lbaas.model import Traffic

_PROMPT = "\n> "
_MOST_UNANSWERED = 30  # It is looked at about once a second.
_SESSION_SECONDS = 300


@dataclass(frozen=True, slots=True)
class Reading:
    traffic: Traffic
    failures: Mapping[str, str]  # By member, why it is out of the pool.
    members: frozenset[str] = frozenset()
    is_listening: bool = True

    @classmethod
    def parse(cls, answer: str) -> Self:
        """That of `show stat`."""
        rows = list(csv.DictReader(answer.partition("# ")[2].partition("\n\n")[0].splitlines()))
        vip = next((row for row in rows if row["svname"] == "FRONTEND"), None)
        if vip is None:
            raise ConnectionError("haproxy did not answer.")
        members = {row["svname"]: row for row in rows if row["svname"] not in ("FRONTEND", "BACKEND")}
        return cls(
            Traffic("", *(int(vip[key]) for key in ("bin", "bout", "conn_tot", "scur"))),
            {id: row["check_desc"] for id, row in members.items() if row["status"].startswith("DOWN")},
            frozenset(members),
            vip["status"] != "STOP",
        )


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
            if reading.is_listening or reading.traffic.active_connections:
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
