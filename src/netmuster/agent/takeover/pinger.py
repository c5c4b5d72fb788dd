"""Pings other hosts. Their kernels answer, so a busy or restarting agent is not taken for dead."""

import secrets
import socket
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress

from netmuster.agent.linux.frames import checksum
from netmuster.agent.takeover.datagrams import scatter
from netmuster.model.names import PROBE_TOS

SMALL = 36

_HEADERS = 28
_ECHO_REQUEST = 8
_ONLY_ECHO_REPLIES = (255, 1, struct.pack("I", 0xFFFFFFFE))  # SOL_RAW, ICMP_FILTER
_NEVER_FRAGMENT = (socket.IPPROTO_IP, 10, 3)  # IP_MTU_DISCOVER, IP_PMTUDISC_PROBE


class Pinger:
    def __init__(self) -> None:
        self._mark = secrets.token_bytes(8)
        self._wire = _new_socket()
        self._wire.setsockopt(*_ONLY_ECHO_REPLIES)

    def send(self, addresses: Iterable[str], number: int, size: int) -> None:
        body = struct.pack("!2sH", self._mark, number % 2**16) + self._mark.ljust(size - _HEADERS, b"\0")
        request = bytes([_ECHO_REQUEST, 0]) + checksum(bytes([_ECHO_REQUEST, 0]) + body) + body
        scatter(request, addresses, 0, _new_sender)

    def replies(self) -> Iterator[tuple[str, int]]:
        """The address and the size of each that has come since the last call."""
        with suppress(OSError):
            for _ in range(10_000):
                packet, (address, _) = self._wire.recvfrom(SMALL)
                if packet.endswith(self._mark):
                    yield address, int.from_bytes(packet[2:4])


def _new_socket() -> socket.socket:
    return socket.socket(socket.AF_INET, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.IPPROTO_ICMP)


def _new_sender() -> socket.socket:
    wire = _new_socket()
    wire.setsockopt(*_NEVER_FRAGMENT)
    wire.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, PROBE_TOS)
    return wire
