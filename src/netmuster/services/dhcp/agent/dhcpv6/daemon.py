"""The server's process: `python -m THIS INTERFACE PID_FILE [USER]`, in the network's namespace.

It returns once it listens, and goes on in the background. It reads its guests from beside its pid file.
"""

import os
import pwd
import select
import socket
import struct
import sys
from array import array
from contextlib import suppress

from netmuster.services.dhcp.agent.dhcpv6.answers import Responder
from netmuster.services.dhcp.agent.dhcpv6.guests import FILE, Guests

PORT, _CLIENT_PORT = 547, 546
_ALL_SERVERS = "ff02::1:2"
_IPV6, _SO_ATTACH_FILTER = 0x86DD, 26
_HEADERS = 48  # IPv6's and UDP's.
_LONGEST = 4096
_LOAD_BYTE, _LOAD_HALF, _SKIP_UNLESS, _RETURN = 0x30, 0x28, 0x15, 0x06
_ONLY_DHCPV6 = (
    (_LOAD_BYTE, 0, 0, 6),
    (_SKIP_UNLESS, 0, 5, socket.IPPROTO_UDP),
    (_LOAD_HALF, 0, 0, 8),
    (_SKIP_UNLESS, 0, 3, 0xFE80),  # A client sends from its link-local address.
    (_LOAD_HALF, 0, 0, 42),
    (_SKIP_UNLESS, 0, 1, PORT),
    (_RETURN, 0, 0, _LONGEST),
    (_RETURN, 0, 0, 0),
)


class Server:
    def __init__(self, interface: str, folder: str) -> None:
        self._index = socket.if_nametoindex(interface)
        self._path = f"{folder}/{FILE}"
        self._version: tuple[int, int] | None = None
        self._responder = Responder(self._read())

        # Requests are read as frames, since only those show who sent them.
        self._frames = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
        program = array("B", b"".join(struct.pack("HBBI", *step) for step in _ONLY_DHCPV6))
        where = struct.pack("HP", len(_ONLY_DHCPV6), program.buffer_info()[0])
        self._frames.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, where)
        self._frames.bind((interface, _IPV6))

        self._replies = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._replies.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        self._replies.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 0)  # Nobody reads it.
        self._replies.bind(("::", PORT))
        group = socket.inet_pton(socket.AF_INET6, _ALL_SERVERS) + struct.pack("I", self._index)
        self._replies.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP, group)

        self._pulse = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._pulse.bind(("127.0.0.1", PORT))

    def serve(self) -> None:
        """It raises when its interface goes, and the agent starts another on the new one."""
        while True:
            ready, _, _ = select.select([self._frames, self._pulse], [], [])
            if self._pulse in ready:
                self._pulse.sendto(*self._pulse.recvfrom(16))
            if self._frames in ready:
                self._answer()

    def _answer(self) -> None:
        packet, (_, _, kind, _, mac) = self._frames.recvfrom(_LONGEST)
        if kind == socket.PACKET_OTHERHOST or len(packet) < _HEADERS:
            return
        if _version_of(os.stat(self._path)) != self._version:  # noqa: PTH116
            self._responder.follow(self._read())
        end = 40 + int.from_bytes(packet[4:6])  # A frame may be padded.
        if reply := self._responder.answer(mac.hex(":"), packet[_HEADERS:end]):
            client = socket.inet_ntop(socket.AF_INET6, packet[8:24])
            with suppress(OSError):  # As if it were lost on the way: the client asks again.
                self._replies.sendto(reply, (client, _CLIENT_PORT, 0, self._index))

    def _read(self) -> Guests:
        with open(self._path, encoding="ascii") as file:  # noqa: PTH123
            self._version = _version_of(os.fstat(file.fileno()))
            return Guests(file.read())


def _version_of(file: os.stat_result) -> tuple[int, int]:
    return file.st_ino, file.st_mtime_ns


def main(interface: str, pid_file: str, user: str | None = None) -> None:
    server = Server(interface, pid_file.rpartition("/")[0])
    with open(pid_file, "w", encoding="ascii") as record:  # noqa: PTH123
        if user:
            account = pwd.getpwnam(user)
            os.setgroups([])
            os.setgid(account.pw_gid)
            os.setuid(account.pw_uid)
        if pid := os.fork():
            record.write(f"{pid}\n")
            return
    os.setsid()
    os.chdir("/")
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nowhere, stream)
    server.serve()


if __name__ == "__main__":
    main(*sys.argv[1:])
