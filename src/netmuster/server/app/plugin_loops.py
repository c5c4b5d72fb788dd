"""Runs a plugin's loop on a thread, where it can hang without harm."""

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from netmuster.extensions.server.loops import Loop
from netmuster.extensions.server.transaction import Transaction
from netmuster.model.errors import NetmusterError
from netmuster.server.api.writes import write_for_plugin
from netmuster.server.store.database import Cost, Database, Deposed

T = TypeVar("T")


class PluginLoop:
    """It outlasts a term of office, so that a round that hangs never has a second one beside it."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._round: _Round | None = None

    async def cycle(self, database: Database) -> None:
        self._round = current = self._round or _Round(self._loop, database)
        try:
            while not current.outcome.done():
                if (silence := time.monotonic() - current.heard_at) >= self._loop.patience:
                    raise NetmusterError(f"It has hung for {silence:.0f} s.")
                await asyncio.wait([current.outcome], timeout=self._loop.patience - silence)
        except asyncio.CancelledError:
            current.dismiss()
            raise
        self._round = None
        current.outcome.result()


class _Round:
    """One call of the cycle, and the `Store` that it is given."""

    def __init__(self, loop: Loop, database: Database) -> None:
        self._database, self._name, self._events = database, loop.name, asyncio.get_running_loop()
        self._is_dismissed = False
        self.heard_at = time.monotonic()
        ended: Future[object] = Future()
        self.outcome = asyncio.wrap_future(ended)

        def run() -> None:
            try:
                loop.cycle(self)
            except Exception as error:
                ended.set_result(None) if self._is_dismissed else ended.set_exception(error)
            else:
                ended.set_result(None)

        # The context holds the leader's epoch, which each write checks. A daemon does not keep the server from exiting.
        threading.Thread(target=copy_context().run, args=(run,), name=loop.name, daemon=True).start()

    def dismiss(self) -> None:
        self._is_dismissed = True

    def read(self, work: Callable[[Transaction], T]) -> T:
        return self._await(partial(self._database.read_for, self._name, Cost.PAGE, work))

    def write(self, work: Callable[[Transaction], T]) -> T:
        return self._await(partial(write_for_plugin, self._database, work))

    def _await(self, call: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if self._is_dismissed:
            raise Deposed("This server is no longer the leader.")
        try:
            return asyncio.run_coroutine_threadsafe(call(), self._events).result()
        finally:
            self.heard_at = time.monotonic()
