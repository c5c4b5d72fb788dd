"""The database, for a command that runs beside a server and not through it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from netmuster.extensions.server.plugin import Registry
from netmuster.extensions.server.transaction import Transaction
from netmuster.model.errors import NetmusterError
from netmuster.model.settings import Settings
from netmuster.server.scheduling.scheduler import Scheduler
from netmuster.server.store import schema
from netmuster.server.store.database import open_sqlite, sqlite_path


@contextmanager
def transaction(settings: Settings, state_dir: Path) -> Iterator[Transaction]:
    """No watcher runs, so it suits only tables that have none."""
    if not (path := sqlite_path(settings, state_dir)).exists():
        raise NetmusterError(f"There is no database at {path}. Give the server's --state-dir or --config-file.")
    engine = open_sqlite(path)
    try:
        schema.upgrade(engine, [])
        with engine.connect() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield Transaction(connection, Registry(settings, Scheduler([])), time.time())
            connection.commit()
    finally:
        engine.dispose()
