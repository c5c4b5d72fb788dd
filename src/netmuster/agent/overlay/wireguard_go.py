"""WireGuard for a kernel that has none. The program has no settings for its sockets, so they are set from outside."""

import ctypes
import logging
import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from netmuster.agent.linux import programs

log = logging.getLogger(__name__)
PROGRAM = "wireguard-go"
_PIDFD_GETFD = 438
_OVERLOOK_LOST_EVENTS = (270, 5, 1)  # SOL_NETLINK, NETLINK_NO_ENOBUFS
_FORCED_BUFFERS, _BUFFER_BYTES = (32, 33), 4 << 20  # SO_SNDBUFFORCE, SO_RCVBUFFORCE
_libc = ctypes.CDLL(None, use_errno=True)


def start(device: str) -> None:
    """It stays behind, until its device is deleted."""
    programs.run(PROGRAM, device)


def steady(device: str) -> None:
    """Once it listens. It would exit on missing any link's event, as it does when many ports come up together."""
    try:
        for wire in (each for process in _processes(device) for each in _sockets(process.pid)):
            if wire.family == socket.AF_NETLINK:
                wire.setsockopt(*_OVERLOOK_LOST_EVENTS)
            elif wire.type == socket.SOCK_DGRAM:
                for option in _FORCED_BUFFERS:
                    with suppress(PermissionError):  # In a user namespace.
                        wire.setsockopt(socket.SOL_SOCKET, option, _BUFFER_BYTES)
    except OSError as error:
        log.warning("Cannot set the sockets of %s, which may now exit in a failover: %s", PROGRAM, error)


def _processes(device: str) -> Iterator[psutil.Process]:
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            is_it = process.name() == PROGRAM and process.cmdline()[-1:] == [device]
            if is_it and Path(f"/proc/{process.pid}/ns/net").samefile("/proc/thread-self/ns/net"):
                yield process


def _sockets(pid: int) -> Iterator[socket.socket]:
    handle = os.pidfd_open(pid)
    try:
        for link in Path(f"/proc/{pid}/fd").iterdir():
            if not link.is_socket():
                continue
            if (copy := _libc.syscall(_PIDFD_GETFD, handle, int(link.name), 0)) >= 0:
                with socket.socket(fileno=copy) as wire:
                    yield wire
            elif link.is_socket():  # It has not just been closed.
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    finally:
        os.close(handle)
