"""Sockets of the test's own in a lab's guests and machines, which cost no process."""

import select
import socket
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from netmuster.agent.linux import netns
from netmuster.client.waiting import wait_for
from netmuster.lab.lab import guest_namespace

SILENCE = 0.3  # How long nothing must come for, where a test has shown already that it would.


def socket_in(site, name, family=socket.AF_INET, type=socket.SOCK_STREAM, protocol=0):
    pid = site.lab.machine(name).pid
    is_guest = name in site.lab.layout.guests
    with netns.inside(str(Path(f"/proc/{pid}/root/run/netns", guest_namespace(name))) if is_guest else pid):
        return socket.socket(family, type, protocol)


def family_of(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def received(receiver, seconds):
    with suppress(ConnectionError):
        return receiver.recv(65536) if select.select([receiver], [], [], seconds)[0] else b""
    return b""


class Calls(ExitStack):
    """TCP connections, of which both ends are here. `others` are addresses that call unasked, as a monitor does."""

    def __init__(self, site, others=()):
        super().__init__()
        self._site, self._others, self._listeners = site, others, {}

    def attempt(self, client, server, address, port, source_port=0, seconds=SILENCE):
        """A `Call`, or None if none comes about."""
        family = family_of(address)
        if (server, family, port) not in self._listeners:
            listener = self._listeners[server, family, port] = self.enter_context(socket_in(self._site, server, family))
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            if family == socket.AF_INET6:
                listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
            listener.bind(("", port))
            listener.listen(1024)
        listener, near = (
            self._listeners[server, family, port],
            self.enter_context(socket_in(self._site, client, family)),
        )
        near.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        near.bind(("", source_port))
        near.setblocking(False)
        near.connect_ex((address, port))
        deadline = time.monotonic() + seconds
        while select.select([listener], [], [], max(deadline - time.monotonic(), 0))[0]:
            far, (caller, *_) = listener.accept()
            if caller not in self._others:
                return Call(near, self.enter_context(far))
            far.close()
        near.close()
        return None

    def open(self, *ends, **options):
        return wait_for(lambda: self.attempt(*ends, seconds=3, **options), f"a connection for {ends}")


class Call:
    def __init__(self, client, server):
        self.client, self.server = client, server

    def works(self, seconds=20):
        """The server speaks first, which only a remembered connection allows."""
        return all(
            sender.send(b"?") and received(receiver, seconds)
            for sender, receiver in ((self.server, self.client), (self.client, self.server))
        )

    def is_cut(self):
        return not self.works(SILENCE)
