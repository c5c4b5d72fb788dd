"""Hears a guest resume after a live migration, from the RARP frames with which QEMU announces it."""

import socket
import struct
import threading
from array import array
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from netmuster.agent.linux.devices import Device

_EVERY_TYPE, _RARP, _SO_ATTACH_FILTER = 0x0003, 0x8035, 26  # A bridge takes frames before a socket for one type would.
_LOAD_HALF, _SKIP_UNLESS, _RETURN = 0x28, 0x15, 0x06
_ONLY_RARP = ((_LOAD_HALF, 0, 0, 12), (_SKIP_UNLESS, 0, 1, _RARP), (_RETURN, 0, 0, 14), (_RETURN, 0, 0, 0))
_LOOK_SECONDS = 1


@dataclass(slots=True)
class _Watch:
    subject: tuple[int, int]  # The device's index, and the port's epoch.
    has_heard: bool = False


class Resumptions:
    """Of the ports that are wired here, and bound elsewhere. There are few, so each has a thread."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._watches: dict[str, _Watch] = {}

    def watch(self, id: str, device: Device, epoch: int) -> None:
        if id not in self._watches or self._watches[id].subject != (device.index, epoch):
            frames = _rarp_frames(device)
            self._watches[id] = watch = _Watch((device.index, epoch))
            threading.Thread(target=self._listen, args=(id, watch, frames), name="resumption", daemon=True).start()

    def forget(self, id: str) -> None:
        self._watches.pop(id, None)

    def heard(self) -> list[str]:
        return [id for id, watch in list(self._watches.items()) if watch.has_heard]

    def _listen(self, id: str, watch: _Watch, frames: socket.socket) -> None:
        with frames:
            while self._watches.get(id) is watch and not watch.has_heard:
                with suppress(OSError):  # The time is up, or the device has gone down.
                    _, (_, _, direction, _, _) = frames.recvfrom(14)
                    watch.has_heard = direction != socket.PACKET_OUTGOING
        self._wake()


def _rarp_frames(device: Device) -> socket.socket:
    frames = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    program = array("B", b"".join(struct.pack("HBBI", *step) for step in _ONLY_RARP))
    frames.setsockopt(
        socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", len(_ONLY_RARP), program.buffer_info()[0])
    )
    frames.bind((device.name, _EVERY_TYPE))
    frames.settimeout(_LOOK_SECONDS)
    return frames
