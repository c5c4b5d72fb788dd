"""Copies every row of one database into another, and tells the faults of the original from those of the copy."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import JSON, Connection, MetaData, Table
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError, SQLAlchemyError

from netmuster.model.errors import NetmusterError, brief
from netmuster.server.store import schema

_ROWS_AT_ONCE = 1000


class Unreadable(NetmusterError):
    """The fault is in the original. The message is only the cause."""


@contextmanager
def blaming_the_original(part: str = "") -> Iterator[None]:
    try:
        yield
    except (SQLAlchemyError, sqlite3.Error, ValueError, TypeError, MemoryError) as error:
        raise Unreadable(_cause(error) + (f", in {part}" if part else "")) from None


def copy_rows(old: Connection, new: Connection, lines: Mapping[str, Path]) -> set[str]:
    """The copy has the same version, so a backup can be taken before an upgrade. Returns the tables that it lacks."""
    originals, copies = MetaData(), MetaData()
    with blaming_the_original():
        schema.check_is_known(old, lines)
        versions = schema.versions(old)
        originals.reflect(old)
    schema.migrate(new, lines, to=versions)
    copies.reflect(new)
    tables = [each for each in copies.sorted_tables if not each.name.startswith(schema.CORE)]
    for table in reversed(tables):  # A migration may have given it first rows, which the original has or has deleted.
        new.execute(table.delete())
    for table in tables:
        original = originals.tables.get(table.name)
        if original is None or set(table.c.keys()) - set(original.c.keys()):
            raise Unreadable(f"the table {table.name} is missing, or lacks a column")
        for column in (each for each in table.columns if each.nullable and hasattr(each.type, "none_as_null")):
            column.type.none_as_null = True  # type: ignore[attr-defined]
        for rows in _rows(old, original, table):
            try:
                new.execute(table.insert(), rows)
            except (IntegrityError, DataError) as error:
                raise Unreadable(f"{_cause(error)}, in {table.name}") from None
    return originals.tables.keys() - copies.tables.keys()


def _rows(old: Connection, original: Table, copy: Table) -> Iterator[list[dict[str, Any]]]:
    # SQLite keeps a value of any type in any column.
    types = {column.name: column.type.python_type for column in copy.c if not isinstance(column.type, JSON)}
    with blaming_the_original(original.name):
        for rows in old.execute(original.select()).mappings().partitions(_ROWS_AT_ONCE):
            for name, type in types.items():
                if not all(row[name] is None or isinstance(row[name], type) for row in rows):
                    raise TypeError(f"{name} has a value of the wrong type")
            yield [dict(row) for row in rows]


def _cause(error: Exception) -> str:
    """Without the values that drivers quote, which may be secrets."""
    text = str(error.orig if isinstance(error, DBAPIError) else error)
    return brief(text.partition("\n")[0].partition(" with text ")[0]) or type(error).__name__
