"""One UDP datagram, sent over and over from the device `outside` of the caller's own network."""

import multiprocessing
import socket
from contextlib import contextmanager

from tests.support.packets import UDP, Packet

MAC, CALLER, CALLED = "02:00:00:00:00:01", "198.18.0.1", "198.18.0.99"
_MOST_PACKETS = 10**8


@contextmanager
def flooding():
    sender = multiprocessing.get_context("fork").Process(target=_send)
    sender.start()
    try:
        yield
        assert sender.is_alive()
    finally:
        sender.kill()
        sender.join()


def _send():
    frame = Packet(CALLER, CALLED, UDP, 7000, 7000).frame("02:00:00:00:00:02", MAC, b"")
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
        wire.bind(("outside", 0))
        for _ in range(_MOST_PACKETS):
            wire.send(frame)
