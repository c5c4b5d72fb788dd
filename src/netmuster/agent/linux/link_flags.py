"""One device's flags, by a system call."""

import fcntl
import socket
import struct

UP, RUNNING = 0x1, 0x40

_GET, _SET = 0x8913, 0x8914
_REQUEST = struct.Struct("16sH22x")


def read(device: str) -> int:
    return _ask(_GET, device, 0)


def set_state(device: str, is_up: bool) -> None:
    if bool((flags := read(device)) & UP) != is_up:
        _ask(_SET, device, flags ^ UP)


def _ask(verb: int, device: str, flags: int) -> int:
    with socket.socket(socket.AF_UNIX) as kernel:
        return int(_REQUEST.unpack(fcntl.ioctl(kernel, verb, _REQUEST.pack(device.encode(), flags)))[1])
