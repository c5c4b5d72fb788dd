"""A loopback port that leads to another, until a test cuts it or points it elsewhere."""

import select
import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, port):
        self._target, self._sockets, self._flowing = port, set(), threading.Event()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def stall(self):
        """Nothing passes, and neither end is told."""
        self._flowing.clear()

    def cut(self):
        self._target = None
        for each in list(self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def lead_to(self, port):
        self._target = port
        self._flowing.set()

    def close(self):
        self.cut()
        self._flowing.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=[self._listener.accept()[0]], daemon=True).start()

    def _carry(self, near):
        self._sockets.add(near)
        with suppress(OSError), near, socket.socket() as far:
            if port := self._target:
                far.connect(("127.0.0.1", port))
                for each in near, far:
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                poll = select.poll()
                for each in near, far:
                    poll.register(each, select.POLLIN)
                while ready := poll.poll():
                    source, sink = (near, far) if ready[0][0] == near.fileno() else (far, near)
                    self._flowing.wait()
                    if not (data := source.recv(65536)):
                        break
                    sink.sendall(data)
        self._sockets.discard(near)
