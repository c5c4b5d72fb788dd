"""A host's copy of its wanted state."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar, cast

from msgspec import to_builtins

from netmuster.model.link import Delta, Key, Revision, Snapshot
from netmuster.model.reading import Unusable, names_in, read
from netmuster.model.wanted import Port, Value

T = TypeVar("T")
V = TypeVar("V", bound=Value)


@dataclass(frozen=True, slots=True)
class Hold:
    """Why the host keeps a port shut."""

    reason: str
    is_failure: bool


class WantedState:
    """A value that is not understood is left out, with all that refers to it, so that none of it is built.

    One of the `lasting` types keeps its last good value instead, since to withdraw that could lift a restriction.
    """

    def __init__(self, host_id: str, types: Sequence[type[Value]], lasting: Iterable[type[Value]] = ()) -> None:
        self.host_id = host_id
        self.revision: Revision | None = None  # None means "not known yet", which is not the same as "nothing".
        self.holds: Mapping[str, Hold] = {}  # By port. The one part that the host itself decides.
        self.unread: dict[Key, Unusable] = {}
        self.unusable: Mapping[Key, Unusable] = {}  # Those, and what is left out with them.
        self._types = {each.kind: each for each in (*lasting, *types)}
        self._lasting = self._types.keys() - {each.kind for each in types}
        self._received: dict[str, dict[str, Any]] = {kind: {} for kind in self._types}
        self._values = self._received
        self._derived: dict[object, Any] = {}

    @property
    def kinds(self) -> frozenset[str]:
        return frozenset(self._types)

    def reported_as(self, kind: str) -> str:
        """The kind of a value's status: its own, unless its type names another."""
        return getattr(self._types[kind], "reported_as", kind)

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
        self._derived, earlier = {}, self._received
        if isinstance(update, Snapshot):
            self._received, self.unread = {kind: {} for kind in self._types}, {}
        else:
            for kind, id in update.drop:
                self._received[kind].pop(id, None)
                self.unread.pop((kind, id), None)
        for entry in update.put:
            kind, id, value = entry.kind, entry.id, read(entry, self._types[entry.kind])
            if not isinstance(value, Unusable):
                self._received[kind][id] = value
                self.unread.pop((kind, id), None)
                continue
            self.unread[kind, id], last_good = value, earlier[kind].pop(id, None)
            if last_good and kind in self._lasting:
                self._received[kind][id] = last_good
        dependants = self._dependants()
        self.unusable, self._values = self.unread | dependants, self._received
        if dependants:
            self._values = {
                kind: {id: value for id, value in values.items() if (kind, id) not in dependants}
                for kind, values in self._received.items()
            }
        self.revision = update.revision

    def _dependants(self) -> dict[Key, Unusable]:
        missing = [each for each in self.unread.values() if each.kind not in self._lasting]
        if not missing:
            return {}
        users = defaultdict[str, list[Value]](list)
        for kind in self._types.keys() - self._lasting:
            for value in self._received[kind].values():
                for name in names_in(value):
                    users[name].append(value)
        ports, found = self._received.get(Port.kind, {}), dict[Key, Unusable]()
        while missing:
            cause = missing.pop()
            # What ties a port to its work, as a VIP does, is needed for each port of that work.
            names = names_in(cause)
            tied = {ports[name].work_id for name in names if name in ports} & names
            for value in (*users[cause.id], *(it for id in tied for it in users[id] if isinstance(it, Port))):
                if (key := (value.kind, value.id)) not in found:
                    found[key] = Unusable(*key, cause.reason, to_builtins(value))
                    missing.append(found[key])
        return found
