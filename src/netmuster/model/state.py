"""A host's copy of its wanted state."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self, TypeVar, cast

from msgspec import to_builtins

from netmuster.model.changes import changed_keys
from netmuster.model.link import Delta, Key, Revision, Snapshot
from netmuster.model.reading import Unusable, names_in, read
from netmuster.model.wanted import Port, Value
from netmuster.model.withheld import Keeper, Withheld

T = TypeVar("T")
V = TypeVar("V", bound=Value)
_HOLDS, _CONTRIBUTIONS, _SERVICE_PORTS = object(), object(), object()  # Beside the kinds, what else a plan may read.


@dataclass(frozen=True, slots=True)
class Hold:
    """Why the host keeps a port shut."""

    reason: str
    is_failure: bool


@dataclass(frozen=True, slots=True)
class _Derived:
    """It is kept until one of its inputs changes."""

    result: Any
    inputs: set[object]


class WantedState:
    """The values that the server wants this host to have, for builders to plan from.

    A value that is not understood is left out, with all that refers to it, so that none of it is built. One of the
    `lasting` types keeps its last good value instead, since to withdraw that could lift a restriction.
    """

    def __init__(self, host_id: str, types: Sequence[type[Value]], lasting: Iterable[type[Value]] = ()) -> None:
        self.host_id = host_id
        self.revision: Revision | None = None  # None means "not known yet", which is not the same as "nothing".
        self.unread: dict[Key, Unusable] = {}
        self.unusable: Mapping[Key, Unusable] = {}  # Those, and what is left out with them.
        self._types = {each.kind: each for each in (*lasting, *types)} | {Withheld.kind: Withheld}
        self._lasting = self._types.keys() - {each.kind for each in types}
        self._received: dict[str, dict[str, Any]] = {kind: {} for kind in self._types}
        self._told = self._values = self._received
        self._keeper = Keeper()
        self._holds: Mapping[str, Hold] = {}
        self._service_ports: Sequence[Port] = ()
        self._contributions: Sequence[object] = ()
        self._derived: dict[object, _Derived] = {}
        self._groups: dict[object, tuple[Mapping[str, Any], dict[str, dict[str, Any]]]] = {}
        self._inputs: set[object] = set()  # Of what is being derived.

    @property
    def kinds(self) -> frozenset[str]:
        return frozenset(self._types)

    def reported_as(self, kind: str) -> str:
        """The kind of a value's status: its own, unless its type names another."""
        return getattr(self._types[kind], "reported_as", kind)

    @property
    def holds(self) -> Mapping[str, Hold]:
        """By port, why this host keeps it shut."""
        self._inputs.add(_HOLDS)
        return self._holds

    @holds.setter
    def holds(self, holds: Mapping[str, Hold]) -> None:
        if holds != self._holds:
            self._holds = holds
            self._outdate({_HOLDS})

    def contributions(self, type: type[T]) -> list[T]:
        """The objects of a type that this host's builders contribute."""
        self._inputs.add(_CONTRIBUTIONS)
        return [each for each in self._contributions if isinstance(each, type)]

    def take_contributions(self, contributions: Sequence[object]) -> None:
        if contributions != self._contributions:
            self._contributions = contributions
            self._outdate({_CONTRIBUTIONS})

    def all(self, type: type[V]) -> Mapping[str, V]:
        """By id, the values of a type that some builder of this host consumes. The mapping never changes."""
        self._inputs.add(type.kind)
        return self._values[type.kind]

    def told(self, type: type[V]) -> Mapping[str, V]:
        """The same as the server last gave them, without the takeovers that it has yet to hear of."""
        self._inputs.add(type.kind)
        return self._told[type.kind]

    def amend(self, values: Iterable[Value]) -> None:
        """Lays these over what the server gave, until the next call or update."""
        by_kind = defaultdict[str, dict[str, Value]](dict)
        for value in values:
            by_kind[value.kind][value.id] = value
        earlier = self._values
        self._values = self._told | {kind: self._told[kind] | own for kind, own in by_kind.items()}
        self._outdate(changed := {kind for kind, own in self._values.items() if own is not earlier[kind]})
        if Port.kind in changed:
            self._pick_service_ports()

    def ordered(self, type: type[V]) -> list[V]:
        """The same, sorted by id, so that a plan does not depend on the order in which its parts came."""
        values = self.all(type)
        return [values[id] for id in sorted(values)]

    def service_ports(self) -> Sequence[Port]:
        """The ports that are not guests', sorted by id. A change to a guest's port is no change to these."""
        self._inputs.add(_SERVICE_PORTS)
        return self._service_ports

    def derived(self, plan: Callable[[Self], T]) -> T:
        """`plan(self)`, which is called again only when something that it read here has changed."""
        if plan not in self._derived:
            with self._recording_reads(inputs := set[object]()):
                self._derived[plan] = _Derived(plan(self), inputs)
        self._inputs |= self._derived[plan].inputs
        return cast(T, self._derived[plan].result)

    def each(self, type: type[V], plan: Callable[[V, Self], T]) -> Mapping[str, T]:
        """By id, `plan(value, self)` for the values of a type. One value's change calls it for that value alone."""
        values, last = self.all(type), self._derived.get((type, plan)) or _Derived(({}, {}), set())
        earlier, results = last.result
        if changed := changed_keys(earlier, values):
            results = results.copy()
            with self._recording_reads(last.inputs):
                for id in changed:
                    if id in values:
                        results[id] = plan(values[id], self)
                    else:
                        del results[id]
        self._derived[type, plan] = _Derived((values, results), last.inputs)
        self._inputs |= last.inputs
        return cast(dict[str, T], results)

    def grouped(
        self, type: type[V], entries: Callable[[V], Iterable[tuple[str, str, T]]]
    ) -> Mapping[str, Mapping[str, T]]:
        """By group and key, the items that `entries(value)` gives as (group, key, item), for the values of a type.

        One value's change costs only its own entries, and the groups that it leaves alone stay the same objects.
        """
        values, (earlier, groups) = self.all(type), self._groups.get((type, entries), ({}, {}))
        changed = changed_keys(earlier, values)
        old, new = ([it for id in changed if id in each for it in entries(each[id])] for each in (earlier, values))
        touched = {group: dict(groups.get(group, {})) for group in {group for group, _, _ in (*old, *new)}}
        for group, key, item in old:
            if touched[group].get(key) == item:
                del touched[group][key]
        for group, key, item in new:
            touched[group][key] = item
        groups = {group: items for group, items in (groups | touched).items() if items}
        self._groups[type, entries] = values, groups
        return groups

    def apply(self, update: Snapshot | Delta) -> None:
        if self._values is not self._told:
            self.amend(())
        update = self._keeper.amend(update, (it for values in self._received.values() for it in values.values()))
        earlier, had_unread, ports = self._received, bool(self.unread), self._values.get(Port.kind)
        if isinstance(update, Snapshot):
            self._received, self.unread, self._derived = {kind: {} for kind in self._types}, {}, {}
        else:
            touched = {kind for kind, _ in update.drop} | {entry.kind for entry in update.put}
            self._received = earlier = earlier | {kind: earlier[kind].copy() for kind in touched}
            self._outdate(touched)
            for kind, id in update.drop:
                self._received[kind].pop(id, None)
                self.unread.pop((kind, id), None)
        for entry in update.put:
            kind, id, value = entry.kind, entry.id, read(entry, self._types[entry.kind])
            if not isinstance(value, Unusable):
                self._received[kind][id] = value
                self.unread.pop((kind, id), None)
                continue
            self.unread[kind, id], last_good = value, earlier[kind].get(id)
            self._received[kind].pop(id, None)
            if last_good and kind in self._lasting:
                self._received[kind][id] = last_good
        dependants = self._dependants()
        self.unusable, self._values = self.unread | dependants, self._received
        if dependants:
            self._values = {
                kind: {id: value for id, value in values.items() if (kind, id) not in dependants}
                for kind, values in self._received.items()
            }
        self._told = self._values
        # What is left out with a value that is not understood may be of any kind.
        if had_unread or self.unread or (self.revision and self.revision.generation != update.revision.generation):
            self._derived = {}
        if self._values.get(Port.kind) is not ports:
            self._pick_service_ports()
        self.revision = update.revision

    def _pick_service_ports(self) -> None:
        ports = sorted((port for port in self._values[Port.kind].values() if port.is_service), key=lambda port: port.id)
        if ports != self._service_ports:
            self._service_ports = ports
            self._outdate({_SERVICE_PORTS})

    @contextmanager
    def _recording_reads(self, inputs: set[object]) -> Iterator[None]:
        outer, self._inputs = self._inputs, inputs
        try:
            yield
        finally:
            self._inputs = outer
            outer |= inputs

    def _outdate(self, inputs: Collection[object]) -> None:
        self._derived = {key: each for key, each in self._derived.items() if each.inputs.isdisjoint(inputs)}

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
