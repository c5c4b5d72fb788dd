"""The SQL of a list, written so that an index gives a page without reading the rest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from sqlalchemy import (
    BinaryExpression,
    Boolean,
    BooleanClauseList,
    Column,
    ColumnElement,
    Integer,
    ScalarSelect,
    Select,
    and_,
    bindparam,
    false,
    func,
    literal,
    or_,
    select,
    true,
    tuple_,
    union_all,
)
from sqlalchemy.sql import operators

from netmuster.extensions.server.access import seen_without_invitation
from netmuster.extensions.server.collection import Resource
from netmuster.extensions.server.grant_table import grants
from netmuster.extensions.server.transaction import Caller, Row, Statement, Transaction
from netmuster.server.api import positions, tag_index
from netmuster.server.api.pages import start_of
from netmuster.server.api.positions import Position
from netmuster.server.api.query import Query, boolean

_Condition = ColumnElement[bool]
_Order = tuple[tuple[str, bool], ...]  # Keys, and whether each descends. The last is the id.
_A_GRANT = select(grants.c.id).where(grants.c.target_tenant == bindparam("project")).limit(1)


@dataclass(frozen=True, slots=True)
class _Shape:
    resource: Resource
    viewer: Caller | None  # None for one who sees all.
    equal: tuple[str, ...]  # Keys that must have the value of a parameter.
    order: _Order
    is_narrow: bool  # A filter leads to fewer rows than the viewer's project would.
    is_sqlite: bool


class Search:
    def __init__(self, tx: Transaction, resource: Resource, query: Query, scope: Sequence[_Condition]) -> None:
        self.resource, self.query = resource, query
        table, stored = resource.table, _stored(resource)
        self.computed = {key: values for key, values in query.equal.items() if key not in stored}
        self._equal = {key: values for key, values in query.equal.items() if key in stored}
        single = {key: values[0] for key, values in self._equal.items() if len(values) == 1 and None not in values}
        self._parameters = {f"_{n}": value for n, value in enumerate(single.values())}
        few = tag_index.few_members(tx, table, query.tags)
        special = dict(query.special)
        shared = set(map(boolean, special.pop("shared", ()) if resource.shared_by else ()))
        narrowing = [*scope, *(resource.filters[key](values) for key, values in special.items())]
        narrowing += [] if few is None else [few]
        self._conditions = [
            *narrowing,
            *(_among(stored[key], values) for key, values in self._equal.items() if key not in single),
            *tag_index.conditions(table, query.tags),
        ]
        if len(shared) == 1:
            is_shared = resource.shared_with(tx.caller)
            self._conditions.append(is_shared if True in shared else ~is_shared)
        self._shape = _Shape(
            resource,
            None if tx.caller.is_admin else tx.caller,
            tuple(single),
            _order(query),
            is_narrow=bool(narrowing) or not _indexed(resource).isdisjoint(self._equal),
            is_sqlite=tx.connection.dialect.name == "sqlite",
        )
        if "name" in single and resource.shared_by and self._shape.viewer:
            self._keep_name_from_strangers(tx)
        self.start = self._start(tx) if query.marker or query.position else None
        if self.start and self.start.moved:
            self._conditions.append(table.c.id.not_in([self._id(id) for id in self.start.moved]))

    def rows(self, tx: Transaction, limit: int) -> list[Row]:
        if conditions := self._conditions_after(self.start):
            return tx.rows(_statement(self._shape, limit, conditions), **self._parameters)
        return tx.rows(_plain_statement(self._shape, limit), **self._parameters)

    def ids(self, tx: Transaction, after: Position | None, limit: int) -> list[Any]:
        statement = _statement(self._shape, limit, self._conditions_after(after))
        return list(tx.execute(statement.with_only_columns(self.resource.table.c.id), **self._parameters).scalars())

    def rows_of(self, tx: Transaction, ids: Sequence[Any]) -> list[Row]:
        """In that order."""
        table, stored = self.resource.table, _stored(self.resource)
        still = [_among(stored[key], values) for key, values in self._equal.items()]
        still += [self.resource.visible(self._shape.viewer)] if self._shape.viewer else []
        found = {row["id"]: row for row in tx.rows(table.select().where(table.c.id.in_(ids), *map(_unindexed, still)))}
        return [found[id] for id in ids if id in found]

    def position_of(self, row: Row) -> Position:
        stored = _stored(self.resource)
        return Position(str(row["id"]), tuple(row[stored[key].key] for key, _ in self._shape.order))

    def _keep_name_from_strangers(self, tx: Transaction) -> None:
        """Clients find things by name, and fail on two. So sharing a second "public" or "default" must not add one."""
        it, project_id = self.resource, tx.caller.project_id
        if tx.rows(_A_GRANT, project=project_id):
            familiar = _unindexed(seen_without_invitation(it.permissions, it.table, project_id, it.tables))
            if tx.rows(_statement(self._shape, 1, [*self._conditions, familiar]), **self._parameters):
                self._conditions.append(familiar)

    def _conditions_after(self, position: Position | None) -> list[_Condition]:
        return [*self._conditions, _after(self._shape, position.values)] if position else self._conditions

    def _start(self, tx: Transaction) -> Position:
        table, order, viewer = self.resource.table, self._shape.order, self._shape.viewer
        # One that the caller cannot see is as good as gone, since where it sorts says something of it.
        seen = [_unindexed(self.resource.visible(viewer))] if viewer else []
        found = tx.rows(table.select().where(table.c.id == self._id(self.query.marker or ""), *seen))
        now = self.position_of(found[0]).values if found else None
        start = start_of(self.resource, self.query, now, is_by_id=len(order) == 1)
        if len(order) == 1:
            return Position(start.id, (self._id(start.id or ""),))
        columns = [_stored(self.resource)[key] for key, _ in order]
        if len(start.values) != len(columns) or not all(map(_may_hold, columns, start.values)):
            raise positions.foreign()
        return start

    def _id(self, text: str) -> str | int:
        if isinstance(self.resource.table.c.id.type, Integer):
            return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else -1
        return text


@lru_cache(256)
def _stored(resource: Resource) -> dict[str, Column[Any]]:
    columns: dict[str, Any] = dict(resource.table.c.items())
    return columns | ({"tenant_id": columns["project_id"]} if "project_id" in columns else {})


@lru_cache(256)
def _indexed(resource: Resource) -> set[str]:
    """The keys by which an index finds few rows."""
    table = resource.table
    leading = (next(iter(each.columns)) for each in (*table.indexes, *table.constraints) if len(each.columns))  # type: ignore[attr-defined]
    return {each.key for each in leading if not isinstance(each.type, Boolean)} - {"project_id"}


def _order(query: Query) -> _Order:
    """Ties go the way of the last key, so that one index serves both directions."""
    order: list[tuple[str, bool]] = []
    for key, descending in query.order:
        order.append((key, descending != query.reverse))
        if key == "id":
            return tuple(order)
    return (*order, ("id", order[-1][1] if order else query.reverse))


@lru_cache(256)
def _plain_statement(shape: _Shape, limit: int) -> Statement:
    """Most lists need no more than this, and building it takes longer than running it."""
    return _statement(shape, limit, ())


def _statement(shape: _Shape, limit: int, conditions: Sequence[_Condition]) -> Statement:
    table, stored = shape.resource.table, _stored(shape.resource)
    order = list(_ordering(shape))
    conditions = [*conditions, *(stored[key] == bindparam(f"_{n}") for n, key in enumerate(shape.equal))]
    if shape.viewer:
        visible = shape.resource.visible(shape.viewer)
        if shape.is_narrow:  # SQLite keeps no statistics, and would as soon start from the project.
            conditions.append(_unindexed(visible) if shape.is_sqlite else visible)
        elif isinstance(visible, BooleanClauseList) and visible.operator is operators.or_:
            # No index has the rows of an OR in order. So each of its sides gives a page, and the page is among those.
            page = select(table.c.id).where(*conditions).order_by(*order).limit(limit)
            conditions = [table.c.id.in_(union_all(*(_page_of(shape, page, side) for side in visible.clauses)))]
        else:
            conditions.append(visible)
    return table.select().where(*conditions).order_by(*order).limit(limit)


def _page_of(shape: _Shape, page: Select[str], side: _Condition) -> Select[str]:
    """For "in one of these networks" PostgreSQL may walk the whole table, unless it is asked for a page of each."""
    if shape.is_sqlite or not (
        isinstance(side, BinaryExpression) and side.operator is operators.in_op and isinstance(side.right, ScalarSelect)
    ):
        return select(page.where(side).correlate(None).subquery())
    keys = side.right.element.subquery()
    each = page.where(side.left == keys.c[0]).correlate(keys).lateral()
    return select(each.c.id).join_from(keys, each, true())


def _ordering(shape: _Shape) -> Iterator[ColumnElement[Any]]:
    """Nulls are least. Saying so of a column that has none would keep PostgreSQL from its index."""
    for key, descending in shape.order:
        column = _stored(shape.resource)[key]
        plain = column.desc() if descending else column.asc()
        yield plain if not column.nullable else plain.nulls_last() if descending else plain.nulls_first()


def _after(shape: _Shape, values: Sequence[Any]) -> _Condition:
    order = [(_stored(shape.resource)[key], descending) for key, descending in shape.order]
    bounds = [literal(value, column.type) for (column, _), value in zip(order, values, strict=True)]
    (first, goes_down), columns = order[0], [column for column, _ in order]
    if all(not column.nullable and descending == goes_down for column, descending in order):
        # PostgreSQL estimates by the first column alone. With < it would expect none of the rows that tie there.
        own, marked = tuple_(*columns), tuple_(*bounds)
        return (own <= marked if goes_down else own >= marked) & (columns[-1] != bounds[-1])
    alternatives = []
    ties: list[_Condition] = []
    for (column, descending), value, bound in zip(order, values, bounds, strict=True):
        beyond: _Condition
        if value is None:
            beyond = false() if descending else column.is_not(None)
        else:
            beyond = or_(column < bound, column.is_(None)) if descending else column > bound
        alternatives.append(and_(*ties, beyond))
        ties.append(column.is_(None) if value is None else column == bound)
    for_the_index = [] if first.nullable else [first <= bounds[0] if goes_down else first >= bounds[0]]
    return and_(*for_the_index, or_(*alternatives))


def _among(column: Column[Any], values: list[Any]) -> _Condition:
    among = column.in_([value for value in values if value is not None])
    return among | column.is_(None) if None in values else among


def _unindexed(condition: _Condition) -> _Condition:
    """The same, but for checking rows and never for finding them."""
    return func.coalesce(condition, false(), type_=Boolean)


def _may_hold(column: Column[Any], value: object) -> bool:
    return bool(column.nullable) if value is None else type(value) is column.type.python_type
