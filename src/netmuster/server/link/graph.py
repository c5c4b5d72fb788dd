"""Which host needs which item, kept up to date one row at a time.

Includes are counted, as are the ways by which a host follows a topic. So a change costs work only for the hosts that
follow the topics it touches, however large the fleet.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from netmuster.extensions.server.publishing import Encoded, Fact, Include, Item, root_topic
from netmuster.model.link import Key, encode

# Told a host, a key, and the item's new encoded value, or None when the host is to drop it.
Sink = Callable[[str, Key, bytes | None], None]


@dataclass(slots=True)
class _Topic:
    items: dict[Key, bytes] = field(default_factory=dict)
    includes: dict[str, int] = field(default_factory=dict)
    followers: dict[str, int] = field(default_factory=dict)


class Publication(NamedTuple):
    """All that one publisher derives from one row."""

    items: tuple[tuple[str, Key, bytes], ...] = ()  # Each with its topic.
    includes: tuple[Include, ...] = ()

    @classmethod
    def of(cls, facts: Iterable[Fact]) -> "Publication":
        """Raises for whatever would spoil a host's whole update."""
        items, includes = [], []
        for fact in facts:
            if isinstance(fact, Include):
                names = fact.source, fact.target
                includes.append(fact)
            elif isinstance(fact, Item):
                names = fact.topic, fact.value.id
                items.append((fact.topic, (fact.value.kind, fact.value.id), encode(fact.value)))
            elif isinstance(fact, Encoded):
                names = fact.topic, fact.key[1]
                items.append((fact.topic, fact.key, fact.value))
            else:
                raise TypeError(f"{fact!r} is neither an Item nor an Include.")
            if not (isinstance(names[0], str) and isinstance(names[1], str)):
                raise TypeError(f"Topics and ids must be strings, unlike those of {fact!r}.")
        return cls(tuple(items), tuple(includes)) if items or includes else NOTHING


NOTHING = Publication()


class Graph:
    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._topics: dict[str, _Topic] = {}
        self._rows: dict[Key, Publication] = {}  # By publisher and id.
        self.row_counts = defaultdict[str, int](int)  # By publisher, those that publish anything.

    def attach(self, host_id: str) -> None:
        """Start following for a host. The sink gets all that it needs."""
        self._follow(host_id, root_topic(host_id))

    def detach(self, host_id: str) -> None:
        self._unfollow(host_id, root_topic(host_id))

    def publication(self, row: Key) -> Publication:
        return self._rows.get(row, NOTHING)

    def set_rows(self, rows: Mapping[Key, Publication]) -> None:
        """Replace what these rows publish. A deleted row publishes nothing."""
        changes = [(self._replace(row, new), new) for row, new in rows.items()]
        # In this order, a host that needs something both before and after is never told to drop it last.
        for old, new in changes:
            if old.items:
                kept = {(topic, key) for topic, key, _ in new.items}
                for topic, key in ((topic, key) for topic, key, _ in old.items if (topic, key) not in kept):
                    self._set_item(topic, key, None)
        for _, new in changes:
            for topic, key, value in new.items:
                self._set_item(topic, key, value)
            for include in new.includes:
                self._add_include(include)
        for old, _ in changes:
            for include in old.includes:
                self._remove_include(include)

    def _replace(self, row: Key, new: Publication) -> Publication:
        old = self._rows.pop(row, NOTHING)
        self.row_counts[row[0]] += (new is not NOTHING) - (old is not NOTHING)
        if new is not NOTHING:
            self._rows[row] = new
        return old

    def _set_item(self, name: str, key: Key, value: bytes | None) -> None:
        topic = self._topic(name)
        earlier = topic.items.get(key)
        if value is None:
            topic.items.pop(key, None)
            self._tidy(name)
        else:
            topic.items[key] = value  # Even if it is equal, so that the row and the topic share one copy.
        if value != earlier:
            for host_id in topic.followers:
                self._sink(host_id, key, value)

    def _add_include(self, include: Include) -> None:
        source = self._topic(include.source)
        if _is_first(source.includes, include.target):
            for host_id in source.followers:
                self._follow(host_id, include.target)

    def _remove_include(self, include: Include) -> None:
        source = self._topics[include.source]
        if _was_last(source.includes, include.target):
            for host_id in source.followers:
                self._unfollow(host_id, include.target)
            self._tidy(include.source)

    def _follow(self, host_id: str, name: str) -> None:
        topic = self._topic(name)
        if _is_first(topic.followers, host_id):
            for key, value in topic.items.items():
                self._sink(host_id, key, value)
            for target in topic.includes:
                self._follow(host_id, target)

    def _unfollow(self, host_id: str, name: str) -> None:
        topic = self._topics[name]
        if _was_last(topic.followers, host_id):
            for key in topic.items:
                self._sink(host_id, key, None)
            for target in topic.includes:
                self._unfollow(host_id, target)
            self._tidy(name)

    def _topic(self, name: str) -> _Topic:
        return self._topics.get(name) or self._topics.setdefault(name, _Topic())

    def _tidy(self, name: str) -> None:
        topic = self._topics[name]
        if not (topic.items or topic.includes or topic.followers):
            del self._topics[name]


def _is_first(counts: dict[str, int], key: str) -> bool:
    counts[key] = count = counts.get(key, 0) + 1
    return count == 1


def _was_last(counts: dict[str, int], key: str) -> bool:
    counts[key] -= 1
    if counts[key] == 0:
        del counts[key]
    return key not in counts
