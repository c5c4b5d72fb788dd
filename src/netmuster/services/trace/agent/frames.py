"""A probe as a frame, and the question for its next hop's MAC. No I/O."""

import struct
from ipaddress import ip_address

from netmuster.services.trace.model import Probe, What

IPV4, IPV6, ARP = 0x0800, 0x86DD, 0x0806
ICMP, TCP, UDP, ICMPV6 = 1, 6, 17, 58

_DONT_FRAGMENT, _SYN = 0x4000, 0x02
_SOLICITATION, _ADVERTISEMENT = 135, 136
_PADDING = b"netmuster trace "


def probe_frame(probe: Probe, token: int, next_mac: bytes) -> bytes:
    """The token is TCP's sequence number, and otherwise the first word after the header."""
    is_ipv6 = ":" in probe.source
    if probe.protocol == "tcp":
        protocol, place = TCP, 16
        head = struct.pack("!HHIIBBHHH", probe.source_port, probe.port, token, 0, 5 << 4, _SYN, 65535, 0, 0)
    elif probe.protocol == "udp":
        protocol, place = UDP, 6
        head = struct.pack("!HHHHI", probe.source_port, probe.port, 0, 0, token)
    else:
        protocol, place = ICMPV6 if is_ipv6 else ICMP, 2
        head = struct.pack("!BBHHHI", 128 if is_ipv6 else 8, 0, 0, token & 0xFFFF, 1, token)
    length = max(probe.size - (40 if is_ipv6 else 20), len(head))
    message = bytearray((head + _PADDING * (length // len(_PADDING) + 1))[:length])
    if protocol == UDP:
        message[4:6] = length.to_bytes(2)
    return _frame(next_mac, probe, probe.destination, protocol, message, place)


def question(probe: Probe) -> bytes:
    target = ip_address(probe.next_hop).packed
    if len(target) == 4:
        asked = struct.pack("!HHBBH6s4s6x4s", 1, IPV4, 6, 4, 1, _mac(probe), ip_address(probe.source).packed, target)
        return b"\xff" * 6 + _mac(probe) + ARP.to_bytes(2) + asked
    group = ip_address("ff02::1:ff00:0") + int.from_bytes(target[-3:])
    message = bytearray(struct.pack("!B7x16sBB6s", _SOLICITATION, target, 1, 1, _mac(probe)))
    return _frame(b"\x33\x33\xff" + target[-3:], probe, str(group), ICMPV6, message, 2, hops=255)


def neighbour_talk(frame: bytes) -> tuple[What, str] | None:
    """For a frame that asks who has an address, or that answers."""
    type = int.from_bytes(frame[12:14])
    if type == ARP and len(frame) >= 42:
        is_question = frame[21] == 1
        return "question" if is_question else "answer", str(ip_address(frame[38:42] if is_question else frame[28:32]))
    if type == IPV6 and len(frame) >= 78 and frame[20] == ICMPV6 and frame[54] in (_SOLICITATION, _ADVERTISEMENT):
        return "question" if frame[54] == _SOLICITATION else "answer", str(ip_address(frame[62:78]))
    return None


def _frame(
    to: bytes, probe: Probe, destination: str, protocol: int, message: bytearray, place: int, hops: int = 64
) -> bytes:
    """`place` is that of the message's checksum."""
    ends = ip_address(probe.source).packed + ip_address(destination).packed
    pseudo = b"" if protocol == ICMP else ends + struct.pack("!HH", protocol, len(message))
    message[place : place + 2] = _checksum(pseudo + message)
    if len(ends) > 8:
        type, header = IPV6, struct.pack("!IHBB", 6 << 28, len(message), protocol, hops) + ends
    else:
        start = struct.pack("!BBHHHBB", 0x45, 0, 20 + len(message), 0, _DONT_FRAGMENT, hops, protocol)
        type, header = IPV4, start + _checksum(start + ends) + ends
    return to + _mac(probe) + type.to_bytes(2) + header + message


def _checksum(data: bytes) -> bytes:
    """Never 0, which to UDP means none."""
    return (-int.from_bytes(data + b"\0" * (len(data) % 2)) % 0xFFFF or 0xFFFF).to_bytes(2)


def _mac(probe: Probe) -> bytes:
    return bytes.fromhex(probe.mac.replace(":", ""))
