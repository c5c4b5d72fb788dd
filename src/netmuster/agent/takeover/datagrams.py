"""Sends one datagram to many hosts, of which any number may be off."""

import socket
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice

_PER_SOCKET = 16


def scatter(datagram: bytes, addresses: Iterable[str], port: int, new_socket: Callable[[], socket.socket]) -> None:
    """What waits for a dead host's ARP counts against its socket, and a full one would not reach the live hosts."""
    waiting = iter(addresses)
    while some := list(islice(waiting, _PER_SOCKET)):
        with suppress(OSError), new_socket() as wire:
            for address in some:
                with suppress(OSError):  # No route, or too large. It is lost like any other.
                    wire.sendto(datagram, (address, port))
