"""Answers a `Query`: in SQL for a table, in memory for a computed list. Both filter before they page."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any

from sqlalchemy import ColumnElement, and_, bindparam, false, literal, or_

from netmuster.extensions.server.collection import Collection, Resource
from netmuster.extensions.server.transaction import Caller, Row, Statement, Transaction
from netmuster.model.errors import BadRequest
from netmuster.server import limits
from netmuster.server.api.query import Query

_Order = list[tuple[ColumnElement[Any], bool]]


def from_rows(rows: list[Row], collection: Collection, query: Query) -> list[Row]:
    """Nulls sort first. The rows must be presented already."""
    if query.order:
        rows = sorted(rows, key=lambda row: row.get("id", ""))
    for key, descending in reversed(query.order):
        rows.sort(key=lambda row: (row[key] is not None, row[key]), reverse=descending)
    if query.reverse:
        rows = rows[::-1]
    if query.marker:
        rows = rows[next((n + 1 for n, row in enumerate(rows) if row.get("id") == query.marker), 0) :]
    page = list(islice(_matching(iter(rows), collection, query.equal, query.tags), query.limit))
    return page[::-1] if query.reverse else page


def from_table(tx: Transaction, resource: Resource, query: Query, *scope: ColumnElement[bool]) -> list[Row]:
    """Returns presented rows."""
    stored = _stored(resource)
    computed = {key: values for key, values in query.equal.items() if key not in stored}
    single = {key: values[0] for key, values in query.equal.items() if key in stored and len(values) == 1}
    keys = (*((key, descending != query.reverse) for key, descending in query.order), ("id", query.reverse))
    limit = None if computed or query.tags else query.limit or limits.PAGE + 1
    statement = _statement(resource, None if tx.caller.is_admin else tx.caller, tuple(single), keys, limit)

    conditions = [
        *scope,
        *(stored[key].in_(values) for key, values in query.equal.items() if key in stored and key not in single),
        *(resource.filters[key](values) for key, values in query.special.items()),
    ]
    if query.marker:
        with tx.elevated():
            marker = resource.load(tx, query.marker)
        # One that the caller cannot see ends the list, since where it would sort says something of it.
        seen = resource.table.select().filter_by(id=marker["id"]).where(resource.visible(tx.caller))
        order = [(stored[key], descending) for key, descending in keys]
        conditions.append(_after(order, marker) if tx.caller.is_admin or tx.rows(seen) else false())

    parameters = {f"_{n}": value for n, value in enumerate(single.values())}
    rows = tx.rows(statement.where(*conditions) if conditions else statement, **parameters)
    if query.limit is None and len(rows) > limits.PAGE:
        raise BadRequest("BadRequest", f"This list has over {limits.PAGE} members. Filter it, or page it with limit.")
    resource.complete(tx, rows)
    page = list(islice(_matching(iter(rows), resource, computed, query.tags), query.limit))
    return page[::-1] if query.reverse else page


@lru_cache(256)
def _stored(resource: Resource) -> dict[str, ColumnElement[Any]]:
    columns: dict[str, ColumnElement[Any]] = dict(resource.table.c.items())
    return columns | ({"tenant_id": columns["project_id"]} if "project_id" in columns else {})


@lru_cache(256)
def _statement(
    resource: Resource,
    viewer: Caller | None,
    equal: tuple[str, ...],
    order: tuple[tuple[str, bool], ...],
    limit: int | None,
) -> Statement:
    """Most lists need no more than this, and building it takes longer than running it."""
    stored = _stored(resource)
    return (
        resource.table.select()
        .where(*(stored[key] == bindparam(f"_{n}") for n, key in enumerate(equal)))
        .where(*([resource.visible(viewer)] if viewer else []))
        .order_by(
            *(stored[key].desc().nulls_last() if down else stored[key].asc().nulls_first() for key, down in order)
        )
        .limit(limit)
    )


def _after(order: _Order, marker: Row) -> ColumnElement[bool]:
    alternatives = []
    ties: list[ColumnElement[bool]] = []
    for column, descending in order:
        value = marker[str(column.key)]
        bound = literal(value, column.type)
        beyond: ColumnElement[bool]
        if value is None:
            beyond = false() if descending else column.is_not(None)
        else:
            beyond = or_(column < bound, column.is_(None)) if descending else column > bound
        alternatives.append(and_(*ties, beyond))
        ties.append(column.is_(None) if value is None else column == bound)
    return or_(*alternatives)


def _matching(
    rows: Iterator[Row], collection: Collection, equal: Mapping[str, list[Any]], tags: Mapping[str, frozenset[str]]
) -> Iterator[Row]:
    if not equal and not tags:
        return rows
    folded = {each.name for each in collection.attributes if each.ignore_case}
    return (
        row
        for row in rows
        if all((row[key].lower() if key in folded else row[key]) in values for key, values in equal.items())
        and all(_has_tags(row["tags"], key, wanted) for key, wanted in tags.items())
    )


def _has_tags(tags: list[str], key: str, wanted: frozenset[str]) -> bool:
    found = not wanted.isdisjoint(tags) if key.endswith("-any") else wanted.issubset(tags)
    return found != key.startswith("not-")
