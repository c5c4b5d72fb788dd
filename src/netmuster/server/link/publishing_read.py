"""A read that runs publishers, which the feed can leave behind."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from netmuster.extensions.server.transaction import Transaction
from netmuster.server.store.database import JOURNAL_GREW, Database

T = TypeVar("T")

_SNAPSHOT_SECONDS = 1


class PublishingRead(Generic[T]):
    def __init__(self, database: Database, work: Callable[[Transaction], T]) -> None:
        self._database, self._work = database, work
        self._connection: Any = None  # The driver's, while it is this read's and not the pool's.
        self._lock = threading.Lock()
        self.job = asyncio.create_task(database.read_to_publish(self._run))

    def leave_running(self) -> asyncio.Task[T]:
        """It wakes the feed when it ends, and no longer sees the database as of one moment.

        An open transaction would keep the database from reusing any space for as long as a publisher hangs. Whatever
        changes under the read has a task, and is derived again.
        """
        outlasting = asyncio.create_task(self._outlast())
        outlasting.add_done_callback(lambda _: self._database.signal([JOURNAL_GREW]))
        return outlasting

    async def _outlast(self) -> T:
        while not (await asyncio.wait([self.job], timeout=_SNAPSHOT_SECONDS))[0]:
            await asyncio.to_thread(self._end_transaction)
        return self.job.result()

    def _run(self, tx: Transaction) -> T:
        self._connection = tx.connection.connection.driver_connection
        try:
            return self._work(tx)
        finally:
            with self._lock:
                self._connection = None

    def _end_transaction(self) -> None:
        with self._lock, suppress(self._database.engine.dialect.loaded_dbapi.Error):
            if self._connection:
                self._connection.rollback()
