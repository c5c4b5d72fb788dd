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
    for message in (
        each for each in netfilter.ask(kernel, _GET, netfilter.DUMP, socket.AF_UNSPEC, named) if named in each
    ):
        family, entry = message[0], _attributes(message[4:])
        if int.from_bytes(entry.get(_ZONE, b"")) != zone:
            continue
        original, reply = _attributes(entry[_ORIGINAL]), _attributes(entry[_REPLY])
        source, destination, new_destination, new_source = (
            socket.inet_ntop(family, address)
            for side in (original, reply)
            for address in _attributes(side[_ENDS]).values()
        )
        yield family, entry[_ORIGINAL], Flow(original[_PROTOCOL][4], source, destination, new_source, new_destination)


def _naming(zone: int) -> bytes:
    return netfilter.attribute(_ZONE, zone.to_bytes(2)) if zone else b""


def _attributes(data: bytes) -> dict[int, bytes]:
    return dict(netfilter.attributes(data))
