"""What the kernel tells of nftables by netlink, which costs no process. A table is "FAMILY NAME"."""

import errno
import socket
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from netmuster.agent.linux import netfilter
from netmuster.agent.linux.netfilter import ACKNOWLEDGED, DUMP, attribute, attributes

_GET_TABLE, _GET_CHAINS, _GET_RULES, _GET_ELEMENTS = (10 << 8 | verb for verb in (1, 4, 7, 13))
_NEW_GENERATION, _GET_GENERATION = (10 << 8 | verb for verb in (15, 16))
_FAMILIES = {"inet": 1, "ip": 2, "arp": 3, "netdev": 5, "bridge": 7, "ip6": 10}
_TABLE, _SET, _ELEMENTS = 1, 2, 3  # In every message but a generation's, the table is the first attribute.
_KEY = _VALUE = 1
_CHAIN_NAME, _CHAIN_POLICY, _CHAIN_TYPE, _RULE_HANDLE = 3, 5, 7, 3
_EVENTS = 1 << 6
_SO_RCVBUFFORCE = 33
_MOST_QUEUED_BYTES = 32 * 2**20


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
    family, name = _address(table)
    question = attribute(_TABLE, name) + attribute(_SET, f"{set_name}\0".encode())
    with netfilter.connect() as kernel:
        for answer in netfilter.ask(kernel, _GET_ELEMENTS, DUMP, family, question):
            for _, element in attributes(dict(attributes(answer[4:]))[_ELEMENTS]):
                yield dict(attributes(dict(attributes(element))[_KEY]))[_VALUE]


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
