"""Runs a statement. SQLite answers in a tenth of the time that SQLAlchemy takes to ask, so repeats go to the driver."""

import sqlite3
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, cast
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, Delete, Dialect, Insert, Select, Update
from sqlalchemy.exc import DBAPIError

Row = dict[str, Any]
Statement = Select[*tuple[Any, ...]]
_AnyStatement = Statement | Insert | Update | Delete
_Convert = Callable[[Any], Any]


@dataclass(frozen=True, slots=True)
class _Prepared:
    sql: str
    parameters: list[tuple[str, Any, _Convert | None]]  # The name and default of each, and its way to the driver.
    columns: list[str]
    conversions: list[tuple[str, _Convert]]

    def run(self, connection: Connection, given: Mapping[str, Any]) -> list[Row]:
        values = [to(given.get(name, own)) if to else given.get(name, own) for name, own, to in self.parameters]
        try:
            found = (
                cast(sqlite3.Connection, connection.connection.dbapi_connection).execute(self.sql, values).fetchall()
            )
        except sqlite3.Error as error:
            raise DBAPIError.instance(self.sql, None, error, sqlite3.Error) from error
        rows = list(map(dict, map(zip, repeat(self.columns), found)))
        for column, convert in self.conversions:
            for row in rows:
                row[column] = convert(row[column])
        return rows


# By the names of the parameters that it is given.
_repeated = WeakKeyDictionary[_AnyStatement, dict[tuple[str, ...], _Prepared | None]]()


def run(connection: Connection, statement: _AnyStatement, parameters: Mapping[str, Any]) -> list[Row]:
    if connection.dialect.name == "sqlite" and (
        prepared := _prepared(statement, tuple(parameters), connection.dialect)
    ):
        return prepared.run(connection, parameters)
    result = connection.execute(statement, parameters)
    return list(map(dict, map(zip, repeat(_columns(statement)), result.all()))) if result.returns_rows else []


def run_for_each(connection: Connection, statement: Insert, rows: Sequence[Row]) -> None:
    if connection.dialect.name == "sqlite":
        for row in rows:
            run(connection, statement, row)
    else:
        connection.execute(statement, rows)


def _prepared(statement: _AnyStatement, names: tuple[str, ...], dialect: Dialect) -> _Prepared | None:
    if (forms := _repeated.get(statement)) is None:  # Most likely it was built for this one call.
        _repeated[statement] = {}
        return None
    if names not in forms:
        forms[names] = _prepare(statement, names, dialect)
    return forms[names]


def _prepare(statement: _AnyStatement, names: tuple[str, ...], dialect: Dialect) -> _Prepared | None:
    """None for one that SQLAlchemy has to complete at each run, as with an IN list or a computed default."""
    compiled = statement.compile(dialect=dialect, column_keys=list(names))
    binds = [(name, compiled.binds[name]) for name in compiled.positiontup or ()]
    if compiled.post_compile_params or compiled.literal_execute_params or compiled.prefetch:
        return None
    if any(bind.callable or (bind.required and name not in names) for name, bind in binds):
        return None
    types = {str(key): column.type.dialect_impl(dialect) for key, column in statement.exported_columns.items()}
    return _Prepared(
        compiled.string,
        [(name, bind.value, bind.type.dialect_impl(dialect).bind_processor(dialect)) for name, bind in binds],
        _columns(statement),
        [(key, convert) for key, type in types.items() if (convert := type.result_processor(dialect, None))],
    )


def _columns(statement: _AnyStatement) -> list[str]:
    return list(map(str, statement.exported_columns.keys()))
