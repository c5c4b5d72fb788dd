"""Brings a database up to this release's schema. The core and each plugin have their own line of migrations."""

import logging
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, Engine, create_engine, inspect

from netmuster.extensions.server.plugin import ServicePlugin
from netmuster.model.errors import NetmusterError
from netmuster.server.store.engines import check_encoding, describe, explained, is_sqlite, writing

log = logging.getLogger(__name__)

MIGRATIONS = Path(__file__).with_name("migrations")
CORE = "alembic_version"
_ALEMBIC = threading.Lock()  # It keeps the migration that is running in globals.


def upgrade(engine: Engine, plugins: Iterable[ServicePlugin]) -> str | None:
    """All or nothing: one transaction holds every step. Returns the news, if a database in use was migrated."""
    began, lines = time.monotonic(), lines_of(plugins)
    with explained(engine.url):
        with writing(engine) as connection:
            if not inspect(connection).has_table(CORE):
                check_encoding(connection)
            check_is_known(connection, lines)
            found = versions(connection)
            if steps := ", ".join(_steps(found, lines) if CORE in found else ()):
                log.info("Migrating the schema of %s, which may take a while: %s.", describe(engine.url), steps)
            migrate(connection, lines)
        if is_sqlite(engine.url):  # Only now, so that a file that is refused stays as it was.
            with engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
    if CORE not in found:
        log.info("The tables of %s were created.", describe(engine.url))
    return f"The database's schema was migrated in {time.monotonic() - began:.1f} s: {steps}." if steps else None


def _steps(found: Mapping[str, str], lines: Mapping[str, Path]) -> Iterator[str]:
    for name, folder in lines.items():
        if name not in found:
            yield f"the first tables of {_plugin(name)}"
        elif found[name] != (latest := _revisions(folder)[0]):
            yield f"{'the core' if name == CORE else _plugin(name)} from {found[name]} to {latest}"


def lines_of(plugins: Iterable[ServicePlugin]) -> dict[str, Path]:
    """By the table that holds its version, the folder of each line. One comes after those that it may build on."""
    lines, waiting = {CORE: MIGRATIONS / "versions"}, {plugin.name: plugin for plugin in plugins}

    def add(names: Iterable[str]) -> None:
        for plugin in filter(None, (waiting.pop(name, None) for name in names)):
            add(plugin.needs)
            if plugin.migrations:
                lines[version_table(plugin.name)] = plugin.migrations

    add(list(waiting))
    return lines


def version_table(plugin: str) -> str:
    return f"{CORE}_{plugin}"


def versions(connection: Connection) -> dict[str, str]:
    names = (name for name in inspect(connection).get_table_names() if name.startswith(CORE))
    quote, run = connection.dialect.identifier_preparer.quote, connection.exec_driver_sql
    return {name: it for name in names for it in run(f"SELECT version_num FROM {quote(name)}").scalars()}


def plugin_versions(connection: Connection) -> dict[str, str]:
    return {_plugin(name): version for name, version in versions(connection).items() if name != CORE}


def check_is_known(connection: Connection, lines: Mapping[str, Path]) -> None:
    database = f"The database {describe(connection.engine.url)}"
    for name, version in versions(connection).items():
        if name not in lines or version in _revisions(lines[name]):
            continue
        if name == CORE:
            raise NetmusterError(f"{database} was written by a newer release, or is damaged: {name} is {version!r}.")
        plugin = _plugin(name)
        raise NetmusterError(
            f"{database} has the tables of a newer release of the plugin {plugin}: the one that is installed has no "
            f"migration {version!r}. Install that release again, or restore a backup from before it. To give up its "
            f"data, take {plugin} out of service_plugins and run `netmuster addon remove {plugin}`."
        )


def migrate(connection: Connection, lines: Mapping[str, Path], to: Mapping[str, str] | None = None) -> None:
    """To the latest, or else to the given versions."""
    check_is_known(connection, lines)
    if missing := min(set(to or ()).difference(lines), default=None):
        raise NetmusterError(
            f"The database has tables of the plugin {_plugin(missing)}. Install that, or drop them from a database "
            f"that is in use with `netmuster addon remove {_plugin(missing)}`."
        )
    found = versions(connection)
    behind = (name for name in lines if name not in found or found[name] != _revisions(lines[name])[0])
    for name in behind if to is None else (name for name in lines if name in to):
        with _ALEMBIC:
            command.upgrade(alembic_config(connection, name, lines[name]), "head" if to is None else to[name])


def tables_by_line(connection: Connection, lines: Mapping[str, Path]) -> Mapping[str, set[str]]:
    """The tables that each line has made here. One that lacks the version which the database has is left out."""
    found = versions(connection)
    known = (name for name in lines if name in found and found[name] in _revisions(lines[name]))
    return _rehearse(tuple((name, lines[name], found[name]) for name in known))


@cache
def _rehearse(steps: tuple[tuple[str, Path, str], ...]) -> Mapping[str, set[str]]:
    made: dict[str, set[str]] = {}
    engine = create_engine("sqlite://")
    with engine.connect() as scratch:
        for name, folder, version in steps:
            migrate(scratch, {name: folder}, {name: version})
            made[name] = set(inspect(scratch).get_table_names()).difference(*made.values())
    engine.dispose()
    return made


@cache
def _revisions(folder: Path) -> Sequence[str]:
    """The newest first."""
    return [script.revision for script in ScriptDirectory(MIGRATIONS, version_locations=[folder]).walk_revisions()]


def _plugin(version_table: str) -> str:
    return version_table.removeprefix(f"{CORE}_")


def alembic_config(connection: Connection, version_table: str, versions: Path) -> Config:
    config = Config(attributes={"connection": connection, "version_table": version_table})
    config.set_main_option("path_separator", "newline")
    for option, path in (("script_location", MIGRATIONS), ("version_locations", versions)):
        config.set_main_option(option, str(path).replace("%", "%%"))
    return config
