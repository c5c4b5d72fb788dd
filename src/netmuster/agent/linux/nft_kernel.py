"""What the kernel tells of nftables by netlink, which costs no process. A table is "FAMILY NAME"."""

import errno
import socket
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from netmuster.agent.linux import netfilter
from netmuster.agent.linux.netfilter import ACKNOWLEDGED, DUMP, attribute, attributes

_GET_TABLE, _GET_CHAINS, _GET_RULES, _GET_ELEMENTS = (10 << 8 | verb for verb in (1, 4, 7, 13))
_NEW_GENERATION, _GET_GENERATION = (10 << 8 | verb for verb in (15, 16))
_FAMILIES = {"inet": 1, "ip": 2, "arp": 3, "netdev": 5, "bridge": 7, "ip6": 10}
_TABLE, _SET, _ELEMENTS = 1, 2, 3  # In every message but a generation's, the table is the first attribute.
_KEY = _VALUE = 1
_CHAIN_NAME, _CHAIN_POLICY, _CHAIN_TYPE, _RULE_HANDLE = 3, 5, 7, 3
_GET_OBJECTS, _COUNTER, _TABLE_HANDLE = 10 << 8 | 19, 1, 4
_OBJECT_NAME, _OBJECT_TYPE, _OBJECT_DATA, _OBJECT_HANDLE = 2, 3, 4, 6
_EXPRESSION, _EXPRESSION_DATA, _BYTES, _PACKETS = 7, 2, 1, 2
_EVENTS = 1 << 6
_SO_RCVBUFFORCE = 33
_MOST_QUEUED_BYTES = 32 * 2**20

Count = tuple[int, int]  # Packets and bytes.


def generation() -> int:
    """The count of transactions that have changed the ruleset."""
    with netfilter.connect() as kernel:
        (answer,) = netfilter.ask(kernel, _GET_GENERATION, ACKNOWLEDGED, 0)
    return int.from_bytes(answer[8:12])


def exists(table: str) -> bool:
    family, name = _address(table)
    with netfilter.connect() as kernel:
        return bool(list(netfilter.ask(kernel, _GET_TABLE, ACKNOWLEDGED, family, attribute(_TABLE, name))))


class Chain(NamedTuple):
    table: str
    name: str
    type: str  # Empty unless it is on a hook.
    policy: bytes


def tables() -> list[str]:
    families = {number: name for name, number in _FAMILIES.items()}
    with netfilter.connect() as kernel:
        found = netfilter.ask(kernel, _GET_TABLE, DUMP, 0)
        return [f"{families[it[0]]} {_text(dict(attributes(it[4:]))[_TABLE])}" for it in found]


def has_chain(table: str, chain: str) -> bool:
    family, name = _address(table)
    question = attribute(_TABLE, name) + attribute(_CHAIN_NAME, f"{chain}\0".encode())
    with netfilter.connect() as kernel:
        return bool(list(netfilter.ask(kernel, _GET_CHAINS, ACKNOWLEDGED, family, question)))


def chains(family: str) -> list[Chain]:
    with netfilter.connect() as kernel:
        found = [dict(attributes(it[4:])) for it in netfilter.ask(kernel, _GET_CHAINS, DUMP, _FAMILIES[family])]
    return [
        Chain(
            f"{family} {_text(it[_TABLE])}",
            _text(it[_CHAIN_NAME]),
            _text(it.get(_CHAIN_TYPE, b"")),
            it.get(_CHAIN_POLICY, b""),
        )
        for it in found
    ]


def rule_handles(table: str) -> list[bytes]:
    family, name = _address(table)
    with netfilter.connect() as kernel:
        rules = netfilter.ask(kernel, _GET_RULES, DUMP, family, attribute(_TABLE, name))
        return [next(value for type, value in attributes(it[4:]) if type == _RULE_HANDLE) for it in rules]


def keys(table: str, set_name: str) -> Iterator[bytes]:
    """Those of a set, as the kernel holds them."""
    return map(_key, _elements(table, set_name))


