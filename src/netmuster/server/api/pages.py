"""A page of a list: where it starts, and the links to its neighbours."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

from netmuster.extensions.server.collection import Collection
from netmuster.extensions.server.routes import Call
from netmuster.extensions.server.transaction import Row
from netmuster.server.api import positions
from netmuster.server.api.positions import Position, Values
from netmuster.server.api.query import PLACE_KEYS, Query

_AN_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9]{1,18}")


@dataclass(frozen=True, slots=True)
class Extent:
    count: int
    ends: Sequence[Position]  # Of the first member and the last, if there are any.

    @classmethod
    def of(cls, query: Query, start: Position | None, count: int, walked: Sequence[Position]) -> "Extent":
        """`walked` has the two ends in the order of the walk, which goes backwards with page_reverse."""
        if not walked:
            return cls(0, ())
        ends = walked[0], Position(walked[-1].id, walked[-1].values, start.moved if start else ())
        return cls(count, ends[::-1] if query.reverse else ends)


@dataclass(frozen=True, slots=True)
class Page:
    rows: list[Row]  # Presented.
    extent: Extent


def start_of(collection: Collection, query: Query, values_now: Values | None, is_by_id: bool) -> Position:
    """`values_now` are those of the marker's row, if it is still there and the caller may see it."""
    if served := query.position or positions.recall(collection, (query.walk, query.reverse, query.marker)):
        return served.given(values_now)
    assert query.marker
    if values_now:
        return Position(query.marker, values_now)
    if is_by_id and _AN_ID.fullmatch(query.marker):
        return Position(query.marker, (query.marker,))
    raise collection.not_found(query.marker)


def links(call: Call, collection: Collection, query: Query, extent: Extent) -> Row:
    if query.limit is None:
        return {}
    for reverse, end in zip((True, False), extent.ends, strict=False):
        if end.id and not _is_only_an_id(end):
            positions.remember(collection, (query.walk, reverse, end.id), end)
    kept: Row = {key: values for key, values in call.query.items() if key not in PLACE_KEYS}

    def link(rel: str, reverse: bool) -> Row:
        place = _place(extent.ends[0 if reverse else -1]) if extent.ends else {}
        keys = kept | place | ({"page_reverse": "True"} if reverse else {})
        return {"rel": rel, "href": f"{call.url}?{urlencode(keys, doseq=True)}"}

    full = extent.count == query.limit
    # A client that finds no link makes one from the last id. Where there are no ids, it would start all over.
    lacks_ids = bool(extent.ends) and extent.ends[0].id is None
    found = [link("next", False)] if full or query.reverse or lacks_ids else []
    if full or not query.reverse:
        found.append(link("previous", True))
    return {f"{collection.plural}_links": found}


def _is_only_an_id(end: Position) -> bool:
    return tuple(map(str, end.values)) == (end.id,)


def _place(end: Position) -> Row:
    return ({"marker": end.id} if end.id else {}) | ({} if _is_only_an_id(end) else {"position": end.spell()})
