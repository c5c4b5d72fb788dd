"""Deletes chosen entries from the table of connections, in the calling thread's network namespace.

By netlink, since the `conntrack` program reads the whole table again for each deletion.
"""

import socket
from collections.abc import Callable, Iterator
from pathlib import Path

from netmuster.agent.linux import netfilter
from netmuster.extensions.agent.machine import Flow

_GET, _DELETE = 0x101, 0x102
_ORIGINAL, _REPLY, _ZONE = 1, 2, 18
_ENDS, _PROTOCOL = 1, 2
_SOURCE_PORT, _DESTINATION_PORT = 2, 3
_COUNT = Path("/proc/sys/net/netfilter/nf_conntrack_count")


def forget(is_stale: Callable[[Flow], bool], zone: int = 0) -> None:
    if not _COUNT.exists() or not int(_COUNT.read_text()):
        return
    with netfilter.connect() as kernel:
        for family, key in [(family, key) for family, key, flow in _entries(kernel, zone) if is_stale(flow)]:
            entry = netfilter.attribute(_ORIGINAL | netfilter.NESTED, key) + _naming(zone)
            list(netfilter.ask(kernel, _DELETE, netfilter.ACKNOWLEDGED, family, entry))


def _entries(kernel: socket.socket, zone: int) -> Iterator[tuple[int, bytes, Flow]]:
    # Only newer kernels filter by zone, and a look for its bytes is far quicker than parsing.
    named = _naming(zone)
    for message in netfilter.ask(kernel, _GET, netfilter.DUMP, socket.AF_UNSPEC, named):
        if named in message and int.from_bytes((entry := _attributes(message[4:])).get(_ZONE, b"")) == zone:
            yield message[0], entry[_ORIGINAL], _flow(message[0], entry)


def _flow(family: int, entry: dict[int, bytes]) -> Flow:
    original, reply = _attributes(entry[_ORIGINAL]), _attributes(entry[_REPLY])
    source, destination, new_destination, new_source = (
        socket.inet_ntop(family, address) for side in (original, reply) for address in _attributes(side[_ENDS]).values()
    )
    port = int.from_bytes(_attributes(original[_PROTOCOL]).get(_DESTINATION_PORT, b""))
    new_port = int.from_bytes(_attributes(reply[_PROTOCOL]).get(_SOURCE_PORT, b""))
    return Flow(original[_PROTOCOL][4], source, destination, new_source, new_destination, port, new_port)


def _naming(zone: int) -> bytes:
    return netfilter.attribute(_ZONE, zone.to_bytes(2)) if zone else b""


def _attributes(data: bytes) -> dict[int, bytes]:
    return dict(netfilter.attributes(data))
