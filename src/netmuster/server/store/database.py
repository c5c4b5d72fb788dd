"""Runs plain functions in transactions, off the event loop."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from typing import TypeVar

import msgspec
from sqlalchemy import URL, Engine, create_engine, event

from netmuster.extensions.server.plugin import Registry
from netmuster.extensions.server.transaction import SERVER, Caller, Transaction
from netmuster.model.errors import NetmusterError
from netmuster.model.settings import Settings
from netmuster.server.store import journal

T = TypeVar("T")
_READERS = 3


def sqlite_path(settings: Settings, state_dir: Path) -> Path:
    return Path((settings.database.connection or "").removeprefix("sqlite:///") or state_dir / "netmuster.db")


def open_sqlite(path: Path) -> Engine:
    try:
        path.touch(0o600)  # It holds the CA's key. SQLite gives its side files the same mode.
    except OSError as error:
        raise NetmusterError(f"Cannot open the database {path}: {error.strerror}. See [database] connection.") from None
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        json_serializer=lambda value: msgspec.json.encode(value).decode(),
        json_deserializer=msgspec.json.decode,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.isolation_level = None  # The driver's own BEGIN would leave reads and DDL outside the transaction.
        connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON")

    return engine


class Database:
    """Writes run one at a time, in the order in which they were asked for; reads run beside them."""

    def __init__(self, engine: Engine, registry: Registry, clock: Callable[[], float]) -> None:
        self.engine = engine
        self._registry = registry
        self.clock = clock
        self._writer = ThreadPoolExecutor(1, "writer")
        self._readers = ThreadPoolExecutor(_READERS, "reader")
        self.journal_grew = asyncio.Event()

    async def read(self, work: Callable[[Transaction], T], caller: Caller = SERVER) -> T:
        return await asyncio.get_running_loop().run_in_executor(
            self._readers, copy_context().run, self._read, work, caller
        )

    async def write(
        self, work: Callable[[Transaction], T], caller: Caller = SERVER, request_id: str | None = None
    ) -> T:
        """Returns once the change and its tasks are on disk. If `work` raises, nothing is changed."""
        loop = asyncio.get_running_loop()

        def commit() -> T:
            with self.engine.connect() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                tx = Transaction(connection, self._registry, self.clock(), caller)
                result = work(tx)
                if tx.tasks:
                    journal.append(tx, request_id)
                connection.commit()
            if tx.tasks:
                loop.call_soon_threadsafe(self.journal_grew.set)  # From here, as the caller may have been cancelled.
            return result

        return await loop.run_in_executor(self._writer, copy_context().run, commit)

    def _read(self, work: Callable[[Transaction], T], caller: Caller) -> T:
        with self.engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            return work(Transaction(connection, self._registry, self.clock(), caller))

    def close(self) -> None:
        self._writer.shutdown()
        self._readers.shutdown()
        self.engine.dispose()
