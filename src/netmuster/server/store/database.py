"""Runs plain functions in transactions, off the event loop."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from enum import Enum, auto
from functools import partial
from typing import TypeVar

from sqlalchemy import Connection, Engine, Executable, func, select
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError

from netmuster.extensions.server.plugin import Registry
from netmuster.extensions.server.transaction import SERVER, Caller, Transaction
from netmuster.model.errors import InvalidInput, NetmusterError, Unavailable
from netmuster.server.metering import limits
from netmuster.server.store import journal, outside_drivers, siren
from netmuster.server.store.disk import disk_of
from netmuster.server.store.engines import is_sqlite, reading, writing
from netmuster.server.store.holds import WORK_MOVED, GaveWay, Hold, Terms
from netmuster.server.store.tables import fleet_state
from netmuster.server.store.turns import Turns

T = TypeVar("T")

CHANNEL = "netmuster"
JOURNAL_GREW = "journal"

# Set in the leader's loops. Each of their writes checks it, so one that was frozen and has been replaced does no harm.
leader_epoch: ContextVar[int | None] = ContextVar("leader_epoch", default=None)

_UNSTORABLE = "22P05", "22001"  # In another encoding than UTF8: a character that it lacks, or too many bytes.
_OWN = None  # The lane of the server's own work.


class Deposed(NetmusterError):
    pass


class Cost(Enum):
    """Of a request's read. Each has its own threads, and so has the server, so that none waits for a costlier one."""

    SLIGHT = auto()
    PAGE = auto()
    GREAT = auto()


_THREADS = {Cost.SLIGHT: 3, Cost.PAGE: 2, Cost.GREAT: 1}


