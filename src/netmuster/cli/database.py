"""`netmuster db`: run on a server's machine, with that server's --state-dir and --config-file."""

import getpass
import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from netmuster.cli.common import SERVER_STATE, ConfigFiles, ServerState, examples, group
from netmuster.cli.process import daemon_settings
from netmuster.model.errors import NetmusterError

app = group("Back the database up, restore it, upgrade it, and move it to PostgreSQL.")

Force = Annotated[bool, typer.Option("--force", help="Replace all that the target holds.")]


@app.command(epilog=examples("netmuster db backup /var/backups/netmuster-$(date +%F).db"))
def backup(
    file: Annotated[Path, typer.Argument(help="A new file. It will hold every key and password.")],
    state_dir: ServerState = SERVER_STATE,
    config_file: ConfigFiles = None,
) -> None:
    """Write the database as it is at one moment, with the CA and clouds.yaml. Servers go on running."""
    from netmuster.server.app import offline
    from netmuster.server.app.plugins import installed_plugins
    from netmuster.server.store import engines

    settings = daemon_settings(config_file)
    url = engines.database_url(settings, state_dir)
    offline.back_up(url, state_dir, file, installed_plugins(settings))
    print(f"The backup of {engines.describe(url)} is in {file}.")
    if settings.default.auth_strategy != "keystone" and not (state_dir / "clouds.yaml").exists():
        print(f"It holds no clouds.yaml, since {state_dir} has none.")


@app.command(epilog=examples("netmuster db restore /var/backups/netmuster.db --force"))
def restore(
    file: Annotated[Path, typer.Argument(help="From `db backup`, of either kind of database.")],
    force: Force = False,
    state_dir: ServerState = SERVER_STATE,
    config_file: ConfigFiles = None,
) -> None:
    """Fill the database from a backup. Stop the servers first; hosts then drop whatever is newer."""
    from netmuster.server.app import offline
    from netmuster.server.app.plugins import installed_plugins
    from netmuster.server.store import engines, events

    if not file.is_file():
        raise NetmusterError(f"There is no backup at {file}.")
    settings = daemon_settings(config_file)
    target = engines.database_url(settings, state_dir)
    has_lost_ca = offline.restore(engines.file_url(file), target, state_dir, installed_plugins(settings), force)
    with offline.transaction(settings, state_dir) as tx:
        tx.actor = f"user {os.getuid()}"
        with suppress(KeyError, OSError):  # The user that systemd makes has no name while its unit is stopped.
            tx.actor = getpass.getuser()
        events.record(tx, "action", f"The database was restored from {file.name}.")
    print(f"{engines.describe(target)} is restored. Start the servers.")
    if has_lost_ca:
        print(
            "The backup is from before a rotation of the CA, and has the old keys. Run `netmuster rotate ca --now` "
            "and `netmuster rotate token-key --now`, and then start each host's agent with a new join token."
        )


@app.command(epilog=examples("netmuster db copy postgresql://netmuster@db.example.com/netmuster"))
def copy(
    target: Annotated[
        str, typer.Argument(metavar="URL", help="An empty PostgreSQL. PGPASSWORD may hold its password.")
    ],
    force: Force = False,
    state_dir: ServerState = SERVER_STATE,
    config_file: ConfigFiles = None,
) -> None:
    """Copy the database into another, which takes its place. Stop the servers first."""
    from netmuster.server.app import offline
    from netmuster.server.app.plugins import installed_plugins
    from netmuster.server.store import engines

    settings, url = daemon_settings(config_file), engines.parse_url(target)
    offline.move(engines.database_url(settings, state_dir), url, state_dir, installed_plugins(settings), force)
    print(f"It is copied to {engines.describe(url)}. Put that URL in [database] connection, and start the servers.")


@app.command()
def upgrade(state_dir: ServerState = SERVER_STATE, config_file: ConfigFiles = None) -> None:
    """Bring the database to this release's schema, all or nothing. A server does the same when it starts."""
    from netmuster.server.app import offline
    from netmuster.server.app.plugins import enabled_plugins
    from netmuster.server.store import engines, events, schema

    settings = daemon_settings(config_file)
    url = engines.database_url(settings, state_dir)
    with offline.own(url, state_dir, may_be_empty=not engines.is_sqlite(url)) as engine:
        migration = schema.upgrade(engine, enabled_plugins(settings))
    if migration:
        with offline.transaction(settings, state_dir) as tx:
            events.record(tx, "migration", migration)
    print(f"{engines.describe(url)} is up to date.")


@app.command(epilog=examples("netmuster db adopt --config-file /etc/netmuster/netmuster.conf"))
def adopt(state_dir: ServerState = SERVER_STATE, config_file: ConfigFiles = None) -> None:
    """Have the state folder accept the database that the settings name. Hosts then drop whatever that lacks."""
    from netmuster.server.app import offline
    from netmuster.server.store import engines

    url = engines.database_url(daemon_settings(config_file), state_dir)
    offline.adopt(url, state_dir)
    print(f"The state folder {state_dir} belongs to {engines.describe(url)}. Start the server.")
