"""A long list, a page at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from netmuster.console.visit import Visit

T = TypeVar("T")

ROWS = 50


@dataclass(frozen=True, slots=True)
class Page(Generic[T]):
    rows: Sequence[T]
    key: str  # In the query. Each list on a page has its own.
    number: int
    last: int
    skipped: int
    total: int


def page_of(visit: Visit, rows: Sequence[T], key: str = "page", size: int = ROWS) -> Page[T]:
    """A list may shrink under an open page, so a number past its end gives the last page."""
    last = max(-(-len(rows) // size), 1)
    number = min(max(int(visit[key][:9]), 1), last) if visit[key].isdecimal() else 1
    skipped = (number - 1) * size
    return Page(rows[skipped : skipped + size], key, number, last, skipped, len(rows))
