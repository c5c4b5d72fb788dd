"""Ethernet frames with correct checksums, made by hand so that no guest's own stack has a say."""

import struct
from dataclasses import dataclass, replace
from ipaddress import ip_address

TCP, UDP, SCTP, ICMP, ICMP6 = 6, 17, 132, 1, 58
_ECHO_REPLIES = {(ICMP, 8): 0, (ICMP6, 128): 129}


@dataclass(frozen=True)
class Packet:
    source: str
    destination: str
    protocol: int
    source_port: int = 0  # For ICMP, the id.
    destination_port: int = 0
    icmp_type: int = 0
    icmp_code: int = 0
    is_answer: bool = False  # For TCP, a SYN-ACK.

    @property
    def version(self):
        return 6 if ":" in self.source else 4

    def answer(self):
        """None where the protocol has none that the kernel would know from these few fields."""
        back = replace(self, source=self.destination, destination=self.source, is_answer=True)
        if self.protocol in (ICMP, ICMP6):
            type = _ECHO_REPLIES.get((self.protocol, self.icmp_type))
            return None if type is None else replace(back, icmp_type=type)
        if self.is_answer or self.protocol == SCTP:
            return None
        return replace(back, source_port=self.destination_port, destination_port=self.source_port)

    def frame(self, source_mac, destination_mac, payload):
        """It ends with the payload."""
        ends = ip_address(self.source).packed + ip_address(self.destination).packed
        body = self._transport(ends, payload)
        if self.version == 6:
            header = b"\x86\xdd" + struct.pack("!IHBB", 6 << 28, len(body), self.protocol, 64) + ends
        else:
            header = b"\x08\0" + _summed(struct.pack("!BxH4xBB2x", 0x45, 20 + len(body), 64, self.protocol) + ends, 10)
        return ethernet(source_mac, destination_mac) + header + body

    def _transport(self, ends, payload):
        ports = struct.pack("!HH", self.source_port, self.destination_port)
        if self.protocol == TCP:
            numbers = (0, 1 + len(payload), 0x12) if self.is_answer else (0, 0, 0x02)
            head, at = ports + struct.pack("!IIBBH4x", *numbers[:2], 5 << 4, numbers[2], 65535), 16
        elif self.protocol == UDP:
            head, at = ports + struct.pack("!H2x", 8 + len(payload)), 6
        elif self.protocol in (ICMP, ICMP6):
            head, at = struct.pack("!BB2xH2x", self.icmp_type, self.icmp_code, self.source_port), 2
        else:
            return ports + payload
        pseudo = b"" if self.protocol == ICMP else ends + struct.pack("!HH", self.protocol, len(head + payload))
        return _summed(head + payload, at, pseudo)


def ethernet(source_mac, destination_mac):
    return bytes.fromhex((destination_mac + source_mac).replace(":", ""))


def _summed(data, at, pseudo_header=b""):
    """`data` has an even length, and zeros where the sum goes."""
    checksum = -int.from_bytes(pseudo_header + data) % 0xFFFF or 0xFFFF
    return data[:at] + checksum.to_bytes(2) + data[at + 2 :]
