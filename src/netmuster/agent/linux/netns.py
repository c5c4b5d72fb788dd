"""Moves the calling thread into a named network namespace, which costs far less than `ip netns exec`."""

import ctypes
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

NAMESPACES = Path("/run/netns")
_CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


def exists(name: str) -> bool:
    # `ip netns add` makes a file and then mounts on it, so a crash can leave a plain file.
    path = NAMESPACES / name
    return path.exists() and path.stat().st_dev != NAMESPACES.stat().st_dev


def path_of(namespace: Path | str | int) -> Path:
    """By its own path, by its name, or by the id of a process that is in it."""
    return Path(f"/proc/{namespace}/ns/net") if isinstance(namespace, int) else NAMESPACES / namespace


@contextmanager
def inside(namespace: Path | str | int) -> Iterator[None]:
    with Path("/proc/thread-self/ns/net").open("rb") as home, path_of(namespace).open("rb") as target:
        _enter(target.fileno())
        try:
            yield
        finally:
            _enter(home.fileno())


@contextmanager
def inside_new() -> Iterator[None]:
    """An empty one, which is gone afterwards."""
    with Path("/proc/thread-self/ns/net").open("rb") as home:
        if _libc.unshare(_CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), f"unshare: {os.strerror(ctypes.get_errno())}")
        try:
            yield
        finally:
            _enter(home.fileno())


def set_sysctls(values: Mapping[str, str]) -> None:
    """By path under /proc/sys/net, for the calling thread's namespace."""
    for key, value in values.items():
        try:
            setting = os.open(f"/proc/sys/net/{key}", os.O_WRONLY)
        except FileNotFoundError:
            if key.startswith("ipv6/"):  # A kernel may lack IPv6, and so does a device whose MTU is too small for it.
                continue
            raise
        try:
            os.write(setting, value.encode())
        finally:
            os.close(setting)


def _enter(descriptor: int) -> None:
    if _libc.setns(descriptor, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), f"setns: {os.strerror(ctypes.get_errno())}")
