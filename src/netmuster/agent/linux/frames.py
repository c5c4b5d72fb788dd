"""The frames that a port's new host sends in its name. No I/O."""

import struct
from collections.abc import Iterable, Iterator
from ipaddress import IPv4Address, IPv6Address, ip_address

from netmuster.model.wanted import Port

CLAIM_TYPE = 0x88B5  # Set aside by the IEEE for local use.
FOR_SWITCHES = 0x6E6D5  # Marks an announcement that tells neighbours nothing new: as a flow label, or after ARP.

_BROADCAST = b"\xff" * 6
_ALL_NODES = IPv6Address("ff02::1")
_SHORTEST = 60
_ICMPV6 = 58


def claims(port: Port, tokens: Iterable[str]) -> Iterator[bytes]:
    return (_frame(_BROADCAST, port, CLAIM_TYPE, bytes.fromhex(token)) for token in tokens)


def announcements(port: Port, is_router: bool = False, mark: int = 0) -> Iterator[bytes]:
    for ip in port.fixed_ips:
        address = ip_address(ip.ip_address)
        if isinstance(address, IPv4Address):
            yield _gratuitous_arp(port, address, mark)
        else:
            yield _advertisement(port, address, is_router, mark)


def checksum(data: bytes) -> bytes:
    return (-int.from_bytes(data + b"\0" * (len(data) % 2)) % 0xFFFF).to_bytes(2)


def _gratuitous_arp(port: Port, address: IPv4Address, mark: int) -> bytes:
    request = struct.pack("!HHBBH6s4s6x4s", 1, 0x0800, 6, 4, 1, _mac(port), address.packed, address.packed)
    return _frame(_BROADCAST, port, 0x0806, request + mark.to_bytes(4))


def _advertisement(port: Port, address: IPv6Address, is_router: bool, mark: int) -> bytes:
    # A guest drops its default route through a neighbour that stops calling itself a router.
    flags = 0xA0 if is_router else 0x20
    kind, rest = bytes([136, 0]), struct.pack("!B3x16sBB6s", flags, address.packed, 2, 1, _mac(port))
    ends, length = address.packed + _ALL_NODES.packed, len(rest) + 4
    message = kind + checksum(ends + struct.pack("!II", length, _ICMPV6) + kind + rest) + rest
    header = struct.pack("!IHBB", 6 << 28 | mark, length, _ICMPV6, 255) + ends
    return _frame(b"\x33\x33\0\0\0\x01", port, 0x86DD, header + message)


def _frame(destination: bytes, port: Port, type: int, payload: bytes) -> bytes:
    return (destination + _mac(port) + type.to_bytes(2) + payload).ljust(_SHORTEST, b"\0")


def _mac(port: Port) -> bytes:
    return bytes.fromhex(port.mac.replace(":", ""))
