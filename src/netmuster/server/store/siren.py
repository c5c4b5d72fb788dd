"""Tells the other servers that an urgent write is waiting, since one of their requests may be what holds the writer."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from netmuster.model.errors import Unavailable

SIGNAL = "urgent"

_EVERY_SECONDS = 0.1


class Siren:
    def __init__(self, send: Callable[[], Awaitable[None]], waits_since: Callable[[float], bool]) -> None:
        """`waits_since` says whether what was asked of the writer by that time is still not done."""
        self._send, self._waits_since = send, waits_since
        self._asked_at = self.heard_at = -math.inf
        self._task: asyncio.Task[None] | None = None

    def sound(self) -> None:
        self._asked_at = time.monotonic()
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._repeat())

    def stop(self) -> None:
        if self._task:
            self._task.cancel()

    async def _repeat(self) -> None:
        with suppress(Unavailable):
            await asyncio.sleep(_EVERY_SECONDS)
            while self._waits_since(self._asked_at):
                await self._send()
                await asyncio.sleep(_EVERY_SECONDS)
