"""Sends claims and announcements, from a thread of its own so that no slow build can hold them up."""

import math
import socket
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice

from netmuster.agent.linux import bursts
from netmuster.agent.linux.bursts import Frame

_CLAIM_SECONDS = 0.5
_CLAIMS_AT_ONCE = 64  # A NIC that cannot keep up with a whole round would lose the same ones each time.
_REMINDERS_AT_ONCE = 2
_QUICK_REPEATS, _REPEATS = (0.015, 0.04), (0.2, 1.0, 3.0)


class FrameSender:
    def __init__(self) -> None:
        self.claims: Sequence[Frame] = ()  # Sent again and again, for as long as they are here.
        self.reminders: Sequence[Frame] = ()  # Likewise, but in turn, since they are here for weeks.
        self._repeats: list[tuple[float, Sequence[Frame]]] = []
        self._changed = threading.Condition()

    def announce(self, frames: Sequence[Frame], is_contested: bool = False) -> None:
        """Now, and a few times more in case one is lost. If another host has just been sending, soon again too."""
        self.send(frames)
        self._schedule(frames, (*_QUICK_REPEATS, *_REPEATS) if is_contested else _REPEATS)

    def announce_later(self, frames: Sequence[Frame]) -> None:
        """For those that no packet waits for."""
        self._schedule(frames, _REPEATS[1:])

    def _schedule(self, frames: Sequence[Frame], pauses: Sequence[float]) -> None:
        with self._changed:
            self._repeats += [(time.monotonic() + pause, frames) for pause in pauses if frames]
            self._changed.notify()

    def withdraw(self, macs: Collection[str]) -> None:
        """Announces and claims for these no more. Bridges would learn that they are here, wherever they have gone."""
        sources = {bytes.fromhex(mac.replace(":", "")) for mac in macs}
        with self._changed:
            self._repeats = [(at, [it for it in due if it[1][6:12] not in sources]) for at, due in self._repeats]
            self.claims = [it for it in self.claims if it[1][6:12] not in sources]

    def send(self, frames: Iterable[Frame]) -> None:
        if listed := list(frames):
            with suppress(OSError):  # No socket may be had just now.
                bursts.send(self._wire, listed)

    @cached_property
    def _wire(self) -> socket.socket:
        threading.Thread(target=self._repeat, name="frame sender", daemon=True).start()
        return socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK)

    def _repeat(self) -> None:
        claim_at, shares = 0.0, self._shares()
        while True:
            with self._changed:
                self._changed.wait(min([claim_at, *(at for at, _ in self._repeats)]) - time.monotonic())
                now = time.monotonic()
                due = [frame for at, frames in self._repeats if at <= now for frame in frames]
                self._repeats = [each for each in self._repeats if each[0] > now]
            if claim_at <= now:
                share, seconds = next(shares)
                due, claim_at = [*share, *due], max((claim_at or now) + seconds, now + seconds / 2)
            self.send(due)

    def _shares(self) -> Iterator[tuple[Sequence[Frame], float]]:
        """Round after round of claims, in parts that are spread over its time. Each comes with the pause after it."""
        turn = iter(self.reminders)
        while True:
            if not (reminders := list(islice(turn, _REMINDERS_AT_ONCE))):
                turn = iter(self.reminders)
            parts = max(1, math.ceil(len(self.claims) / _CLAIMS_AT_ONCE))
            for part in range(parts):  # Read anew for each, since a claim that has been withdrawn must not be sent.
                yield [*self.claims[part::parts], *(() if part else reminders)], _CLAIM_SECONDS / parts
