"""Asks the kernel's packet filter by netlink, in the calling thread's network namespace."""

import errno
import os
import socket
import struct
from collections.abc import Iterator

ACKNOWLEDGED, DUMP = 0x5, 0x301
NESTED = 0x8000
_NETLINK_NETFILTER = 12
_ERROR, _DONE = 2, 3


def connect() -> socket.socket:
    return socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_NETFILTER)


def ask(kernel: socket.socket, verb: int, flags: int, family: int, body: bytes = b"") -> Iterator[bytes]:
    """Each answer is a family, three bytes more, and attributes. There is none about what does not exist."""
    kernel.send(struct.pack("=IHH8xB3x", 20 + len(body), verb, flags, family) + body)
    while True:
        for type, _, message in messages(kernel.recv(65536)):
            if type in (_ERROR, _DONE):
                code = -struct.unpack_from("=i", message)[0]
                if code not in (0, errno.ENOENT):
                    raise OSError(code, f"netfilter: {os.strerror(code)}")
                return
            yield message


def messages(datagram: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Each after its type, and the address of the socket that caused it."""
    start = 0
    while start < len(datagram):
        length, type, cause = struct.unpack_from("=IH6xI", datagram, start)
        yield type, cause, datagram[start + 16 : start + length]
        start += length + -length % 4


def attribute(type: int, value: bytes) -> bytes:
    return struct.pack("=HH", 4 + len(value), type) + value + bytes(-len(value) % 4)


def attributes(data: bytes) -> Iterator[tuple[int, bytes]]:
    start = 0
    while start < len(data):
        length, type = struct.unpack_from("=HH", data, start)
        yield type & ~NESTED, data[start + 4 : start + length]
        start += length + -length % 4
