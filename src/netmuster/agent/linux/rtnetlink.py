"""The few requests of a move, by netlink. `ip` and `bridge` take several times as long over hundreds of them."""

import errno
import os
import socket
import struct
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice

from netmuster.agent.linux import link_flags
from netmuster.agent.linux.devices import Device
from netmuster.agent.linux.netfilter import attribute, messages

_SET_LINK, _NEW_ENTRY, _DELETE_ENTRY = 19, 28, 29
_REQUEST, _OR_REPLACE = 0x1, 0x501
_LINKS_AT_ONCE, _CARRIER_SECONDS = 12, 0.03
_LEARNT, _STATIC, _PERMANENT = 0x02, 0x42, 0xC0
_USE, _SELF, _MASTER, _STICKY = 0x01, 0x02, 0x04, 0x40
_DESTINATION, _MAC = 1, 2
_AT_ONCE = 100  # So that there is room for an error about each.
_GONE = (errno.ENODEV, errno.ENOENT)


def set_link(device: Device, is_up: bool) -> bytes:
    return _message(
        _SET_LINK, _REQUEST, struct.pack("=4xiII", device.index, link_flags.UP if is_up else 0, link_flags.UP)
    )


def raise_links(devices: Sequence[Device]) -> None:
    """A few at a time. The kernel takes up 100 changes of carrier at once, and leaves any more for a second later."""
    for start in range(0, len(devices), _LINKS_AT_ONCE):
        some = devices[start : start + _LINKS_AT_ONCE]
        send(set_link(device, is_up=True) for device in some)
        deadline = time.monotonic() + _CARRIER_SECONDS
        while len(devices) > _LINKS_AT_ONCE and _awaits_carrier(some[-1]) and time.monotonic() < deadline:
            time.sleep(0.0005)


def _awaits_carrier(device: Device) -> bool:
    with suppress(OSError):
        return not link_flags.read(device.name) & link_flags.RUNNING
    return False


def forget(mac: str, port: Device) -> bytes:
    """That port's bridge forgets the MAC, whichever port it had it behind."""
    return _entry(_NEW_ENTRY, mac, port, _STATIC, _MASTER) + _entry(_DELETE_ENTRY, mac, port, _STATIC, _MASTER)


def learn(mac: str, port: Device) -> bytes:
    """As if a frame from the MAC had just come in by that port."""
    return _entry(_NEW_ENTRY, mac, port, _LEARNT, _MASTER | _USE)


def pin(mac: str, port: Device) -> bytes:
    return _entry(_NEW_ENTRY, mac, port, _STATIC, _MASTER | _STICKY)


def route(mac: str, vxlan: Device, peer: str) -> bytes:
    return _entry(_NEW_ENTRY, mac, vxlan, _PERMANENT, _SELF, attribute(_DESTINATION, socket.inet_aton(peer)))


def send(requests: Iterable[bytes]) -> None:
    """All are tried, in order. It then raises if one failed, unless only because its device or entry has gone."""
    waiting, codes = iter(requests), set[int]()
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.NETLINK_ROUTE) as kernel:
        while burst := b"".join(islice(waiting, _AT_ONCE)):
            kernel.send(burst)  # It has done them all when this returns, and answers only those that failed.
            with suppress(BlockingIOError):
                while True:
                    codes.update(-struct.unpack_from("=i", body)[0] for _, _, body in messages(kernel.recv(4096)))
    if failures := sorted(codes.difference(_GONE)):
        raise OSError(failures[0], f"The kernel refused a step of a move: {os.strerror(failures[0])}")


def _entry(verb: int, mac: str, device: Device, state: int, flags: int, more: bytes = b"") -> bytes:
    head = struct.pack("=B3xiHBx", socket.AF_BRIDGE, device.index, state, flags)
    body = head + attribute(_MAC, bytes.fromhex(mac.replace(":", ""))) + more
    return _message(verb, _OR_REPLACE if verb == _NEW_ENTRY else _REQUEST, body)


def _message(verb: int, flags: int, body: bytes) -> bytes:
    return struct.pack("=IHH8x", 16 + len(body), verb, flags) + body
