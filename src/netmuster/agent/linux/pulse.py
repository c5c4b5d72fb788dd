"""Finds out whether a daemon that is running also answers. It never waits: an answer is picked up at the next look."""

import random
import socket
import time
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import ClassVar
from weakref import WeakSet

from netmuster.agent.linux import netns
from netmuster.extensions.agent.machine import Health, Question

# Seconds until it is silent, and until it is hung. One that is at work, or waits for a processor, gets longer.
_WHILE_IDLE, _WHILE_BUSY = (1.0, 3.0), (10.0, 30.0)
_LONGEST_GAP = 0.9  # Between two looks. More is the agent's own delay, in which a lost question was not repeated.
_ASKED_PER_SECOND = 100  # Of all daemons together. Each question holds a socket.


class Pulse:
    """Of one process."""

    _all: ClassVar[WeakSet["Pulse"]] = WeakSet()

    def __init__(self, pid: int, namespace: str | None, question: Question) -> None:
        self.pid = pid
        self._namespace = namespace
        self._question = question
        self._line: socket.socket | None = None
        self._waiting_since: float | None = None
        self._looked_at = 0.0
        self._all.add(self)
        self._rest()

    def take(self) -> Health:
        now = time.monotonic()
        looked_at, self._looked_at = self._looked_at, now
        if self._waiting_since is None:
            if now >= self._ask_at:
                self._waiting_since = now
                self._ask()
            return Health.ANSWERING
        silent_after, hung_after = _WHILE_BUSY if self._is_busy() else _WHILE_IDLE  # First: it may be answering now.
        if self._is_answered():
            self._rest()
            return Health.ANSWERING
        self._ask()
        self._waiting_since += max(0, now - looked_at - _LONGEST_GAP)
        silence = now - self._waiting_since
        return Health.HUNG if silence > hung_after else Health.SILENT if silence > silent_after else Health.ANSWERING

    def _rest(self) -> None:
        self._hang_up()
        self._waiting_since = None
        self._ask_at = time.monotonic() + max(1, len(self._all) / _ASKED_PER_SECOND) * random.uniform(0.5, 1.5)

    def _ask(self) -> None:
        to = self._question.to
        try:
            if self._line is None:
                family, type = (
                    (socket.AF_INET, socket.SOCK_DGRAM) if isinstance(to, int) else (socket.AF_UNIX, socket.SOCK_STREAM)
                )
                with netns.inside(self._namespace) if self._namespace else nullcontext():
                    self._line = socket.socket(family, type | socket.SOCK_NONBLOCK)
            elif not isinstance(to, int):  # Only a datagram can be lost.
                return
        except OSError:  # Our own trouble says nothing of the daemon.
            self._rest()
            return
        try:
            self._line.connect(("127.0.0.1", to) if isinstance(to, int) else str(to))
            self._line.send(self._question.text)
        except OSError:
            self._hang_up()

    def _is_answered(self) -> bool:
        with suppress(BlockingIOError):
            try:
                if self._line and self._line.recv(512):
                    return True
            except ConnectionError:
                pass
            self._hang_up()
        return False

    def _is_busy(self) -> bool:
        with suppress(OSError):
            return Path(f"/proc/{self.pid}/stat").read_text().rpartition(") ")[2][0] in "RD"
        return False

    def _hang_up(self) -> None:
        if self._line:
            self._line.close()
        self._line = None
