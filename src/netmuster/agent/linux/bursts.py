"""Sends many frames by one system call.

Python gives up its lock at each call, and waits milliseconds to get it back while another thread is busy.
"""

import ctypes
import errno
import select
import socket
import struct
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate

Frame = tuple[str, bytes]  # The device to send it on, and its bytes.

_ADDRESS = struct.Struct("HHi12x")  # sockaddr_ll
_VECTOR = struct.Struct("PN")  # iovec
_MESSAGE = struct.Struct("PIPNPNi0PI0P")  # mmsghdr
_STALLED_MILLISECONDS = 200
_libc = ctypes.CDLL(None, use_errno=True)


def send(wire: socket.socket, frames: Iterable[Frame]) -> None:
    """In order. One that cannot be sent, as on a device that is not built yet, is left out."""
    listed, addresses = list(frames), {}
    for device in {device for device, _ in listed}:
        with suppress(OSError):
            addresses[device] = _ADDRESS.pack(socket.AF_PACKET, 0, socket.if_nametoindex(device))
    listed = [each for each in listed if each[0] in addresses]

    # The kernel is given pointers, so each of these must live until it has returned.
    data, data_at = _in_memory(addresses[device] + frame for device, frame in listed)
    bodies = zip(data_at, listed, strict=True)
    vectors, vectors_at = _in_memory(_VECTOR.pack(at + _ADDRESS.size, len(frame)) for at, (_, frame) in bodies)
    pointers = zip(data_at, vectors_at, strict=True)
    messages, messages_at = _in_memory(_MESSAGE.pack(to, _ADDRESS.size, it, 1, 0, 0, 0, 0) for to, it in pointers)

    done = 0
    while done < len(listed):
        sent = _libc.sendmmsg(wire.fileno(), ctypes.c_void_p(messages_at[done]), len(listed) - done, 0)
        if sent > 0 or ctypes.get_errno() != errno.EAGAIN:
            done += max(1, sent)
        elif not _has_room_soon(wire):
            break
    del data, vectors, messages


def _has_room_soon(wire: socket.socket) -> bool:
    """A socket holds a few hundred frames, which a NIC takes longer to send than the kernel to queue."""
    waiting = select.poll()
    waiting.register(wire, select.POLLOUT)
    return bool(waiting.poll(_STALLED_MILLISECONDS))


def _in_memory(parts: Iterable[bytes]) -> tuple[object, list[int]]:
    """A buffer with all of them, and the address of each."""
    listed = list(parts)
    buffer = ctypes.create_string_buffer(b"".join(listed))
    return buffer, list(accumulate(map(len, listed), initial=ctypes.addressof(buffer)))[:-1]
