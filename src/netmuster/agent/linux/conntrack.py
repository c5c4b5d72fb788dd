"""Deletes chosen entries from a namespace's table of connections.

By netlink, since the `conntrack` program reads the whole table again for each deletion.
"""

import errno
import os
import socket
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from netmuster.agent.linux import netns

_NETLINK_NETFILTER = 12
_GET, _DELETE = 0x101, 0x102
_ACKNOWLEDGED, _DUMP = 0x5, 0x301
_ERROR, _DONE = 2, 3
_ORIGINAL, _REPLY = 1, 2
_NESTED = 0x8000
_COUNT = Path("/proc/sys/net/netfilter/nf_conntrack_count")


@dataclass(frozen=True, slots=True)
class Flow:
    protocol: int
    source: str
    destination: str
    # The same two, after translation.
    new_source: str
    new_destination: str


def forget(namespace: str, is_stale: Callable[[Flow], bool]) -> None:
    with netns.inside(namespace):
        if not _COUNT.exists() or not int(_COUNT.read_text()):
            return
        kernel = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_NETFILTER)
    with kernel:
        for family, key in [(family, key) for family, key, flow in _entries(kernel) if is_stale(flow)]:
            attribute = struct.pack("=HH", 4 + len(key), _ORIGINAL | _NESTED) + key
            list(_ask(kernel, _DELETE, _ACKNOWLEDGED, family, attribute))


def _entries(kernel: socket.socket) -> Iterator[tuple[int, bytes, Flow]]:
    for message in _ask(kernel, _GET, _DUMP, socket.AF_UNSPEC):
        family, entry = message[0], _attributes(message[4:])
        (ends, protocol), (reply_ends, _) = (_attributes(entry[side]).values() for side in (_ORIGINAL, _REPLY))
        source, destination, new_destination, new_source = (
            socket.inet_ntop(family, address) for each in (ends, reply_ends) for address in _attributes(each).values()
        )
        yield family, entry[_ORIGINAL], Flow(protocol[4], source, destination, new_source, new_destination)


def _ask(kernel: socket.socket, verb: int, flags: int, family: int, body: bytes = b"") -> Iterator[bytes]:
    kernel.send(struct.pack("=IHH8xB3x", 20 + len(body), verb, flags, family) + body)
    while True:
        answers, start = kernel.recv(65536), 0
        while start < len(answers):
            length, type = struct.unpack_from("=IH", answers, start)
            if type in (_ERROR, _DONE):
                code = -struct.unpack_from("=i", answers, start + 16)[0]
                if code not in (0, errno.ENOENT):  # An entry may have ended by itself.
                    raise OSError(code, f"conntrack: {os.strerror(code)}")
                return
            yield answers[start + 16 : start + length]
            start += length + -length % 4


def _attributes(data: bytes) -> dict[int, bytes]:
    found, start = {}, 0
    while start < len(data):
        length, type = struct.unpack_from("=HH", data, start)
        found[type & ~_NESTED] = data[start + 4 : start + length]
        start += length + -length % 4
    return found
