"""The host's calls to the server, from any thread."""

import asyncio
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from netmuster.agent.plugging.server import AWAY, Pending, Refused
from netmuster.model import link


class Calls:
    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._pending: dict[int, Pending] = {}
        self._outbox: asyncio.Queue[link.Call] | None = None
        self._loop: asyncio.AbstractEventLoop | None = None

    def __call__(self, name: str, body: dict[str, Any], awaits_spread: bool = False) -> Pending:
        pending, call = Pending(), link.Call(next(self._numbers), name, body, awaits_spread)
        if self._loop is None:
            raise Refused(AWAY)
        if not awaits_spread:
            pending.spread.set()
        try:
            self._loop.call_soon_threadsafe(self._send, call, pending)
        except RuntimeError:  # The loop has closed.
            raise Refused(AWAY) from None
        return pending

    @contextmanager
    def over_a_link(self) -> Iterator[asyncio.Queue[link.Call]]:
        """Yields the calls to send. Those that are open when the link ends are not repeated."""
        self._loop, self._outbox = asyncio.get_running_loop(), asyncio.Queue()
        try:
            yield self._outbox
        finally:
            left, self._pending, self._outbox = self._pending, {}, None
            for pending in left.values():
                pending.give_up()

    def hear(self, message: link.Answer | link.Spread) -> None:
        pending = self._pending[message.number]
        if isinstance(message, link.Answer):
            pending.answer.set_result(message)
        if isinstance(message, link.Spread) or message.refusal:
            pending.spread.set()
        if pending.spread.is_set():
            del self._pending[message.number]

    def _send(self, call: link.Call, pending: Pending) -> None:
        if self._outbox is None:
            pending.give_up()
        else:
            self._pending[call.number] = pending
            self._outbox.put_nowait(call)
