"""Answers a `Query`: in SQL for a table, in memory for a computed list. Both filter before they page."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, repeat
from typing import Any

from sqlalchemy import ColumnElement

from netmuster.extensions.server.collection import Collection, Computed, Resource
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import BadRequest
from netmuster.server.api import positions
from netmuster.server.api.pages import Extent, Page, start_of
from netmuster.server.api.positions import Position, Values
from netmuster.server.api.query import Query
from netmuster.server.api.search import Search
from netmuster.server.metering import limits

_IDS_AT_ONCE = 10_000


@dataclass(frozen=True, slots=True)
class LongPage:
    """One with too many rows to hold. Its members and their order are settled first, and then read part by part."""

    search: Search

    def survey(self, tx: Transaction) -> tuple[list[Any], Extent]:
        search, query = self.search, self.search.query
        wanted = query.limit or limits.PAGE + 1
        ids = list(islice(self._matches(tx), wanted)) if search.computed else search.ids(tx, search.start, wanted)
        if len(ids) > limits.PAGE:
            message = f"This list has over {limits.PAGE} members. Filter it, or page it with limit."
            raise BadRequest("BadRequest", message)
        ends = [search.position_of(tx.get(search.resource.table, id)) for id in ids[:1] + ids[-1:]]
        return ids[::-1] if query.reverse else ids, Extent.of(query, search.start, len(ids), ends)

    def part(self, tx: Transaction, ids: Sequence[Any]) -> list[Row]:
        """Presented, and without those that have gone meanwhile."""
        rows = self.search.rows_of(tx, ids)
        self.search.resource.complete(tx, rows)
        return list(matching(rows, self.search.resource, self.search.computed))

    def _matches(self, tx: Transaction) -> Iterator[Any]:
        after = self.search.start
        while ids := self.search.ids(tx, after, _IDS_AT_ONCE):
            for part in parts(ids):
                yield from (row["id"] for row in self.part(tx, part))
            after = self.search.position_of(tx.get(self.search.resource.table, ids[-1]))


def parts(ids: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (ids[start : start + limits.ROWS_AT_ONCE] for start in range(0, len(ids), limits.ROWS_AT_ONCE))


def from_table(tx: Transaction, resource: Resource, query: Query, *scope: ColumnElement[bool]) -> Page | LongPage:
    search, most = Search(tx, resource, query, scope), limits.ROWS_AT_ONCE
    is_short = query.limit is not None and query.limit <= most
    rows = search.rows(tx, query.limit if query.limit and is_short and not search.computed else most + 1)
    has_more = len(rows) > most
    if has_more and not is_short:
        return LongPage(search)
    places = {row["id"]: search.position_of(row) for row in rows} if query.limit else {}
    resource.complete(tx, rows)
    rows = list(islice(matching(rows, resource, search.computed), query.limit))
    if has_more and len(rows) != query.limit:
        return LongPage(search)
    ends = [places[row["id"]] for row in rows[:1] + rows[-1:] if places]
    return Page(rows[::-1] if query.reverse else rows, Extent.of(query, search.start, len(rows), ends))


def from_rows(rows: list[Row], collection: Collection, query: Query) -> Page:
    """Nulls sort first. The rows must be presented already."""
    assert isinstance(collection, Computed)
    has_start = bool(query.marker or query.position)
    if not (query.order or query.limit or has_start):
        return Page(list(matching(rows, collection, query.equal)), Extent(0, ()))

    def values_of(row: Row) -> Values:
        ties = (row["id"],) if query.order and "id" in row else collection.place(row)
        return (*(row[key] for key, _ in query.order), *ties)

    placed = sorted(
        ((_comparable(values_of(row)), row) for row in matching(rows, collection, query.equal)), key=lambda it: it[0]
    )
    for n, (_, descending) in reversed(list(enumerate(query.order))):
        placed.sort(key=lambda it: it[0][n], reverse=descending)
    walk, start = (row for _, row in (placed[::-1] if query.reverse else placed)), None
    if has_start:
        now = next((values_of(row) for row in rows if query.marker and row.get("id") == query.marker), None)
        is_by_id = all(key == "id" for key, _ in query.order) and all(_is_by_id(values_of(it), it) for it in rows[:1])
        start = start_of(collection, query, now, is_by_id)
        walk = (row for row in walk if _is_beyond(values_of(row), start, query) and row.get("id") not in start.moved)
    page = list(islice(walk, query.limit))
    ends = [Position(row.get("id"), values_of(row)) for row in page[:1] + page[-1:]]
    return Page(page[::-1] if query.reverse else page, Extent.of(query, start, len(page), ends))


def matching(rows: Iterable[Row], collection: Collection, equal: Mapping[str, list[Any]]) -> Iterable[Row]:
    if not equal:
        return rows
    folded = {each.name for each in collection.attributes if each.ignore_case}
    return (
        row
        for row in rows
        if all((row[key] and row[key].lower() if key in folded else row[key]) in it for key, it in equal.items())
    )


def _is_by_id(values: Values, row: Row) -> bool:
    return set(values) == {row.get("id")}


def _comparable(values: Values) -> list[tuple[bool, Any]]:
    return [(value is not None, value) for value in values]


def _is_beyond(values: Values, start: Position, query: Query) -> bool:
    pairs = zip(_comparable(values), _comparable(start.values), strict=False)
    for (own, marked), descending in zip(pairs, chain((it for _, it in query.order), repeat(False)), strict=False):
        try:
            if own != marked:
                return (own > marked) != (descending != query.reverse)
        except TypeError:
            raise positions.foreign() from None
    return False
