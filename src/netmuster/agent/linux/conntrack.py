"""Deletes chosen entries from a namespace's table of connections.

By netlink, since the `conntrack` program reads the whole table again for each deletion.
"""

import socket
from collections.abc import Callable, Iterator
from pathlib import Path

from netmuster.agent.linux import netfilter, netns
from netmuster.extensions.agent.machine import Flow

_GET, _DELETE = 0x101, 0x102
_ORIGINAL, _REPLY = 1, 2
_COUNT = Path("/proc/sys/net/netfilter/nf_conntrack_count")


def forget(namespace: str, is_stale: Callable[[Flow], bool]) -> None:
    with netns.inside(namespace):
        if not _COUNT.exists() or not int(_COUNT.read_text()):
            return
        kernel = netfilter.connect()
    with kernel:
        for family, key in [(family, key) for family, key, flow in _entries(kernel) if is_stale(flow)]:
            attribute = netfilter.attribute(_ORIGINAL | netfilter.NESTED, key)
            list(netfilter.ask(kernel, _DELETE, netfilter.ACKNOWLEDGED, family, attribute))


def _entries(kernel: socket.socket) -> Iterator[tuple[int, bytes, Flow]]:
    for message in netfilter.ask(kernel, _GET, netfilter.DUMP, socket.AF_UNSPEC):
        family, entry = message[0], _attributes(message[4:])
        (ends, protocol), (reply_ends, _) = (_attributes(entry[side]).values() for side in (_ORIGINAL, _REPLY))
        source, destination, new_destination, new_source = (
            socket.inet_ntop(family, address) for each in (ends, reply_ends) for address in _attributes(each).values()
        )
        yield family, entry[_ORIGINAL], Flow(protocol[4], source, destination, new_source, new_destination)


def _attributes(data: bytes) -> dict[int, bytes]:
    return dict(netfilter.attributes(data))
