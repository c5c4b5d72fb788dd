"""How much one client or host may ask for. All are well above real use."""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager

from netmuster.model.errors import TooMany

HEAD_BYTES = 128 * 2**10
HEADERS = 100
PIPELINED = 16
BODY_BYTES = 4 * 2**20
BODIES_BYTES = (48 * 2**20, 16 * 2**20)  # Of the large ones in hand: in all, and for one project.
BODY_VALUES = 250_000
OBJECT_VALUES = 10_000  # In a body, or in one member of a bulk.
SMALL_BODY_BYTES = 64 * 2**10  # A larger one is read only for a caller who has logged in.
REQUEST_SECONDS = 10  # For the head, and again for the body.
UNREAD_MS = 30_000
BULK = 1000
PAGE = 100_000
ROWS_AT_ONCE = 500  # A longer list is sent in parts of this size.
LONG_LISTS = (16, 4)  # At once: in all, and for one project.
LONG_LIST_WAIT_SECONDS = 60
SMALL_REPLY_BYTES = 256 * 2**10
REPLIES_BYTES = (256 * 2**20, 64 * 2**20)  # Of the larger ones that are being sent: in all, and for one project.
SENDING_SECONDS = 600
# For which a request may hold the writer. PostgreSQL takes about five times as long over the same statements.
WRITE_SECONDS = {"sqlite": 15.0, "postgresql": 60.0}
ADMINISTRATIVE_FACTOR = 4
# A request that has had the writer this long, or creates this many members, is rolled back for failover.
GIVE_WAY_SECONDS, GIVE_WAY_MEMBERS = 0.05, 50
FAILOVER_SECONDS = 1.0  # It then waits this long, which is also the time that moves get to reach the hosts.
GIVING_WAY_SECONDS = 60  # One that failover has kept out for so long is refused.
STUCK_SECONDS = 5  # A write that lasts this much longer than a tenant's can makes the server not ready.
PASSING_SECONDS = 10  # For which a write is tried again, while what refuses it is about to pass.
LINK_MESSAGE_BYTES = 8 * 2**20
AGENTS_PER_HOST = 64  # Also those of roles that it no longer runs.
STATUSES = (5000, 500_000)  # Of one host: in one write, and waiting to be written.
CALLS_PER_HOST = 1000  # At once.
SPREAD_SECONDS = 5  # That a call waits for other hosts to apply its change.
LINK_MESSAGES = (5000, 1000)  # At once, and then each second.

_MOST_KEYS = 100_000


class Pace:
    """A token bucket, kept as the time at which it will be full again."""

    def __init__(self, burst: int, per_second: float) -> None:
        self._step, self._slack = 1 / per_second, (burst - 1) / per_second
        self._full_at = 0.0

    def check(self, now: float, what: str) -> None:
        if (early := self._full_at - self._slack - now) > 0:
            raise TooMany(what, seconds=int(early) + 1)

    def spend(self, now: float) -> None:
        self._full_at = max(self._full_at, now) + self._step


class Allowance:
    """A `Pace` for each key, which requests on several threads may share."""

    def __init__(self, burst: int, per_second: float) -> None:
        self._rate = burst, per_second
        self._paces: dict[Hashable, Pace] = {}
        self._lock = threading.Lock()

    def check(self, key: Hashable, what: str) -> None:
        with self._lock:
            if pace := self._paces.get(key):
                pace.check(time.monotonic(), what)

    def spend(self, key: Hashable = None) -> None:
        with self._lock:
            self._paces[key] = pace = self._paces.pop(key, None) or Pace(*self._rate)
            pace.spend(time.monotonic())
            if len(self._paces) > _MOST_KEYS:
                del self._paces[next(iter(self._paces))]


class Room:
    """Something that requests hold for a while, of which no one key can take all."""

    def __init__(self, what: str, total: int, share: int) -> None:
        self._what, self._total, self._share = what, total, share
        self._held = Counter[Hashable]()
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def taken(self, key: Hashable, amount: int, patience: float) -> AsyncIterator[None]:
        amount = min(amount, self._share)
        try:
            async with asyncio.timeout(patience):
                while self._held[key] + amount > self._share or self._held.total() + amount > self._total:
                    await self._freed.wait()
        except TimeoutError:
            raise TooMany(self._what, seconds=2) from None
        self._held[key] += amount
        try:
            yield
        finally:
            self._held -= Counter({key: amount})
            self._freed.set()
            self._freed = asyncio.Event()
