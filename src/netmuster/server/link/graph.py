"""Which host needs which item, kept up to date one row at a time.

Links are counted, as are the ways by which a host follows a topic. So a change costs work only for the hosts that
follow the topics it touches, however large the fleet.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from netmuster.extensions.server.publishing import Encoded, Include, Item, root_topic
from netmuster.model.link import Key, encode

# Told a host, a key, and the item's new encoded value, or None when the host is to drop it.
Sink = Callable[[str, Key, bytes | None], None]


Fact = Item | Encoded | Include


@dataclass(slots=True)
class _Topic:
    items: dict[Key, bytes] = field(default_factory=dict)
    includes: Counter[str] = field(default_factory=Counter)
    followers: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True, slots=True)
class _Published:
    items: tuple[tuple[str, Key], ...] = ()
    includes: tuple[Include, ...] = ()


class Graph:
    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._topics: dict[str, _Topic] = {}
        self._rows: dict[Key, _Published] = {}
        self.row_counts: Counter[str] = Counter()  # By type, those that publish anything.

    def attach(self, host_id: str) -> None:
        """Start following for a host. The sink gets all that it needs."""
        self._follow(host_id, root_topic(host_id))

    def detach(self, host_id: str) -> None:
        self._unfollow(host_id, root_topic(host_id))

    def set_row(self, row: Key, facts: Iterable[Fact]) -> None:
        """Replace what a row publishes. A deleted row publishes nothing."""
        facts = list(facts)
        items = {(it.topic, (it.value.kind, it.value.id)): encode(it.value) for it in facts if isinstance(it, Item)}
        items |= {(it.topic, it.key): it.value for it in facts if isinstance(it, Encoded)}
        includes = tuple(each for each in facts if isinstance(each, Include))
        self.row_counts[row[0]] += bool(facts) - (row in self._rows)
        old = self._rows.pop(row, _Published())
        if facts:
            self._rows[row] = _Published(tuple(items), includes)
        # In this order, a host that needs something both before and after is never told to drop it last.
        for topic, key in old.items:
            if (topic, key) not in items:
                self._set_item(topic, key, None)
        for (topic, key), value in items.items():
            self._set_item(topic, key, value)
        for include in includes:
            self._add_include(include)
        for include in old.includes:
            self._remove_include(include)

    def _set_item(self, name: str, key: Key, value: bytes | None) -> None:
        topic = self._topic(name)
        if topic.items.get(key) == value:
            return
        if value is None:
            del topic.items[key]
        else:
            topic.items[key] = value
        for host_id in topic.followers:
            self._sink(host_id, key, value)
        self._tidy(name)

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
        if name not in self._topics:
            self._topics[name] = _Topic()
        return self._topics[name]

    def _tidy(self, name: str) -> None:
        topic = self._topics[name]
        if not (topic.items or topic.includes or topic.followers):
            del self._topics[name]


def _is_first(counts: Counter[str], key: str) -> bool:
    counts[key] += 1
    return counts[key] == 1


def _was_last(counts: Counter[str], key: str) -> bool:
    counts[key] -= 1
    if counts[key] == 0:
        del counts[key]
    return key not in counts
