"""Where a page ended. The next starts from there, whatever has since become of the row that marked the place.

A link carries the position. For a client that sends only an id, the server remembers the ends of the pages it served.
"""

import base64
import threading
import time
from collections.abc import Hashable
from typing import Annotated
from weakref import WeakKeyDictionary

import msgspec

from netmuster.extensions.server.collection import Collection
from netmuster.model.errors import BadRequest

_MOST_MOVED = 16
_MOST_REMEMBERED, _REMEMBERED_SECONDS = 10_000, 3600

_Text = Annotated[str, msgspec.Meta(pattern=r"\A[^\0]*\Z")]
Values = tuple[_Text | Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | float | bool | None, ...]


class Position(msgspec.Struct, frozen=True, array_like=True):
    id: _Text | None
    values: Values  # What the row sorted by, when it was served.
    # Rows that marked earlier pages and then changed their place, so that the walk could meet them again.
    moved: Annotated[tuple[_Text, ...], msgspec.Meta(max_length=_MOST_MOVED)] = ()

    @classmethod
    def parse(cls, text: str) -> "Position":
        try:
            return msgspec.json.decode(base64.urlsafe_b64decode(f"{text}=="), type=cls)
        except ValueError:
            raise foreign() from None

    def spell(self) -> str:
        return base64.urlsafe_b64encode(msgspec.json.encode(self)).decode().rstrip("=")

    def given(self, values_now: Values | None) -> "Position":
        if self.id is None or values_now in (None, self.values):
            return self
        return Position(self.id, self.values, (*self.moved, self.id)[-_MOST_MOVED:])


def foreign() -> BadRequest:
    return BadRequest("HTTPBadRequest", "That position is not from a link of this list, with these sort keys.")


_lock = threading.Lock()
_served = WeakKeyDictionary[Collection, dict[Hashable, tuple[Position, float]]]()


def remember(collection: Collection, key: Hashable, position: Position) -> None:
    with _lock:
        served = _served.setdefault(collection, {})
        served.pop(key, None)
        served[key] = position, time.monotonic() + _REMEMBERED_SECONDS
        if len(served) > _MOST_REMEMBERED:
            del served[next(iter(served))]


def recall(collection: Collection, key: Hashable) -> Position | None:
    with _lock:
        position, until = _served.get(collection, {}).get(key, (None, 0))
    return position if time.monotonic() < until else None
