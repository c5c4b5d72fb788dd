"""Many real pings, connections and datagrams at once, from sockets of the test's own."""

import itertools
import selectors
import socket
import struct
import time
from contextlib import ExitStack, suppress

from netmuster.agent.linux.frames import checksum
from tests.support.sockets import family_of, socket_in

_REPEAT, _SILENCE, _PATIENCE = 0.15, 0.4, 15


class Talk(ExitStack):
    """Each of `names` answers on `ports` with its name."""

    def __init__(self, site, names, ports):
        super().__init__()
        self._site, self._numbers = site, itertools.count()
        self._selector = self.enter_context(selectors.DefaultSelector())
        for name, port, type in itertools.product(names, ports, (socket.SOCK_STREAM, socket.SOCK_DGRAM)):
            server = self.enter_context(socket_in(site, name, socket.AF_INET6, type))
            server.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
            server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            server.bind(("", port))
            if type == socket.SOCK_STREAM:
                server.listen(128)
            self._selector.register(server, selectors.EVENT_READ, name)

    def answers(self, cases, awaited):
        """By (client, address, protocol, port), who answered. It waits for the `awaited`, and a little for the rest."""
        answers, deadline, quiet_at, repeat_at = {}, time.monotonic() + _PATIENCE, None, 0
        with ExitStack() as stack:
            clients = [_Client(stack, self._site, case, 49152 + next(self._numbers) % 11000) for case in cases]
            for client in clients:
                self._selector.register(client.socket, selectors.EVENT_READ, client)
            while (now := time.monotonic()) < (quiet_at or deadline):
                if now > repeat_at:
                    repeat_at = now + _REPEAT
                    for client in (each for each in clients if each.case not in answers):
                        client.say()
                self._hear(answers)
                quiet_at = quiet_at or (awaited <= answers.keys() and now + _SILENCE)
            for client in (each for each in clients if each.socket in self._selector.get_map()):
                self._selector.unregister(client.socket)
        return answers

    def _hear(self, answers):
        for key, _ in self._selector.select(0.02):
            if isinstance(key.data, str):
                _answer(key.fileobj, key.data.encode())
            elif (answer := key.data.hear()) is not None:
                self._selector.unregister(key.fileobj)
                answers |= {key.data.case: answer} if answer else {}


def _answer(server, name):
    with suppress(OSError):
        if server.type == socket.SOCK_DGRAM:
            server.sendto(name, server.recvfrom(100)[1])
        else:
            with server.accept()[0] as connection:
                connection.send(name)


class _Client:
    def __init__(self, stack, site, case, number):
        self.case, self._number = case, number
        name, address, self._protocol, port = case
        self._is_ipv6 = ":" in address
        type = {"tcp": socket.SOCK_STREAM, "udp": socket.SOCK_DGRAM, "icmp": socket.SOCK_RAW}[self._protocol]
        icmp = (58 if self._is_ipv6 else 1) * (self._protocol == "icmp")
        self.socket = stack.enter_context(socket_in(site, name, family_of(address), type, icmp))
        self.socket.setblocking(False)
        self.socket.bind(("", number))
        self.socket.connect_ex((address, port or 0))

    def say(self):
        ping = struct.pack("!BBHHH", 128 if self._is_ipv6 else 8, 0, 0, self._number, 1)
        with suppress(OSError):
            if self._protocol != "tcp":
                self.socket.send(ping[:2] + checksum(ping) + ping[4:])

    def hear(self):
        """Who answered, "" if nobody will, or None."""
        try:
            data = self.socket.recv(200)
        except OSError:
            return "" if self._protocol == "tcp" else None
        if self._protocol != "icmp":
            return data.decode()
        type, _, _, number = struct.unpack_from("!BBHH", data, 0 if self._is_ipv6 else 20)
        return "somebody" if type in (0, 129) and number == self._number else None
