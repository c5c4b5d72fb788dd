"""Brings a database up to this release's schema. The core and each plugin have their own line of migrations."""

from collections.abc import Iterable
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError

from netmuster.extensions.server.plugin import ServicePlugin
from netmuster.model.errors import NetmusterError

MIGRATIONS = Path(__file__).with_name("migrations")


def upgrade(engine: Engine, plugins: Iterable[ServicePlugin]) -> None:
    """All or nothing: one transaction holds every step."""
    lines = {"alembic_version": MIGRATIONS / "versions"}
    lines |= {f"alembic_version_{plugin.name}": plugin.migrations for plugin in plugins if plugin.migrations}
    try:
        with engine.connect() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            for version_table, folder in lines.items():
                command.upgrade(alembic_config(connection, version_table, folder), "head")
            connection.commit()
    except CommandError as error:
        raise NetmusterError(f"{engine.url.database} was written by a newer release: {error}") from None
    except DBAPIError as error:
        raise NetmusterError(f"Cannot open the database {engine.url.database}: {error.orig}.") from None


def alembic_config(connection: Connection, version_table: str, versions: Path) -> Config:
    config = Config(attributes={"connection": connection, "version_table": version_table})
    config.set_main_option("path_separator", "newline")
    for option, path in (("script_location", MIGRATIONS), ("version_locations", versions)):
        config.set_main_option(option, str(path).replace("%", "%%"))
    return config
