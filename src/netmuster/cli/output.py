"""Prints results. Users' text stays text."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TextIO, cast

if TYPE_CHECKING:
    from rich.console import Console

# What a terminal obeys, what reorders or breaks a line, and what cannot be encoded. Newlines and tabs are not here.
_COMMANDS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u206f\ud800-\udfff]")


class _Guarded:
    def __init__(self, stream: TextIO) -> None:
        self.unguarded = stream

    def write(self, text: str) -> int:
        return self.unguarded.write(_COMMANDS.sub("?", text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unguarded, name)


def guard_streams() -> None:
    """So that no message, error or line of the log can carry a command from a name to the terminal."""
    sys.stdout, sys.stderr = (stream and cast(TextIO, _Guarded(stream)) for stream in (sys.stdout, sys.stderr))


def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    # Names and reasons are users' text, and must not be read as markup.
    stream = sys.stderr if stderr else sys.stdout  # It writes commands of its own, so it must be given clean text.
    plain = Console(file=getattr(stream, "unguarded", stream), markup=False, emoji=False, highlight=False)
    if not plain.is_terminal:
        plain.width = 10_000
    return plain


def print_json(document: object) -> None:
    text = json.dumps(document, indent=2, ensure_ascii=False)
    print(_COMMANDS.sub(lambda found: f"\\u{ord(found[0]):04x}", text))


def print_line(text: str, screen: "Console | None" = None) -> None:
    (screen.print if screen else print)(_cell(text))


def print_table(rows: Sequence[Mapping[str, object]], headed: bool = True) -> None:
    from rich.table import Table

    table = Table(box=None, pad_edge=False, show_header=headed)
    for heading in rows[0] if rows else ():
        table.add_column(_cell(heading), overflow="fold")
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
    return "-" if value is None else _COMMANDS.sub("?", re.sub(r"[\t\n]", "?", str(value)))
