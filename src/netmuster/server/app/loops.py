"""Background work as one cycle, called again and again. A cycle that fails is logged and tried again."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

from netmuster.extensions.server.transaction import timestamp
from netmuster.model.errors import NetmusterError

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
        self.all: Mapping[str, Health] = {}  # Replaced and never changed, since other threads read it.
        self.failed: dict[str, str] = {}  # By name, the cause of each failure that is yet to be reported.
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def start(
        self,
        name: str,
        cycle: Callable[[], Awaitable[object]],
        interval: float,
        wake: asyncio.Event | None = None,
        on_wake: Callable[[], None] = lambda: None,
    ) -> None:
        self.all = {**self.all, name: (health := Health())}

        async def repeat(wake: asyncio.Event) -> None:
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(interval):
                        await wake.wait()
                if wake.is_set():
                    wake.clear()
                    on_wake()
                await _run(name, cycle, health)
                if health.failure:
                    self.failed.setdefault(name, health.failure)

        self._tasks[name] = asyncio.create_task(repeat(wake or asyncio.Event()))

    async def stop(self, names: Collection[str] | None = None) -> None:
        tasks = [self._tasks.pop(name) for name in list(self._tasks) if names is None or name in names]
        self.all = {name: health for name, health in self.all.items() if name in self._tasks}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _run(name: str, cycle: Callable[[], Awaitable[object]], health: Health) -> None:
    try:
        await cycle()
    except Exception as error:
        is_expected = isinstance(error, NetmusterError)
        if not health.failure:
            log.error("The %s failed, and will be tried until it works: %s", name, error, exc_info=not is_expected)
        health.failure = str(error).partition("\n")[0] or repr(error)
    else:
        if health.failure:
            log.info("The %s works again.", name)
        health.last_good_at, health.failure = time.time(), None
