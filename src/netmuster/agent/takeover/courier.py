"""Carries messages between this host and others, as signed datagrams."""

import socket
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial

from netmuster.agent.takeover import messages
from netmuster.agent.takeover.datagrams import scatter
from netmuster.agent.takeover.messages import Message, Notice
from netmuster.model.errors import NetmusterError
from netmuster.model.grants import MemberKey
from netmuster.model.names import PEER_PORT
from netmuster.model.state import WantedState
from netmuster.model.wanted import Member

_LONGEST = 1500
_AT_ONCE = 100  # So that a flood cannot make a round of probes late.


class Courier:
    def __init__(self, host_id: str, sign: Callable[[bytes], bytes]) -> None:
        self._id, self._seal = host_id, partial(messages.seal, sign=sign)
        self._members: Mapping[str, Member] = {}
        self._keys: Mapping[str, bytes] = {}
        self._wire = _new_socket()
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
            scatter(self._seal(message), [member.address], PEER_PORT, _new_socket)

    def notify(self, marks: tuple[str, ...], addresses: Collection[str]) -> None:
        """From any thread."""
        scatter(self._seal(Notice(self._id, marks)), addresses, PEER_PORT, _new_socket)

    def receive(self, matters: Callable[[Message], bool]) -> Iterator[Message]:
        with suppress(OSError):
            for _ in range(_AT_ONCE):
                if message := messages.unseal(self._wire.recv(_LONGEST), self._keys, matters):
                    yield message


def _new_socket() -> socket.socket:
    return socket.socket(socket.AF_INET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)


def _public_key(key: MemberKey, wanted: WantedState) -> bytes:
    return key.public_key
