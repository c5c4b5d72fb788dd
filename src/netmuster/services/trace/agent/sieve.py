"""Tells one probe's frames from all others: roughly in the kernel, and then exactly. No I/O."""

import struct
from collections.abc import Iterator
from ipaddress import ip_address
from typing import NamedTuple

from netmuster.services.trace.agent.frames import ARP, ICMP, ICMPV6, IPV4, IPV6, TCP, neighbour_talk
from netmuster.services.trace.model import RESET, Lookout, What

KEPT_BYTES = 128

_LONGEST_PROBE = 65536
_TRANSPORT = {IPV4: 34, IPV6: 54}  # Where that header begins.
_PROTOCOL = {IPV4: 23, IPV6: 20}
_ARP_SENDER, _ARP_TARGET, _END_OF_ND_TARGET = 28, 38, 74
_SYN, _SYN_ACK, _RESET_ACK = 0x02, 0x12, 0x14
_LOAD_HALF, _LOAD_WORD, _IS, _IS_ABOVE, _IS_AT_LEAST, _RETURN = 40, 32, 21, 37, 53, 6


class _Range(NamedTuple):
    """Of one word in frames of one type."""

    type: int
    offset: int
    least: int
    most: int


def kernel_filter(lookout: Lookout) -> bytes:
    """In classic BPF. A word beyond a frame's end refuses the frame, so the ranges go by their offsets."""
    program = []
    for each in sorted(_ranges(lookout), key=lambda it: it.offset):
        program += [(_LOAD_HALF, 0, 0, 12), (_IS, 0, 4, each.type), (_LOAD_WORD, 0, 0, each.offset)]
        program += [(_IS_AT_LEAST, 0, 2, each.least), (_IS_ABOVE, 1, 0, each.most), (_RETURN, 0, 0, KEPT_BYTES)]
    return b"".join(struct.pack("HBBI", *each) for each in [*program, (_RETURN, 0, 0, 0)])


def _ranges(lookout: Lookout) -> Iterator[_Range]:
    token = lookout.token
    for type, start in _TRANSPORT.items():
        yield _Range(type, start + 4, token, token)
        yield _Range(type, start + 8, token, token + _LONGEST_PROBE)  # TCP acknowledges what it was sent.
    for address in map(ip_address, lookout.next_hops):
        word = int(address) & 0xFFFFFFFF
        places = [(ARP, _ARP_SENDER), (ARP, _ARP_TARGET)] if address.version == 4 else [(IPV6, _END_OF_ND_TARGET)]
        yield from (_Range(type, offset, word, word) for type, offset in places)


def recognize(frame: bytes, lookout: Lookout) -> tuple[What, str] | None:
    """What it is, and for a question or an answer the address that is about."""
    if talk := neighbour_talk(frame):
        return talk if talk[1] in lookout.next_hops else None
    if (type := int.from_bytes(frame[12:14])) not in _TRANSPORT or len(frame) < _TRANSPORT[type] + 12:
        return None
    protocol, message, token = frame[_PROTOCOL[type]], frame[_TRANSPORT[type] :], lookout.token
    first, second = struct.unpack_from("!II", message, 4)
    if protocol == TCP:
        flags = int.from_bytes(message[13:14]) & 0x17
        is_probe = (flags, first) == (_SYN, token)
        is_reply = flags in (_SYN_ACK, _RESET_ACK) and token < second <= token + _LONGEST_PROBE
        if is_reply and flags == _RESET_ACK:
            return "reply", RESET
    else:
        is_probe = second == token
        is_reply = is_probe and protocol in (ICMP, ICMPV6) and message[0] in (0, 129)
    return ("reply", "") if is_reply else ("request", "") if is_probe else None
