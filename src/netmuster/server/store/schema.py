"""Brings a database up to this release's schema. The core and each plugin have their own line of migrations."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from sqlalchemy import Connection, Engine, column, inspect, select, table

from netmuster.extensions.server.plugin import ServicePlugin
from netmuster.model.errors import NetmusterError
from netmuster.server.store.engines import describe, explained, is_sqlite, writing

MIGRATIONS = Path(__file__).with_name("migrations")
CORE = "alembic_version"


def upgrade(engine: Engine, plugins: Iterable[ServicePlugin]) -> None:
    """All or nothing: one transaction holds every step."""
    with explained(engine.url):
        with writing(engine) as connection:
            migrate(connection, lines_of(plugins))
        if is_sqlite(engine.url):  # Only now, so that a file that is refused stays as it was.
            with engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")


def lines_of(plugins: Iterable[ServicePlugin]) -> dict[str, Path]:
    """By the table that holds its version, the folder of each line."""
    own = {f"{CORE}_{plugin.name}": plugin.migrations for plugin in plugins if plugin.migrations}
    return {CORE: MIGRATIONS / "versions"} | own


def versions(connection: Connection) -> dict[str, str]:
    names = (name for name in inspect(connection).get_table_names() if name.startswith(CORE))
    return {name: it for name in names for it in connection.scalars(select(table(name, column("version_num"))))}


def check_is_known(connection: Connection, lines: Mapping[str, Path]) -> None:
    for name, version in versions(connection).items():
        if name in lines:
            scripts = ScriptDirectory.from_config(alembic_config(connection, name, lines[name]))
            if version not in {script.revision for script in scripts.walk_revisions()}:
                raise NetmusterError(
                    f"The database {describe(connection.engine.url)} was written by a newer release, or is damaged: "
                    f"{name} is {version!r}."
                )


def migrate(connection: Connection, lines: Mapping[str, Path], to: Mapping[str, str] | None = None) -> None:
    """To the latest, or else to the given versions."""
    for name in lines if to is None else sorted(to):
        if name not in lines:
            raise NetmusterError(
                f"The database has tables of the plugin {name.removeprefix(f'{CORE}_')}. Install that."
            )
        try:
            command.upgrade(alembic_config(connection, name, lines[name]), "head" if to is None else to[name])
        except CommandError as error:
            where = f"The database {describe(connection.engine.url)}" if to is None else "That database"
            raise NetmusterError(f"{where} was written by a newer release: {error}") from None


def alembic_config(connection: Connection, version_table: str, versions: Path) -> Config:
    config = Config(attributes={"connection": connection, "version_table": version_table})
    config.set_main_option("path_separator", "newline")
    for option, path in (("script_location", MIGRATIONS), ("version_locations", versions)):
        config.set_main_option(option, str(path).replace("%", "%%"))
    return config
