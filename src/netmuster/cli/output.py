"""Prints results. Users' text stays text."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console


def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    # Names and reasons are users' text, and must not be read as markup.
    plain = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not plain.is_terminal:
        plain.width = 10_000
    return plain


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
