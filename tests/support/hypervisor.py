"""Stands in for QEMU: each guest is a namespace, and this copies frames between it and its taps, on whichever host.

It runs as a script on the lab's server, and is handed each tap as a descriptor. So a guest keeps its connections when
it moves. It uses only the standard library, since Nova's Python calls it too.
"""

import ctypes
import fcntl
import json
import os
import select
import socket
import struct
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

_TUNSETIFF, _PLAIN_TAP, _CLONE_NEWNET = 0x400454CA, 0x1002, 0x40000000


def attach(control, guest, mac, mtu, tap, is_incoming=False):
    """On the tap's host. One that `is_incoming` is used only after `resume`."""
    with _open_tap(tap) as outer:
        _tell(control, ["attach", guest, mac, int(mtu), bool(is_incoming)], [outer.fileno()])


def resume(control, mac, announces):
    """QEMU `announces` a guest by RARP."""
    _tell(control, ["resume", mac, announces])


def detach(control, mac):
    _tell(control, ["detach", mac])


def _tell(control, order, descriptors=()):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as line:
        line.connect(str(control))
        socket.send_fds(line, [json.dumps(order).encode()], descriptors)
        assert line.recv(16) == b"done"


def _open_tap(name):
    tap = Path("/dev/net/tun").open("r+b", buffering=0)  # noqa: SIM115
    fcntl.ioctl(tap, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _PLAIN_TAP))
    return tap


def _new_interface(guest, mac, mtu):
    namespace, enter = Path(f"/run/netns/guest-{guest}"), ctypes.CDLL(None).setns
    if not namespace.exists():
        subprocess.run(["ip", "netns", "add", namespace.name], check=True)
    with Path("/proc/self/ns/net").open() as home, namespace.open() as inside:
        enter(inside.fileno(), _CLONE_NEWNET)
        before = set(socket.if_nameindex())
        inner = _open_tap("eth%d")
        ((_, name),) = set(socket.if_nameindex()) - before
        commands = f"link set dev lo up\nlink set dev {name} address {mac} mtu {mtu} up\n"
        subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)
        enter(home.fileno(), _CLONE_NEWNET)
    return inner


class _Hypervisor:
    def __init__(self):
        self._inner, self._outer, self._incoming = {}, {}, {}  # By MAC.

    def serve(self, control):
        while True:
            pairs = [(self._inner[mac], outer) for mac, outer in self._outer.items()]
            other_end = dict(pairs) | {outer: inner for inner, outer in pairs}
            ready = select.select([control, *other_end], [], [])[0]
            for source in (each for each in ready if each is not control):
                self._copy(source, other_end[source])
            if control in ready:
                with control.accept()[0] as line:
                    order, descriptors, _, _ = socket.recv_fds(line, 1024, 1)
                    verb, *arguments = json.loads(order)
                    getattr(self, verb)(*arguments, *descriptors)
                    line.send(b"done")

    def _copy(self, source, sink):
        try:
            frame = source.read(65536)
        except OSError:  # The tap has been deleted.
            self._outer = {mac: outer for mac, outer in self._outer.items() if outer is not source}
            return
        with suppress(OSError):  # It is down.
            sink.write(frame)

    def attach(self, guest, mac, mtu, is_incoming, descriptor):
        self._inner[mac] = self._inner.get(mac) or _new_interface(guest, mac, mtu)
        (self._incoming if is_incoming else self._outer)[mac] = os.fdopen(descriptor, "r+b", buffering=0)

    def resume(self, mac, announces):
        self._outer.pop(mac).close()
        self._outer[mac] = self._incoming.pop(mac)
        if announces:
            self._outer[mac].write(bytes.fromhex(f"{'ff' * 6}{mac.replace(':', '')}8035").ljust(60, b"\0"))

    def detach(self, mac):
        for tap in filter(None, (self._outer.pop(mac, None), self._inner.pop(mac, None))):
            tap.close()


if __name__ == "__main__":
    if sys.argv[2:]:
        attach(*sys.argv[1:])
    else:
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(f"{sys.argv[1]}.new")
            listener.listen()
            Path(f"{sys.argv[1]}.new").rename(sys.argv[1])
            _Hypervisor().serve(listener)
