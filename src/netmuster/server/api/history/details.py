"""The old and new values of one change, within a limit of size."""

import msgspec

from netmuster.extensions.server.transaction import Row
from netmuster.server.api.history.keeping import Keeping

VALUE_BYTES = 2048

_encode = msgspec.json.Encoder().encode
_EMPTY: tuple[object, ...] = (None, "", [], {})


class Details(msgspec.Struct, omit_defaults=True):
    old: Row = {}
    new: Row = {}
    withheld: list[str] = []  # Attributes that changed, and whose values are not kept.
    abridged: list[str] = []  # Long lists, of which `old` has only what was removed, and `new` what was added.
    for_admins: list[str] = []

    @classmethod
    def between(cls, keeping: Keeping, before: Row | None, after: Row | None) -> "Details":
        if before is None or after is None:
            row = before or after or {}
            keys = [key for key in keeping.names if row.get(key) not in _EMPTY]
        else:
            keys = [key for key in keeping.names if key in before and key in after and before[key] != after[key]]
        kept = [key for key in keys if key in keeping.kept]
        return cls(
            {key: before[key] for key in kept} if before else {},
            {key: after[key] for key in kept} if after else {},
            [keeping.names[key] for key in keys if key not in keeping.kept],
            for_admins=[key for key in keys if key in keeping.for_admins],
        )

    @property
    def names(self) -> list[str]:
        return sorted({*self.old, *self.new, *self.withheld})

    def as_members_see_it(self) -> "Details":
        hidden = set(self.for_admins)
        old, new = ({key: it for key, it in side.items() if key not in hidden} for side in (self.old, self.new))
        withheld, abridged = ([key for key in keys if key not in hidden] for keys in (self.withheld, self.abridged))
        return Details(old, new, withheld, abridged)

    def without_values(self) -> "Details":
        return Details(withheld=self.names, for_admins=self.for_admins)

    def encode(self) -> str:
        """Values that are too long are abridged, or failing that withheld."""
        if len(encoded := _encode(self)) > VALUE_BYTES:
            for key in [key for key in self.names if self._is_too_long(key)]:
                self._shorten(key)
            encoded = _encode(self)
        return encoded.decode()

    def _is_too_long(self, key: str) -> bool:
        return max(len(_encode(side.get(key))) for side in (self.old, self.new)) > VALUE_BYTES

    def _shorten(self, key: str) -> None:
        old, new = self.old.get(key), self.new.get(key)
        if isinstance(old, list) and isinstance(new, list):
            in_both = set(map(_encode, old)) & set(map(_encode, new))
            self.old[key], self.new[key] = ([it for it in side if _encode(it) not in in_both] for side in (old, new))
            if not self._is_too_long(key):
                self.abridged.append(key)
                return
        self.old.pop(key, None)
        self.new.pop(key, None)
        self.withheld.append(key)
