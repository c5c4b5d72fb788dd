"""Opens SQLite or PostgreSQL, and begins transactions alike on both: one writer at a time, and readers beside it."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import msgspec
from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.exc import DBAPIError

from netmuster.model.errors import NetmusterError
from netmuster.model.files import exclusive
from netmuster.model.settings import Settings
from netmuster.server.store import postgresql, postgresql_url

# PostgreSQL's advisory locks are named by two numbers.
LOCKS = 0x6E6D
WRITER, LEADER, PRESENT = 1, 2, 3

DEFAULT_FILE = "netmuster.db"

_OPTIONS: dict[str, Any] = {
    "json_serializer": lambda value: msgspec.json.encode(value).decode(),
    "json_deserializer": msgspec.json.decode,
    "hide_parameters": True,
    # Transactions are begun by hand, below. Left to a driver, reads and DDL would fall outside them.
    "isolation_level": "AUTOCOMMIT",
}


def database_url(settings: Settings, state_dir: Path) -> URL:
    connection = settings.database.connection
    return parse_url(connection) if connection else file_url(state_dir / DEFAULT_FILE)


def parse_url(text: str) -> URL:
    if text.startswith("sqlite:///"):
        return file_url(Path(text.removeprefix("sqlite:///")))
    return postgresql_url.parse(text)


def file_url(path: Path) -> URL:
    return URL.create("sqlite", database=str(path))


def describe(url: URL) -> str:
    """With no password."""
    return str(url.database) if is_sqlite(url) else f"{url.database} on {url.query.get('host', 'this machine')}"


def is_sqlite(url: URL) -> bool:
    return url.drivername == "sqlite"


def open_engine(url: URL, name: str = "netmuster") -> Engine:
    """`name` tells this program's sessions from those of other servers."""
    if not is_sqlite(url):
        own = {"application_name": name, "client_encoding": postgresql.ENCODING}
        postgresql.prepare_sessions(engine := create_engine(url, connect_args=own, **_OPTIONS))
        return engine
    path = Path(str(url.database))
    try:
        if not path.exists():
            path.touch(0o600)  # It holds the CA's key. SQLite gives its side files the same mode.
    except OSError as error:
        raise NetmusterError(f"Cannot open the database {path}: {error.strerror}. See [database] connection.") from None
    engine = create_engine(url, **_OPTIONS)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.executescript("PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON")

    return engine


def check_encoding(connection: Connection) -> None:
    """Of a database that is about to be given its tables. One that has them is served as well as it can be."""
    url = connection.engine.url
    if not is_sqlite(url) and (encoding := postgresql.encoding_of(connection)) != postgresql.ENCODING:
        raise NetmusterError(
            f"The database {describe(url)} has the encoding {encoding}, which cannot hold every name. Make it anew, "
            "with `createdb --encoding UTF8 --locale C --template template0 --owner USER NAME`."
        )


def drop_connections(engine: Engine) -> None:
    """Also those in use, as they come back. They would wait in the old pool for a full collection, which is rare."""
    old = engine.pool
    engine.dispose()
    event.listen(old, "checkin", lambda _, record: record.invalidate())
    old.dispose()


@contextmanager
def opened(url: URL) -> Iterator[Engine]:
    """For a command."""
    engine = open_engine(url)
    try:
        with explained(url):
            yield engine
    finally:
        engine.dispose()


def sole_use(url: URL) -> AbstractContextManager[None]:
    """A SQLite file has one server, whichever state folder that was given."""
    path = Path(str(url.database)).resolve()
    return exclusive(path.parent, "server", file=path.name) if is_sqlite(url) else nullcontext()


@contextmanager
def writing(engine: Engine) -> Iterator[Connection]:
    """Commits, unless the block raises. Writers take turns, also across servers, so no check can go stale."""
    lock = "BEGIN IMMEDIATE" if is_sqlite(engine.url) else f"BEGIN; SELECT pg_advisory_xact_lock({LOCKS}, {WRITER})"
    with engine.connect() as connection:
        connection.exec_driver_sql(lock)
        yield connection
        connection.commit()


@contextmanager
def reading(engine: Engine) -> Iterator[Connection]:
    """It sees the database as it was at one moment."""
    with engine.connect() as connection:
        connection.exec_driver_sql(
            "BEGIN" if is_sqlite(engine.url) else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        )
        yield connection


@contextmanager
def explained(url: URL) -> Iterator[None]:
    """For a start or a command, where a database's failure is one line for the operator."""
    try:
        yield
    except DBAPIError as error:
        is_damaged = type(error.orig) is sqlite3.DatabaseError
        advice = " To restore over it, first move it aside, with its -wal file." * is_damaged
        cause = " ".join(str(error.orig).split())
        raise NetmusterError(f"Cannot use the database {describe(url)}: {cause}.{advice}") from None