class Database:
    """Writes run one at a time: the server's own in order, and in turn with each project's. Reads run beside them."""

    def __init__(self, engine: Engine, registry: Registry, clock: Callable[[], float]) -> None:
        self.engine = engine
        self.clock = clock
        self.signals = defaultdict[str, asyncio.Event](asyncio.Event)  # Set after a commit, on any server.
        self.outage: Callable[[], str | None] = lambda: None
        self.disk = disk_of(engine)
        self.set_aside = registry.set_aside
        self._registry = registry
        self._writer, self._writing_since = Turns(1, "writer"), math.inf
        self._urgent_writes, self._moved_at = 0, -math.inf
        self._siren = siren.Siren(
            partial(self.write_own_row, select(func.pg_notify(CHANNEL, siren.SIGNAL))), self._is_awaited
        )
        self._own_readers = Turns(3, "reader")
        self._publishing = Turns(1 + len(registry.sources), "publisher")
        self._readers = {cost: Turns(count, f"{cost.name.lower()} reader") for cost, count in _THREADS.items()}

    async def read(self, work: Callable[[Transaction], T], caller: Caller = SERVER) -> T:
        return await self._on(self._own_readers, _OWN, partial(self._read, work, caller))

    async def read_to_publish(self, work: Callable[[Transaction], T]) -> T:
        """There is a thread for the feed, and one that each publisher may keep for as long as it hangs."""
        return await self._on(self._publishing, _OWN, partial(self._read, work, SERVER))

    async def read_for(
        self, client: Hashable, cost: Cost, work: Callable[[Transaction], T], caller: Caller = SERVER
    ) -> T:
        """For a request. Clients take turns."""
        return await self._on(self._readers[cost], client, partial(self._read, work, caller))

    async def write(
        self,
        work: Callable[[Transaction], T],
        caller: Caller = SERVER,
        request_id: str | None = None,
        is_urgent: bool = False,
        terms: Terms | None = None,
    ) -> T:
        """Returns once the change and its tasks are on disk. If `work` raises, nothing is changed.

        A request has `terms`. The server's own write is never cut short, but is run again if the disk was full.
        """
        loop = asyncio.get_running_loop()

        def admit(connection: Connection) -> None:
            if terms and not terms.is_administrative and not terms.mostly_reads:
                self.disk.admit(connection)

        def attempt() -> T:
            with writing(self.engine) as connection:
                admit(connection)
                tx = Transaction(connection, self._registry, self.clock(), caller)
                if (epoch := leader_epoch.get()) and not tx.find(fleet_state, leader_epoch=epoch):
                    raise Deposed("Another server is the leader now.")
                with self._hold(terms).over(tx) if terms else nullcontext():
                    result = work(tx)
                    outside_drivers.tell_of_changes(tx, self._reading)
                if tx.tasks:
                    journal.append(tx, request_id)
                    tx.signals.add(JOURNAL_GREW)
                admit(connection)
                if tx.signals and not is_sqlite(self.engine.url):
                    tx.execute(select(func.pg_notify(CHANNEL, " ".join(tx.signals))))
            _finish(tx)
            if tx.signals:
                loop.call_soon_threadsafe(self.signal, tx.signals)  # From here, as the caller may have been cancelled.
            return result

        run = partial(self._persist, attempt, may_use_reserve=not terms or terms.is_administrative)
        with self._urgently() if is_urgent else nullcontext():
            return await self._on(self._writer, caller.project_id if terms else _OWN, run, is_urgent)

    def give_way(self) -> None:
        """Before long work off the writer, which would take the CPU from a failover on this server."""
        if self._urgent_writes or self._is_failing_over(since=math.inf):
            raise GaveWay

    def hurry(self) -> None:
        """For urgent news that cannot be written until one of the server's writes that already wait has been."""
        self._writer.hurry(_OWN)
        self._call_on_others()

    async def write_own_row(self, statement: Executable) -> None:
        """For a row that only this server writes, and so needs no turn."""

        def run() -> None:
            with self.engine.connect() as connection:
                connection.execute(statement)

        await self._on(self._own_readers, _OWN, run)

    async def check(self) -> None:
        """Raises while the store cannot take writes. It needs no thread, as all may be waiting."""
        if cause := self.disk.trouble():
            raise Unavailable("ServiceUnavailable", cause)
        seconds = time.monotonic() - self._writing_since
        if seconds > limits.WRITE_SECONDS[self.engine.dialect.name] + limits.STUCK_SECONDS:
            raise Unavailable("ServiceUnavailable", f"One change has kept all others waiting for {seconds:.0f} s.")

    def signal(self, names: Iterable[str]) -> None:
        for name in names:
            self.signals[name].set()
            if name == siren.SIGNAL:
                self._siren.heard_at = time.monotonic()
            elif name == WORK_MOVED:
                self._moved_at = time.monotonic()

    def close(self) -> None:
        self._siren.stop()
        for turns in (self._writer, self._own_readers, self._publishing, *self._readers.values()):
            turns.shutdown()
        self.disk.close()

    @contextmanager
    def _urgently(self) -> Iterator[None]:
        self._urgent_writes += 1
        self._call_on_others()
        try:
            yield
        finally:
            self._urgent_writes -= 1

    def _call_on_others(self) -> None:
        if not is_sqlite(self.engine.url):
            self._siren.sound()

    def _is_awaited(self, asked_at: float) -> bool:
        return self._writer.is_wanted_urgently() or self._writing_since <= asked_at or self._urgent_writes > 0

    def _read(self, work: Callable[[Transaction], T], caller: Caller) -> T:
        with self._reading(caller) as tx:
            return work(tx)

    @contextmanager
    def _reading(self, caller: Caller = SERVER) -> Iterator[Transaction]:
        with reading(self.engine) as connection:
            yield (tx := Transaction(connection, self._registry, self.clock(), caller))
        _finish(tx)

    def _persist(self, attempt: Callable[[], T], may_use_reserve: bool) -> T:
        self._writing_since = time.monotonic()
        try:
            while True:
                self.disk.prepare()
                try:
                    return attempt()
                except DBAPIError as error:
                    if not self.disk.recover(error, may_use_reserve):
                        raise
        finally:
            self._writing_since = math.inf

    def _hold(self, terms: Terms) -> Hold:
        seconds, began = limits.WRITE_SECONDS[self.engine.dialect.name], time.monotonic()
        return Hold(seconds, terms, partial(self._is_failing_over, began))

    def _is_failing_over(self, since: float) -> bool:
        has_just_moved = time.monotonic() < self._moved_at + limits.FAILOVER_SECONDS
        return has_just_moved or self._writer.is_wanted_urgently() or self._siren.heard_at > since

    async def _on(self, turns: Turns, lane: Hashable, run: Callable[[], T], is_urgent: bool = False) -> T:
        if cause := self.outage():  # At once, since every thread may be waiting for it already.
            raise Unavailable("ServiceUnavailable", f"The database is away: {cause}.")
        try:
            return await asyncio.wrap_future(turns.submit(lane, partial(copy_context().run, run), is_urgent))
        except DBAPIError as error:
            reason = str(error.orig).partition("\n")[0]
            if isinstance(error, OperationalError | InterfaceError) or error.connection_invalidated:
                raise Unavailable("ServiceUnavailable", f"The database failed: {reason}.") from None
            if getattr(error.orig, "sqlstate", None) in _UNSTORABLE:
                raise InvalidInput(f"The database cannot store that text: {reason}.") from None
            raise


def _finish(tx: Transaction) -> None:
    for action in tx.afterwards:
        action()
