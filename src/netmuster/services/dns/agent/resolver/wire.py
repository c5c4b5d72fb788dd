"""As much of DNS's messages as the resolver needs. No I/O."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_address

A, PTR, AAAA, ANY = 1, 12, 28, 255
OF_DELEGATIONS = (2, 6, 43, 48)  # NS, SOA, DS and DNSKEY.
TRANSFERS = (251, 252)
INTERNET = 1
NO_ERROR, SERVER_FAILURE, NO_SUCH_NAME, REFUSED = 0, 2, 3, 5

_HEADER = struct.Struct("!6H")
_IS_REPLY, _OPCODE, _AUTHORITATIVE, _TRUNCATED, _CAN_RECURSE = 0x8000, 0x7800, 0x0400, 0x0200, 0x0080
_WISHES = 0x0130  # Recursion, and the two flags of DNSSEC.
_EDNS = b"\0\0\x29"
_THE_QUESTIONS_NAME = b"\xc0\x0c"

Record = tuple[int, bytes]


class Query:
    def __init__(self, message: bytes) -> None:
        """Raises `ValueError` for anything but one plain question."""
        try:
            self._id, self._flags, questions, *_ = _HEADER.unpack_from(message)
            labels, at = [], _HEADER.size
            while 0 < (length := message[at]) < 64:
                labels.append(message[at + 1 : at + 1 + length])
                at += 1 + length
            self.type, self.kind = struct.unpack_from("!HH", message, at + 1)
        except (struct.error, IndexError):
            raise ValueError("it is cut short") from None
        if length or questions != 1 or self._flags & _IS_REPLY or at > _HEADER.size + 254:
            raise ValueError("it is no question")
        self.is_standard = not self._flags & _OPCODE
        self.name = ".".join(label.lower().decode("latin-1").replace(".", "\\.") for label in labels)
        self._question, rest = message[_HEADER.size : at + 5], message[at + 5 :]
        self._edns = rest[:9] + b"\0\0" if rest.startswith(_EDNS) and len(rest) >= 11 else b""

    @property
    def reversed_range(self) -> IPv4Network | IPv6Network | None:
        """The address whose name it asks for, or the range whose zone."""
        top, family, *parts = [*self.name.split(".")[::-1], ""]
        with suppress(ValueError):
            if (family, top) == ("in-addr", "arpa") and (parts := parts[:-1]):
                return IPv4Network((".".join([*parts, *"000"][:4]), 8 * len(parts)))
            if (family, top) == ("ip6", "arpa") and 0 < len(digits := "".join(parts)) == len(parts) - 1:
                return IPv6Network((bytes.fromhex(digits.ljust(32, "0")), 4 * len(digits)))
        return None

    def passed_on(self) -> bytes:
        """Only the question, the size of reply and the wish for DNSSEC: nothing else of a guest's goes outside."""
        return _HEADER.pack(self._id, self._flags & _WISHES, 1, 0, 0, bool(self._edns)) + self._question + self._edns

    def is_answered_by(self, reply: bytes) -> bool:
        return len(reply) >= _HEADER.size and int.from_bytes(reply[:2]) == self._id

    def reply(self, code: int, records: Sequence[Record] = (), room: int = 512) -> bytes:
        """No record may be cached, so a change is seen at once."""
        body, count = bytearray(self._question), 0
        for type, data in records:
            record = _THE_QUESTIONS_NAME + struct.pack("!HHIH", type, INTERNET, 0, len(data)) + data
            if _HEADER.size + len(body) + len(record) > room:
                break
            body += record
            count += 1
        flags = _IS_REPLY | _CAN_RECURSE | self._flags & (_OPCODE | 0x0100) | code
        flags |= _AUTHORITATIVE * (code in (NO_ERROR, NO_SUCH_NAME)) | _TRUNCATED * (count < len(records))
        return _HEADER.pack(self._id, flags, 1, count, 0, 0) + body


def code_of(reply: bytes) -> int:
    return reply[3] & 0xF


def address_record(address: str) -> Record:
    return AAAA if ":" in address else A, ip_address(address).packed


def name_record(name: str) -> Record:
    return PTR, b"".join(bytes([len(label)]) + label for label in name.encode().split(b".")) + b"\0"
