"""Background work as one cycle, called again and again. A cycle that fails is logged and tried again."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from netmuster.extensions.server.transaction import timestamp

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Health:
    last_good_at: float | None = None
    failure: str | None = None

    @property
    def last_good_run(self) -> str | None:
        return timestamp(self.last_good_at) if self.last_good_at else None


class Loops:
    def __init__(self) -> None:
        self.all: dict[str, Health] = {}
        self._tasks: list[asyncio.Task[None]] = []

    def start(
        self, name: str, cycle: Callable[[], Awaitable[object]], interval: float, wake: asyncio.Event | None = None
    ) -> None:
        self.all[name] = Health()
        self._tasks.append(asyncio.create_task(self._repeat(name, cycle, interval, wake or asyncio.Event())))

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _repeat(
        self, name: str, cycle: Callable[[], Awaitable[object]], interval: float, wake: asyncio.Event
    ) -> None:
        health = self.all[name]
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(interval):
                    await wake.wait()
            wake.clear()
            try:
                await cycle()
            except Exception as error:
                if not health.failure:
                    log.exception("The %s failed, and will be tried until it works.", name)
                health.failure = str(error).partition("\n")[0] or repr(error)
            else:
                if health.failure:
                    log.info("The %s works again.", name)
                health.last_good_at, health.failure = time.time(), None
