"""The database, for commands that run beside a server and not through it."""

import os
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, MetaData

from netmuster.extensions.server.plugin import ServicePlugin
from netmuster.extensions.server.transaction import Transaction
from netmuster.model.errors import NetmusterError
from netmuster.model.files import exclusive, keep_copy, write_private
from netmuster.model.settings import Settings
from netmuster.server.app.plugins import bare_registry
from netmuster.server.store import backup_file, schema, state_folder
from netmuster.server.store.copying import Unreadable, blaming_the_original, copy_rows
from netmuster.server.store.engines import (
    LOCKS,
    PRESENT,
    check_encoding,
    database_url,
    describe,
    file_url,
    is_sqlite,
    opened,
    reading,
    sole_use,
    writing,
)
from netmuster.server.store.kept_keys import KeptKeys
from netmuster.server.store.state_folder import StateFolder
from netmuster.server.store.tables import journal, secrets

_LINGERING_SECONDS = 2  # The session of a server that has just stopped.


@contextmanager
def own(url: URL, state_dir: Path, may_be_empty: bool = False) -> Iterator[Engine]:
    """Refuses a database that is not the state folder's."""
    folder = StateFolder(state_dir)
    folder.check_file(url)
    if is_sqlite(url) and not Path(str(url.database)).is_file():
        raise NetmusterError(f"There is no database at {url.database}. Give the server's --state-dir or --config-file.")
    try:
        with opened(url) as engine:
            with reading(engine) as connection:
                folder.check(connection)
                if schema.CORE not in schema.versions(connection) and not may_be_empty:
                    raise NetmusterError(f"{describe(url)} is not a database or a backup of netmuster.")
            yield engine
    except Unreadable as cause:
        raise NetmusterError(f"Cannot copy the database {describe(url)}: {cause}.") from None
    finally:
        folder.hand_over(url)


@contextmanager
def transaction(settings: Settings, state_dir: Path) -> Iterator[Transaction]:
    """No watcher runs, so it suits only tables that have none."""
    with own(database_url(settings, state_dir), state_dir) as engine:
        schema.upgrade(engine, [])
        with writing(engine) as connection:
            yield Transaction(connection, bare_registry(settings), time.time())


def back_up(url: URL, state_dir: Path, path: Path, plugins: Sequence[ServicePlugin]) -> None:
    """A backup is a SQLite file, whatever the database is. It appears whole or not at all."""
    if not os.access(path.parent, os.W_OK):
        raise NetmusterError(f"{path.parent} is not a folder that can be written to.")
    if path.exists():
        raise NetmusterError(f"{path} exists already. Choose another name.")
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        with own(url, state_dir) as source, reading(source) as old:
            with opened(file_url(draft)) as target, writing(target) as new:
                copy_rows(old, new, schema.lines_of(plugins))
                new.execute(secrets.delete().where(secrets.c.id == state_folder.STAMP))  # Or it could pass for live.
                backup_file.seal(new, StateFolder(state_dir).clouds_file)
            draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)


def restore(source: URL, target: URL, state_dir: Path, plugins: Sequence[ServicePlugin], replace: bool) -> bool:
    """In one transaction, from a backup. No server may be using the target. Returns whether a later CA is lost."""
    folder = StateFolder(state_dir)
    try:
        backup_file.examine(Path(str(source.database)))
        with _holding(folder, source, target), opened(source) as backup, reading(backup) as old:
            with blaming_the_original():
                state_folder.check_is_not_left_behind(old)
            clouds = backup_file.clouds_in(old)
            folder.check_may_restore(target)
            with _filling(folder, target, replace) as (new, keys):
                if unknown := copy_rows(old, new, schema.lines_of(plugins)) - {backup_file.FILES.name}:
                    raise Unreadable(f"it gives no version for the table {min(unknown)}")
                keys.put_into(new)
                has_lost_ca = folder.has_seen_later_ca(new)
            if clouds is not None and not (folder.clouds_file.exists() and folder.clouds_file.read_bytes() == clouds):
                keep_copy(folder.clouds_file, "restore")
                write_private(folder.clouds_file, clouds)
            return has_lost_ca
    except Unreadable as cause:
        raise NetmusterError(
            f"The backup {describe(source)} is damaged: {cause}. Nothing was changed. Restore from another backup."
        ) from None


def move(source: URL, target: URL, state_dir: Path, plugins: Sequence[ServicePlugin], replace: bool) -> None:
    """The copy takes the original's place, which stays whole but is refused until it is adopted."""
    folder = StateFolder(state_dir)
    with (
        own(source, state_dir) as original,
        _holding(folder, source, target),
        sole_use(source),
        reading(original) as old,
    ):
        _keep_servers_out(old)
        with _filling(folder, target, replace) as (new, _):
            copy_rows(old, new, schema.lines_of(plugins))
        old.rollback()  # A SQLite file that no server has opened yet takes no writer beside a reader.
        with writing(original) as left:
            state_folder.leave_behind(left, target)


def adopt(url: URL, state_dir: Path) -> None:
    folder = StateFolder(state_dir)
    with ExitStack() as stack:
        stack.callback(folder.hand_over, url)
        stack.enter_context(exclusive(state_dir, "server"))
        with opened(url) as engine, writing(engine) as connection:
            schema.check_is_known(connection, schema.lines_of([]))
            record = folder.stamp(connection)
        folder.remember(record)


@contextmanager
def _holding(folder: StateFolder, source: URL, target: URL) -> Iterator[None]:
    if folder.place(source) == folder.place(target):
        raise NetmusterError("A database cannot be copied onto itself.")
    try:
        with exclusive(folder.path, "server"):
            yield
    finally:
        folder.hand_over(target)


@contextmanager
def _filling(folder: StateFolder, target: URL, replace: bool) -> Iterator[tuple[Connection, KeptKeys]]:
    """An emptied database, which becomes the folder's own, and its former keys. If the block raises, it keeps all."""
    with opened(target) as engine, sole_use(target):
        with writing(engine) as new:
            _keep_servers_out(new)
            (found := MetaData()).reflect(new)
            if not found.tables:
                check_encoding(new)
            elif not replace:
                raise NetmusterError(f"{describe(target)} is not empty. Give --force to replace all that it holds.")
            keys = KeptKeys.of(new)
            found.drop_all(new)
            yield new, keys
            # Hosts may have seen later tasks under the same numbers. A new generation tells the two apart.
            new.execute(journal.update().values(id=str(uuid.uuid4())))
            record = folder.stamp(new)
        folder.remember(record)


def _keep_servers_out(connection: Connection) -> None:
    url, lock = connection.engine.url, f"SELECT pg_try_advisory_xact_lock({LOCKS}, {PRESENT})"
    patience = time.monotonic() + _LINGERING_SECONDS
    while not is_sqlite(url) and not connection.exec_driver_sql(lock).scalar():
        if time.monotonic() > patience:
            raise NetmusterError(f"A server is using {describe(url)}. Stop them all first.")
        time.sleep(0.05)
