"""DHCPv6's messages as bytes (RFC 8415)."""

import struct

SOLICIT, ADVERTISE, REQUEST, CONFIRM, RENEW, REBIND, REPLY, RELEASE, DECLINE, INFORMATION_REQUEST = *range(1, 10), 11

CLIENT_ID, SERVER_ID, IA_NA, IA_TA, IA_ADDRESS, REQUESTED_OPTIONS, PREFERENCE = range(1, 8)
STATUS, RAPID_COMMIT, USER_CLASS = 13, 14, 15
DNS_SERVERS, DOMAIN_SEARCH, IA_PD, REFRESH_TIME = 23, 24, 25, 32

SUCCESS, NO_ADDRESSES, NOT_ON_LINK, NO_PREFIXES = 0, 2, 4, 6

FOR_EVER = 0xFFFFFFFF

Options = list[tuple[int, bytes]]


class Malformed(Exception):
    pass


def parse(data: bytes) -> Options:
    options, at = [], 0
    while at < len(data):
        start = at + 4
        code, end = int.from_bytes(data[at : at + 2]), start + int.from_bytes(data[at + 2 : start])
        if end > len(data):
            raise Malformed
        options.append((code, data[start:end]))
        at = end
    return options


def option(code: int, body: bytes = b"") -> bytes:
    return struct.pack("!HH", code, len(body)) + body


def status(code: int) -> bytes:
    return option(STATUS, struct.pack("!H", code))


def address(packed: bytes, seconds: int) -> bytes:
    return option(IA_ADDRESS, packed + struct.pack("!II", seconds, seconds))


def association(code: int, id: bytes, seconds: int, body: bytes) -> bytes:
    """An IA_NA or an IA_PD, to be renewed and then rebound well before `seconds` are over."""
    timers = (FOR_EVER, FOR_EVER) if seconds == FOR_EVER else (seconds // 2, seconds * 7 // 8)
    return option(code, id + struct.pack("!II", *timers) + body)


class Message:
    """A client's."""

    def __init__(self, data: bytes) -> None:
        if len(data) < 4:
            raise Malformed
        self.type, self.transaction = data[0], data[1:4]
        options = parse(data[4:])
        self.options = dict(options)
        # By the id of each IA_NA, the addresses that it names.
        self.associations = {body[:4]: _addresses_in(body) for code, body in options if code == IA_NA}
        self.delegations = [body[:4] for code, body in options if code == IA_PD]

    @property
    def addresses(self) -> list[bytes]:
        return [address for named in self.associations.values() for address in named]

    @property
    def is_from_ipxe(self) -> bool:
        return b"iPXE" in self.options.get(USER_CLASS, b"")

    def asks_for(self, code: int) -> bool:
        """One that has no list of wishes gets everything."""
        wishes = self.options.get(REQUESTED_OPTIONS)
        return wishes is None or any(wishes[at : at + 2] == code.to_bytes(2) for at in range(0, len(wishes), 2))


def _addresses_in(association: bytes) -> list[bytes]:
    bodies = [body for code, body in parse(association[12:]) if code == IA_ADDRESS]
    if len(association) < 12 or any(len(body) < 24 for body in bodies):
        raise Malformed
    return [body[:16] for body in bodies]
