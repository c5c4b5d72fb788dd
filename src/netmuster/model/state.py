"""A host's copy of its wanted state."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeVar, cast

from msgspec import json

from netmuster.model.link import Delta, Revision, Snapshot
from netmuster.model.wanted import Value

T = TypeVar("T")
V = TypeVar("V", bound=Value)


@dataclass(frozen=True, slots=True)
class Hold:
    """Why the host keeps a port shut."""

    reason: str
    is_failure: bool


class WantedState:
    def __init__(self, host_id: str, types: Iterable[type[Value]]) -> None:
        self.host_id = host_id
        self.revision: Revision | None = None  # None means "not known yet", which is not the same as "nothing".
        self.holds: Mapping[str, Hold] = {}  # By port. The one part that the host itself decides.
        self._types = {each.kind: each for each in types}
        self._values: dict[str, dict[str, Any]] = {kind: {} for kind in self._types}
        self._derived: dict[object, Any] = {}

    @property
    def kinds(self) -> frozenset[str]:
        return frozenset(self._types)

    def all(self, type: type[V]) -> Mapping[str, V]:
        return self._values[type.kind]

    def ordered(self, type: type[V]) -> list[V]:
        """By id, so that a plan does not depend on the order in which its parts came."""
        values = self.all(type)
        return [values[id] for id in sorted(values)]

    def derived(self, plan: Callable[[Self], T]) -> T:
        """For a plan that several builders need. It is made once for each update, so it must not read `holds`."""
        if plan not in self._derived:
            self._derived[plan] = plan(self)
        return cast(T, self._derived[plan])

    def apply(self, update: Snapshot | Delta) -> None:
        self._derived = {}
        if isinstance(update, Snapshot):
            self._values = {kind: {} for kind in self._types}
        else:
            for kind, id in update.drop:
                self._values[kind].pop(id, None)
        for entry in update.put:
            self._values[entry.kind][entry.id] = json.decode(entry.value, type=self._types[entry.kind])
        self.revision = update.revision
