"""DHCP by hand, as boot firmware speaks it. As a program it makes one exchange from eth0, and prints the replies."""

import json
import os
import select
import socket
import struct
import sys
from ipaddress import ip_address

DISCOVER, OFFER, REQUEST, ACK, NAK = 1, 2, 3, 5, 6
SOLICIT6, ADVERTISE6, REQUEST6, CONFIRM6, RENEW6, REBIND6, REPLY6, RELEASE6, DECLINE6, INFORM6 = *range(1, 10), 11
IPXE_MARKS = {175: bytes.fromhex("b105 018086100e")}, {77: b"iPXE"}
IPXE6 = {15: b"\0\4iPXE"}
_COOKIE = bytes.fromhex("63825363")
_PATIENCE = 20


def message(kind, mac, options=(), held="0.0.0.0"):
    """`held` is the address of a client that renews or rebinds."""
    head = struct.pack("!4B4s2xH4s12x16s192x", 1, 1, 6, 0, os.urandom(4), 0x8000, ip_address(held).packed, _raw(mac))
    every = {53: bytes([kind]), **dict(options)}
    return head + _COOKIE + b"".join(bytes([code, len(it)]) + it for code, it in every.items()) + b"\xff"


class Reply:
    def __init__(self, data):
        self.address, self.next_server = (str(ip_address(data[at : at + 4])) for at in (16, 20))
        self.options = _options(data[240:])
        overload = self.options.get(52, b"\0")[0]
        self.options |= (_options(data[108:236]) if overload & 1 else {}) | (
            _options(data[44:108]) if overload & 2 else {}
        )
        self.file = None if overload & 1 else data[108:236].rstrip(b"\0")
        self.kind, self.server = self.options[53][0], str(ip_address(self.options[54]))


def _options(data):
    options = {}
    while data and data[0] != 255:
        assert data[0] not in options, f"option {data[0]} came twice"
        options[data[0]], data = data[2 : 2 + data[1]], data[2 + data[1] :]
    return options


def _raw(mac):
    return bytes.fromhex(mac.replace(":", ""))


def message6(kind, client, addresses=None, server=None, options=(), wishes=None):
    """It has an IA_NA if `addresses` is a list, even an empty one."""
    every = {1: client, 2: server, **dict(options)}
    if addresses is not None:
        every[3] = b"ia-1" + bytes(8) + pack6((5, ip_address(it).packed + bytes(8)) for it in addresses)
    if wishes is not None:
        every[6] = b"".join(code.to_bytes(2) for code in wishes)
    return bytes([kind]) + os.urandom(3) + pack6((code, it) for code, it in every.items() if it is not None)


def pack6(options):
    return b"".join(struct.pack("!HH", code, len(body)) + body for code, body in options)


class Reply6:
    def __init__(self, data):
        self.kind, self.every = data[0], list(_options6(data[4:]))
        self.options = dict(self.every)
        self.server = self.options[2]
        inner = [it for code, body in self.every if code == 3 for it in _options6(body[12:])]
        self.lifetimes = {str(ip_address(it[:16])): int.from_bytes(it[20:24]) for code, it in inner if code == 5}
        self.addresses = [address for address, seconds in self.lifetimes.items() if seconds]
        self.statuses = {int.from_bytes(it[:2]) for code, it in (*self.every, *inner) if code == 13}


def _options6(data):
    while data:
        code, size = struct.unpack_from("!HH", data)
        yield code, data[4 : 4 + size]
        data = data[4 + size :]


class Line:
    """A client's socket on eth0."""

    def __init__(self, version):
        self._version = version
        self._socket = socket.socket(socket.AF_INET if version == 4 else socket.AF_INET6, socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")
        self._socket.bind(("", 68 if version == 4 else 546))

    def close(self):
        self._socket.close()

    def exchange(self, messages, count=1):
        """Sends them in order until `count` servers have answered the last. Returns the answers to each."""
        to = ("255.255.255.255", 67) if self._version == 4 else ("ff02::1:2", 547, 0, socket.if_nametoindex("eth0"))
        id = slice(4, 8) if self._version == 4 else slice(1, 4)
        answers = {each[id]: {} for each in messages}
        for _ in range(_PATIENCE):
            for each in messages:
                self._socket.sendto(each, to)
            while select.select([self._socket], [], [], 1)[0]:
                data, sender = self._socket.recvfrom(9000)
                answers.get(data[id], {})[sender[0]] = data
                if len(answers[messages[-1][id]]) >= count:
                    return [list(each.values()) for each in answers.values()]
        raise TimeoutError(f"Fewer than {count} servers answered.")


def exchange(site, guest, version, *messages, count=1):
    """`Line.exchange`, from a lab guest."""
    printed = site.out(guest, sys.executable, "-IS", __file__, version, count, *(each.hex() for each in messages))
    return [[(Reply if version == 4 else Reply6)(bytes.fromhex(it)) for it in each] for each in json.loads(printed)]


if __name__ == "__main__":
    version, count, *sent = sys.argv[1:]
    print(json.dumps(Line(int(version)).exchange(list(map(bytes.fromhex, sent)), int(count)), default=bytes.hex))
