"""Options and helpers that several commands share."""

import json
import logging
import os
import re
from collections.abc import Coroutine, Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from netmuster.model.errors import NetmusterError

if TYPE_CHECKING:
    from rich.console import Console

    from netmuster.client.api import Client
    from netmuster.model.settings import Settings


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


_M_MMAP_THRESHOLD = -3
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


def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    # Names and reasons are users' text, and must not be read as markup.
    plain = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not plain.is_terminal:
        plain.width = 10_000
    return plain


def daemon_settings(files: Sequence[Path] | None) -> "Settings":
    """Also starts the log."""
    from netmuster.model.logs import start_log
    from netmuster.model.settings_file import load_settings

    settings = load_settings(files or ())
    start_log(settings.default.use_json, settings.default.debug)
    return settings


def run_until_stopped(work: Coroutine[Any, Any, None]) -> None:
    """SIGTERM and Ctrl-C cancel `work`, and are no error."""
    import asyncio
    import ctypes
    import gc
    import resource
    import signal
    from contextlib import suppress

    import uvloop

    async def stoppable() -> None:
        task = asyncio.ensure_future(work)
        for request in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(request, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)  # Each link is one, and the usual limit is 1,024.
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    gc.freeze()  # The modules live for ever; scanning them at each collection would only delay heartbeats.
    gc.set_threshold(10_000, 10, 100)  # A full collection stops everything, for longer the larger the fleet.
    # Fixed, or glibc would raise it after one password's hash, and keep every large block that is freed from then on.
    ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 128 * 2**10)
    uvloop.run(stoppable())


def seconds(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,9}) ?([smhd]?)", text.strip().lower())
    if not match or not int(match[1]):
        raise NetmusterError(f"{text!r} is not a length of time. Write it as 90s, 15m, 1h or 7d.")
    return int(match[1]) * {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}[match[2]]


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, ensure_ascii=False))


def print_line(text: str, screen: "Console | None" = None) -> None:
    (screen.print if screen else print)(_cell(text))


def print_table(rows: Sequence[Mapping[str, object]], headed: bool = True) -> None:
    from rich.table import Table

    table = Table(box=None, pad_edge=False, show_header=headed)
    for heading in rows[0] if rows else ():
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row.values()))
    console().print(table)


def print_fields(fields: Mapping[str, object]) -> None:
    print_table([{"field": key, "value": value} for key, value in fields.items()], headed=False)


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return "\n".join(map(_cell, value)) or "-"
    # A control character in a name must not reach the terminal as a command.
    return "-" if value is None else re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", str(value))
