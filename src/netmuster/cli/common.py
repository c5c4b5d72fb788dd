"""Options that several commands share."""

import logging
import os
import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from netmuster.model.errors import NetmusterError

if TYPE_CHECKING:
    from netmuster.client.api import Client

SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


_USERS_STATE = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
_STATE = (Path("/var/lib") if os.geteuid() == 0 else _USERS_STATE) / "netmuster"
SERVER_STATE, AGENT_STATE = _STATE / "server", _STATE / "agent"

ServerState = Annotated[Path, typer.Option(help="For the database and clouds.yaml.")]
AgentState = Annotated[Path, typer.Option(help="For the host's identity.")]
FormatOption = Annotated[Format, typer.Option("--format", "-f", help="How to print the result.")]
ConfigFiles = Annotated[
    list[Path] | None, typer.Option("--config-file", help="An INI file of settings. Repeat it; the last file wins.")
]
Roles = Annotated[str | None, typer.Option(help="Roles, separated by commas.", show_default="every built-in role")]
Zones = Annotated[int | None, typer.Option(min=1, help="Deal the hosts over zones az1..azZ.", show_default="one, nova")]
NoAdmit = Annotated[bool, typer.Option("--no-admit", help="Let the hosts join, but do not make them members.")]


def examples(*lines: str) -> str:
    return "\n".join(["\b", "Examples:", *(f"  {line}" for line in lines)])


def group(help: str, epilog: str | None = None) -> typer.Typer:
    return typer.Typer(
        help=help, epilog=epilog, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False
    )


def api() -> "Client":
    from netmuster.client.api import Client

    logging.getLogger("keystoneauth").setLevel(logging.ERROR)  # Its warnings repeat the error that follows.
    return Client.from_environment()


def seconds(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,9}) ?([smhd]?)", text.strip().lower())
    if not match or not int(match[1]):
        raise NetmusterError(f"{text!r} is not a length of time. Write it as 90s, 15m, 1h or 7d.")
    return int(match[1]) * SECONDS_IN[match[2] or "s"]
