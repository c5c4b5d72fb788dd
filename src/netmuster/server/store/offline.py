"""The database, for commands that run beside a server and not through it."""

import os
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sqlalchemy import URL, Column, Connection, Engine, LargeBinary, MetaData, String, Table, inspect

from netmuster.extensions.server.plugin import Registry, ServicePlugin
from netmuster.extensions.server.transaction import Transaction
from netmuster.model.errors import NetmusterError
from netmuster.model.files import exclusive, write_private
from netmuster.model.settings import Settings
from netmuster.server.scheduling.scheduler import Scheduler
from netmuster.server.store import schema
from netmuster.server.store.engines import (
    LOCKS,
    PRESENT,
    describe,
    explained,
    file_url,
    is_sqlite,
    open_engine,
    reading,
    sole_use,
    writing,
)
from netmuster.server.store.tables import journal

_ROWS_AT_ONCE = 1000
_CLOUDS = "clouds.yaml"
_FILES = Table(
    "backup_files", MetaData(), Column("name", String(255), primary_key=True), Column("content", LargeBinary)
)


@contextmanager
def existing(url: URL) -> Iterator[Engine]:
    if is_sqlite(url) and not Path(str(url.database)).is_file():
        raise NetmusterError(f"There is no database at {url.database}. Give the server's --state-dir or --config-file.")
    with opened(url) as engine:
        with reading(engine) as connection:
            if schema.CORE not in schema.versions(connection):
                raise NetmusterError(f"{describe(url)} is not a database or a backup of netmuster.")
        yield engine


@contextmanager
def transaction(settings: Settings, url: URL) -> Iterator[Transaction]:
    """No watcher runs, so it suits only tables that have none."""
    with existing(url) as engine:
        schema.upgrade(engine, [])
        with writing(engine) as connection:
            yield Transaction(connection, Registry(settings, Scheduler([])), time.time())


def back_up(url: URL, state_dir: Path, path: Path, plugins: Sequence[ServicePlugin]) -> None:
    """A backup is a SQLite file, whatever the database is. It appears whole or not at all."""
    if not os.access(path.parent, os.W_OK):
        raise NetmusterError(f"{path.parent} is not a folder that can be written to.")
    if path.exists():
        raise NetmusterError(f"{path} exists already. Choose another name.")
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        with existing(url) as source, reading(source) as old, opened(file_url(draft)) as target, writing(target) as new:
            _copy(old, new, schema.lines_of(plugins))
            _FILES.create(new)
            with suppress(FileNotFoundError):
                new.execute(_FILES.insert(), {"name": _CLOUDS, "content": (state_dir / _CLOUDS).read_bytes()})
        draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)


def restore(source: URL, target: URL, state_dir: Path, plugins: Sequence[ServicePlugin], replace: bool) -> None:
    """In one transaction, from a backup or from another database. No server may be using the target."""
    if source == target:
        raise NetmusterError("A database cannot be copied onto itself.")
    with ExitStack() as stack:
        old = stack.enter_context(reading(stack.enter_context(existing(source))))
        stack.enter_context(exclusive(state_dir, "server"))
        with opened(target) as engine, sole_use(target), writing(engine) as new:
            _make_room(new, replace)
            _copy(old, new, schema.lines_of(plugins))
            # Hosts may have seen later tasks under the same numbers. A new generation tells the two apart.
            new.execute(journal.update().values(id=str(uuid.uuid4())))
        for file in old.execute(_FILES.select()) if inspect(old).has_table(_FILES.name) else ():
            if file.name == _CLOUDS:
                if (path := state_dir / _CLOUDS).exists() and path.read_bytes() != file.content:
                    path.replace(path.with_suffix(".before-restore"))
                write_private(path, file.content)


@contextmanager
def opened(url: URL) -> Iterator[Engine]:
    engine = open_engine(url)
    try:
        with explained(url):
            yield engine
    finally:
        engine.dispose()


def _make_room(connection: Connection, replace: bool) -> None:
    url, found = connection.engine.url, MetaData()
    if (
        not is_sqlite(url)
        and not connection.exec_driver_sql(f"SELECT pg_try_advisory_xact_lock({LOCKS}, {PRESENT})").scalar()
    ):
        raise NetmusterError(f"A server is using {describe(url)}. Stop them all first.")
    found.reflect(connection)
    if found.tables and not replace:
        raise NetmusterError(f"{describe(url)} is not empty. Give --force to replace all that it holds.")
    found.drop_all(connection)


def _copy(old: Connection, new: Connection, lines: Mapping[str, Path]) -> None:
    """The copy has the same version as the original, so a backup can be taken before an upgrade."""
    schema.migrate(new, lines, to=schema.versions(old))
    originals, copies = MetaData(), MetaData()
    originals.reflect(old)
    copies.reflect(new)
    for table in (each for each in copies.sorted_tables if not each.name.startswith(schema.CORE)):
        for column in (each for each in table.columns if each.nullable and hasattr(each.type, "none_as_null")):
            column.type.none_as_null = True  # type: ignore[attr-defined]
        for rows in old.execute(originals.tables[table.name].select()).mappings().partitions(_ROWS_AT_ONCE):
            new.execute(table.insert(), [dict(row) for row in rows])