def _key(element: Mapping[int, bytes]) -> bytes:
    return dict(attributes(element[_KEY]))[_VALUE]


def _elements(table: str, set_name: str) -> Iterator[dict[int, bytes]]:
    family, name = _address(table)
    question = attribute(_TABLE, name) + attribute(_SET, f"{set_name}\0".encode())
    with netfilter.connect() as kernel:
        for answer in netfilter.ask(kernel, _GET_ELEMENTS, DUMP, family, question):
            for _, element in attributes(dict(attributes(answer[4:]))[_ELEMENTS]):
                yield dict(attributes(element))


def table_handle(table: str) -> int | None:
    """A table that is made anew gets another. None if there is no such table."""
    family, name = _address(table)
    with netfilter.connect() as kernel:
        answers = list(netfilter.ask(kernel, _GET_TABLE, ACKNOWLEDGED, family, attribute(_TABLE, name)))
    return int.from_bytes(dict(attributes(answers[0][4:]))[_TABLE_HANDLE]) if answers else None


def counters(table: str) -> Iterator[tuple[str, int, Count]]:
    """The named ones, each after its name and its handle."""
    family, name = _address(table)
    question = attribute(_TABLE, name) + attribute(_OBJECT_TYPE, _COUNTER.to_bytes(4))
    with netfilter.connect() as kernel:
        for answer in netfilter.ask(kernel, _GET_OBJECTS, DUMP, family, question):
            it = dict(attributes(answer[4:]))
            yield _text(it[_OBJECT_NAME]), int.from_bytes(it[_OBJECT_HANDLE]), _count(it[_OBJECT_DATA])


def counts_by_name(table: str, set_name: str) -> Iterator[tuple[str, Count]]:
    """Of a set of devices' names, in which rules keep a counter for each."""
    for element in _elements(table, set_name):
        if _EXPRESSION in element:  # One that somebody has added by hand has none.
            yield _text(_key(element)), _count(dict(attributes(element[_EXPRESSION]))[_EXPRESSION_DATA])


def _count(counter: bytes) -> Count:
    values = dict(attributes(counter))
    return int.from_bytes(values[_PACKETS]), int.from_bytes(values[_BYTES])


class Events:
    """The kernel's account of each change to the ruleset. It keeps its network namespace alive until it is closed."""

    def __init__(self) -> None:
        self._socket = netfilter.connect()
        self._socket.setblocking(False)
        try:
            self._socket.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _MOST_QUEUED_BYTES)
        except PermissionError:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _MOST_QUEUED_BYTES)
        self._socket.bind((0, _EVENTS))

    def take(self) -> list[bytes] | None:
        """All since the last call, or None if the kernel had no room for some."""
        datagrams, is_whole = [], True
        while True:
            try:
                datagrams.append(self._socket.recv(16384))
            except BlockingIOError:
                return datagrams if is_whole else None
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
                is_whole = False

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()


def writers(events: Sequence[bytes], tables: Collection[str]) -> Counter[str]:
    """How many programs changed each of these tables."""
    by_address = {_address(table): table for table in tables}
    names = {name for _, name in by_address}
    found = {
        (by_address.get((message[0], next(attributes(message[4:]))[1])), writer)
        for datagram in events
        if any(name in datagram for name in names)  # So another program's thousands of rules are not even parsed.
        for type, writer, message in netfilter.messages(datagram)
        if type != _NEW_GENERATION
    }
    return Counter(table for table, _ in found if table)


def _text(value: bytes) -> str:
    return value.rstrip(b"\0").decode(errors="replace")


def _address(table: str) -> tuple[int, bytes]:
    family, _, name = table.rpartition(" ")
    if (family := family.strip() or "ip") not in _FAMILIES:
        raise ValueError(f"{table!r} is no table: give one of {', '.join(_FAMILIES)}, and a name.")
    return _FAMILIES[family], f"{name}\0".encode()
