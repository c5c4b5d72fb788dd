"""Carries messages between this host and others, as signed datagrams."""

import math
import socket
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from netmuster.agent.takeover import messages
from netmuster.agent.takeover.messages import MARKS_PER_NOTICE, Message, Notice
from netmuster.model.errors import NetmusterError
from netmuster.model.grants import MemberKey
from netmuster.model.names import PEER_PORT
from netmuster.model.state import WantedState
from netmuster.model.wanted import Member

_LONGEST = 1500
_LAST_REPEATS = 20  # Once the server knows, only peers that it cannot tell still need them.
_AT_ONCE = 100  # So that a flood cannot make a round of probes late.


class Courier:
    def __init__(self, host_id: str, sign: Callable[[bytes], bytes]) -> None:
        self._id, self._seal = host_id, partial(messages.seal, sign=sign)
        self._members: Mapping[str, Member] = {}
        self._keys: Mapping[str, bytes] = {}
        self._notices: Mapping[tuple[str, ...], Collection[str]] = {}
        self._repeats_left = 0.0
        self._wire = socket.socket(socket.AF_INET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        try:
            self._wire.bind(("", PEER_PORT))
        except OSError as error:
            raise NetmusterError(f"Cannot listen for other hosts on UDP port {PEER_PORT}: {error.strerror}.") from None

    def fileno(self) -> int:
        return self._wire.fileno()

    def aim(self, wanted: WantedState) -> None:
        self._members, self._keys = wanted.all(Member), wanted.each(MemberKey, _public_key)

    def send(self, host_id: str, message: Message) -> None:
        if member := self._members.get(host_id):
            self._post(self._seal(message), [member.address])

    def announce(self, marks: Mapping[str, Sequence[str]], is_settled: bool) -> None:
        """From any thread. By address, the stays to tell each host of: now if that is news, and at each `repeat`."""
        notices: dict[tuple[str, ...], list[str]] = {}
        for address, own in marks.items():
            for start in range(0, len(own), MARKS_PER_NOTICE):
                notices.setdefault(tuple(own[start : start + MARKS_PER_NOTICE]), []).append(address)
        is_news, self._notices = not notices.keys() <= self._notices.keys(), notices
        most = _LAST_REPEATS if is_settled else math.inf
        self._repeats_left = most if is_news else min(self._repeats_left, most)
        if is_news:
            self.repeat()

    def repeat(self) -> None:
        self._repeats_left -= 1
        for marks, addresses in self._notices.items() if self._repeats_left >= 0 else ():
            self._post(self._seal(Notice(self._id, marks)), addresses)

    def receive(self, matters: Callable[[Message], bool]) -> Iterator[Message]:
        with suppress(OSError):
            for _ in range(_AT_ONCE):
                if message := messages.unseal(self._wire.recv(_LONGEST), self._keys, matters):
                    yield message

    def _post(self, datagram: bytes, addresses: Collection[str]) -> None:
        for address in addresses:
            with suppress(OSError):  # No route. It is sent again soon.
                self._wire.sendto(datagram, (address, PEER_PORT))


def _public_key(key: MemberKey, wanted: WantedState) -> bytes:
    return key.public_key
