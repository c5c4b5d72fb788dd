"""Background work as one cycle, called again and again. A cycle that fails is logged and tried again."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

log = logging.getLogger(__name__)


async def repeat(
    name: str, cycle: Callable[[], Awaitable[None]], interval: float, wake: asyncio.Event | None = None
) -> None:
    wake = wake or asyncio.Event()
    is_failing = False
    while True:
        with suppress(TimeoutError):
            async with asyncio.timeout(interval):
                await wake.wait()
        wake.clear()
        try:
            await cycle()
        except Exception:
            if not is_failing:
                log.exception("The %s failed, and will be tried until it works.", name)
            is_failing = True
        else:
            if is_failing:
                log.info("The %s works again.", name)
            is_failing = False


@asynccontextmanager
async def in_background(*loops: Awaitable[None]) -> AsyncIterator[None]:
    running = asyncio.gather(*loops)
    try:
        yield
    finally:
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)
