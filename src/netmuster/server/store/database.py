"""Runs plain functions in transactions, off the event loop."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import TypeVar

from sqlalchemy import Engine, Executable, func, select
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError

from netmuster.extensions.server.plugin import Registry
from netmuster.extensions.server.transaction import SERVER, Caller, Transaction
from netmuster.model.errors import NetmusterError, Unavailable
from netmuster.server.store import journal
from netmuster.server.store.engines import is_sqlite, reading, writing
from netmuster.server.store.tables import fleet_state

T = TypeVar("T")

CHANNEL = "netmuster"
JOURNAL_GREW = "journal"

# Set in the leader's loops. Each of their writes checks it, so one that was frozen and has been replaced does no harm.
leader_epoch: ContextVar[int | None] = ContextVar("leader_epoch", default=None)

_READERS = 3


class Deposed(NetmusterError):
    pass


class Database:
    """Writes run one at a time, in the order in which they were asked for; reads run beside them."""

    def __init__(self, engine: Engine, registry: Registry, clock: Callable[[], float]) -> None:
        self.engine = engine
        self.clock = clock
        self.signals = defaultdict[str, asyncio.Event](asyncio.Event)  # Set after a commit, on any server.
        self.outage: Callable[[], str | None] = lambda: None
        self._registry = registry
        self._writer = ThreadPoolExecutor(1, "writer")
        self._readers = ThreadPoolExecutor(_READERS, "reader")

    async def read(self, work: Callable[[Transaction], T], caller: Caller = SERVER) -> T:
        def run() -> T:
            with reading(self.engine) as connection:
                return work(Transaction(connection, self._registry, self.clock(), caller))

        return await self._on(self._readers, run)

    async def write(
        self,
        work: Callable[[Transaction], T],
        caller: Caller = SERVER,
        request_id: str | None = None,
        is_urgent: bool = False,
    ) -> T:
        """Returns once the change and its tasks are on disk. If `work` raises, nothing is changed."""
        loop = asyncio.get_running_loop()

        def run() -> T:
            with writing(self.engine) as connection:
                tx = Transaction(connection, self._registry, self.clock(), caller)
                if (epoch := leader_epoch.get()) and not tx.find(fleet_state, leader_epoch=epoch):
                    raise Deposed("Another server is the leader now.")
                result = work(tx)
                if tx.tasks:
                    journal.append(tx, request_id)
                    tx.signals.add(JOURNAL_GREW)
                if tx.signals and not is_sqlite(self.engine.url):
                    tx.execute(select(func.pg_notify(CHANNEL, " ".join(tx.signals))))
            if tx.signals:
                loop.call_soon_threadsafe(self.signal, tx.signals)  # From here, as the caller may have been cancelled.
            return result

        return await self._on(self._writer, run)

    async def jot(self, statement: Executable) -> None:
        """For a row that only this server writes, and so needs no turn."""

        def run() -> None:
            with self.engine.connect() as connection:
                connection.execute(statement)

        await self._on(self._readers, run)

    async def check(self) -> None:
        """Raises while the store cannot take writes."""
        if cause := self.outage():
            raise Unavailable("ServiceUnavailable", f"The database is away: {cause}.")

    def signal(self, names: Iterable[str]) -> None:
        for name in names:
            self.signals[name].set()

    def close(self) -> None:
        self._writer.shutdown()
        self._readers.shutdown()

    async def _on(self, pool: ThreadPoolExecutor, run: Callable[[], T]) -> T:
        if cause := self.outage():  # At once, since every thread may be waiting for it already.
            raise Unavailable("ServiceUnavailable", f"The database is away: {cause}.")
        try:
            return await asyncio.get_running_loop().run_in_executor(pool, copy_context().run, run)
        except DBAPIError as error:
            if isinstance(error, OperationalError | InterfaceError) or error.connection_invalidated:
                reason = str(error.orig).partition("\n")[0]
                raise Unavailable("ServiceUnavailable", f"The database failed: {reason}.") from None
            raise
