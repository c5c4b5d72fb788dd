"""Sets this process up to run for a long time. Like all of the CLI, it imports late, so that --help stays quick."""

import gc
from collections.abc import Coroutine, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from netmuster.model.settings import Settings

_M_MMAP_THRESHOLD = -3
_STOPPING_SECONDS = 20


def daemon_settings(files: Sequence[Path] | None) -> "Settings":
    """Also starts the log, and makes garbage collections rare."""
    # A full collection stops everything, for longer the larger the fleet. Set so early, this shortens the imports too.
    gc.set_threshold(10_000, 10, 100)
    from netmuster.model.logs import start_log
    from netmuster.model.settings_file import load_settings

    settings = load_settings(files or ())
    start_log(settings.default.use_json, settings.default.debug)
    return settings


def run_until_stopped(work: Coroutine[Any, Any, None]) -> None:
    """SIGTERM and Ctrl-C cancel `work`, and are no error."""
    import asyncio
    import ctypes
    import faulthandler
    import resource
    import signal
    from contextlib import suppress

    import uvloop

    @cache  # Or each further signal would put the end off.
    def stop(task: asyncio.Future[None]) -> None:
        # A thread that hangs in an add-on cannot be ended, and would keep the process for ever.
        faulthandler.dump_traceback_later(_STOPPING_SECONDS, exit=True)
        task.get_loop().call_soon_threadsafe(task.cancel)

    async def stoppable() -> None:
        task = asyncio.ensure_future(work)
        for request in (signal.SIGINT, signal.SIGTERM):
            signal.signal(request, lambda *_: stop(task))  # The loop's own handlers wait while the loop is held up.
        with suppress(asyncio.CancelledError):
            await task

    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)  # Each link is one, and the usual limit is 1,024.
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    gc.freeze()  # The modules live for ever; scanning them at each collection would only delay heartbeats.
    # Fixed, or glibc would raise it after one password's hash, and keep every large block that is freed from then on.
    # It must stay under the 256 KiB that TLS takes for each link, which would tear the heap to pieces.
    ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 128 * 2**10)
    uvloop.run(stoppable())
