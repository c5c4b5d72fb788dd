"""One UDP datagram, sent over and over from the device `outside` of the caller's own network."""

import multiprocessing
import socket
import struct
from contextlib import contextmanager

from netmuster.agent.linux.frames import checksum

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
    header = struct.pack("!BxH4xBB2x4s4s", 0x45, 28, 64, 17, *map(socket.inet_aton, (CALLER, CALLED)))
    packet = header[:10] + checksum(header) + header[12:] + struct.pack("!HHH2x", 7000, 7000, 8)
    with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as wire:
        for _ in range(_MOST_PACKETS):
            wire.sendto(packet, ("outside", 0x0800, 0, 0, bytes.fromhex(MAC.replace(":", ""))))
