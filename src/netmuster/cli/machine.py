"""Commands for the machine that they run on: `doctor`, `agent cleanup` and `admin reset-password`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from netmuster.cli.common import (
    AGENT_STATE,
    SERVER_STATE,
    AgentState,
    ConfigFiles,
    Format,
    FormatOption,
    Roles,
    ServerState,
    examples,
    group,
)
from netmuster.cli.output import print_json, print_table
from netmuster.cli.process import daemon_settings
from netmuster.model.errors import NetmusterError

if TYPE_CHECKING:
    from netmuster.agent.runtime.identity import Contact

admin = group("Recover access to a server, from its own machine.")


def doctor(
    join: Annotated[str | None, typer.Option(metavar="TOKEN", help="Also try the way to this token's server.")] = None,
    state_dir: AgentState = AGENT_STATE,
    roles: Roles = None,
    config_file: ConfigFiles = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Check that this machine can be a host, and say how to mend what is wrong. It exits with 1 on a fault."""
    import dataclasses

    from netmuster.agent.runtime.doctor import examine
    from netmuster.agent.runtime.roles import load_roles

    settings = daemon_settings(config_file)
    findings = list(examine(settings, load_roles(roles), _contact(join, state_dir)))
    if format is Format.JSON:
        print_json(list(map(dataclasses.asdict, findings)))
    else:
        print_table([{"CHECK": it.check, "RESULT": it.result, "DETAIL": it.detail} for it in findings])
    raise typer.Exit(any(each.result == "fault" for each in findings))


def cleanup(
    forget: Annotated[bool, typer.Option("--forget", help="Also delete the host's identity.")] = False,
    state_dir: AgentState = AGENT_STATE,
    config_file: ConfigFiles = None,
) -> None:
    """Remove all that the agent has built here, which ends this host's traffic. Stop the agent first."""
    from netmuster.agent.overlay import keyring
    from netmuster.agent.ports import taps
    from netmuster.agent.runtime.cleanup import clean_up

    print(f"Removed {clean_up(daemon_settings(config_file))}.")
    for name in (taps.FILE, keyring.FILE, *(("identity.json", "server.json", "host.lock") if forget else ())):
        (state_dir / name).unlink(missing_ok=True)


@admin.command(epilog=examples("netmuster admin reset-password --state-dir /var/lib/netmuster/server"))
def reset_password(state_dir: ServerState = SERVER_STATE, config_file: ConfigFiles = None) -> None:
    """Give the user `admin` a new random password and its role back, and write that to clouds.yaml."""
    from netmuster.server.app.offline import transaction
    from netmuster.server.identity.first_start import new_password, reset_administrator

    settings = daemon_settings(config_file)
    if settings.default.auth_strategy == "keystone":
        raise NetmusterError("With auth_strategy = keystone the passwords are Keystone's. Reset it there.")
    password = new_password()  # Before the transaction, which a running server has to wait for.
    with transaction(settings, state_dir) as tx:
        reset_administrator(tx, state_dir / "clouds.yaml", *password)
    print(f"The new password is in {state_dir / 'clouds.yaml'}. The earlier tokens of admin no longer work.")


def _contact(join: str | None, state_dir: Path) -> "Contact | None":
    from netmuster.agent.runtime import identity
    from netmuster.agent.runtime.identity import Contact
    from netmuster.model.join_token import JoinToken

    if join:
        return Contact.from_token_now(JoinToken.parse(join))
    return identity.load(state_dir / "server.json", Contact) if os.access(state_dir / "server.json", os.R_OK) else None
