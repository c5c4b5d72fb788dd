"""The forms that an `opt_value` takes, and the bytes of a DHCPv6 option. dnsmasq encodes those of IPv4."""

import re
import struct
from ipaddress import IPv6Address, ip_address

from netmuster.services.dhcp.option_names import OptionKey

# By IP version, the options that hold a list of these.
ADDRESSES = {
    4: {1, 3, 4, 5, 6, 7, 8, 9, 10, 11, 16, 21, 28, 32, 33, 41, 42, 44, 45, 48, 49, 65, *range(68, 77), 150, 255},
    6: {22, 23, 27, 28, 31},
}
DOMAINS = {4: {119}, 6: {21, 24, 29, 30, 39}}
TEXTS = {4: {12, 15, 17, 18, 40, 64, 66, 67, 100, 101}, 6: {41, 42, 59}}
TIMES = {4: {51, 58, 59}, 6: {32, 82, 83}}
LEASE_TIME, SIP_SERVERS, NEXT_SERVER = OptionKey(4, 51), 120, 255

_USER_CLASS, _VENDOR_CLASS, _FQDN, _NTP_SERVER, _BOOT_PARAMETERS = 15, 16, 39, 56, 60
_NTP_UNICAST, _NTP_MULTICAST, _NTP_NAME = 1, 2, 3
_NO_DNS_UPDATES = b"\x04"
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_WIDTHS = {"b": 1, "s": 2, "i": 4}


def words_of(value: str) -> list[str]:
    return [word.strip() for word in value.split(",")]


def is_hex(value: str) -> bool:
    return re.fullmatch(r"[0-9a-fA-F]{1,2}(:[0-9a-fA-F]{1,2})+", value) is not None


def is_address_list(text: str, version: int, with_prefixes: bool = False) -> bool:
    """Separated by commas. An IPv6 address may be in brackets."""
    words = words_of(text)
    if version == 6:
        words = [re.sub(r"^\[(.*)\]$", r"\1", word) for word in words]
    elif with_prefixes:
        words = [re.sub(r"/([12]?[0-9]|3[0-2])$", "", word) for word in words]
    try:
        return "%" not in text and all(ip_address(word).version == version for word in words)
    except ValueError:
        return False


def is_domain_list(value: str) -> bool:
    """One that fits in an option."""
    names, label = words_of(value), r"[A-Za-z0-9_-]{1,63}"
    are_names = all(re.fullmatch(rf"{label}(\.{label})*\.?|\.", name) for name in names)
    return are_names and bool(re.search(r"[A-Za-z]|^\.$", value)) and sum(len(it) + 2 for it in names) < 255


def seconds_in(value: str) -> int | None:
    """Of a time such as 600 or 10m."""
    match = re.fullmatch(r"([0-9]{1,10})([smhdw]?)", value.lower())
    seconds = int(match[1]) * _UNITS[match[2]] if match else None
    return seconds if seconds is not None and seconds < 2**31 else None


def encode_v6(number: int, value: str, own_address: str = "::") -> bytes:
    """Raises a ValueError that says what the option takes. In a list of servers, :: stands for `own_address`."""
    if not value:
        return b""
    if number in ADDRESSES[6]:
        _require(_is_ipv6_list(value), "IPv6 addresses, separated by commas")
        return b"".join(address.packed for address in _addresses(value, own_address))
    if number == _FQDN:
        _require(is_domain_list(value) and "," not in value, "a domain name")
        return _NO_DNS_UPDATES + _domain(value.strip())
    if number in DOMAINS[6]:
        _require(is_domain_list(value), "domain names, separated by commas, that fit in one option")
        return b"".join(map(_domain, words_of(value)))
    if number in TIMES[6]:
        _require(seconds_in(value) is not None, "a number of seconds")
        return struct.pack("!I", seconds_in(value))
    if number in TEXTS[6]:
        return value.encode()
    if number == _BOOT_PARAMETERS:
        return _counted(words_of(value))
    if is_hex(value) and not _is_ipv6_list(value):
        return bytes(int(byte, 16) for byte in value.split(":"))
    return _structured(number, value, own_address)


def _structured(number: int, value: str, own_address: str) -> bytes:
    """One that could have been given in hex too."""
    if number == _USER_CLASS:
        return _counted(words_of(value))
    if number == _VENDOR_CLASS:
        vendor, *classes = words_of(value)
        _require(bool(re.fullmatch(r"[0-9]{1,9}", vendor)), "a vendor's number and its classes, such as 343,HTTPClient")
        return struct.pack("!I", int(vendor)) + _counted(classes)
    if number == _NTP_SERVER:
        return b"".join(struct.pack("!HH", kind, len(it)) + it for kind, it in _time_servers(value, own_address))
    if _is_ipv6_list(value):
        return b"".join(address.packed for address in _addresses(value, own_address))
    return as_number(value) or value.encode()


def as_number(value: str) -> bytes | None:
    """None if it is no number. A last b, s or i gives the width. Raises a ValueError if it does not fit."""
    if not (match := re.fullmatch(r"([0-9]+)([bsi]?)", value)):
        return None
    amount = int(match[1])
    width = _WIDTHS.get(match[2]) or next((it for it in (1, 2) if amount < 256**it), 4)
    _require(amount < 256**width, f"a number below {256**width}, text, or bytes such as 01:02")
    return amount.to_bytes(width)


def _time_servers(value: str, own_address: str) -> list[tuple[int, bytes]]:
    if _is_ipv6_list(value):
        return [
            (_NTP_MULTICAST if it.is_multicast else _NTP_UNICAST, it.packed) for it in _addresses(value, own_address)
        ]
    _require(is_domain_list(value), "IPv6 addresses or domain names, separated by commas")
    return [(_NTP_NAME, _domain(name)) for name in words_of(value)]


def _require(holds: bool, expected: str) -> None:
    if not holds:
        raise ValueError(expected)


def _is_ipv6_list(value: str) -> bool:
    return is_address_list(value, 6) and "." not in value


def _addresses(value: str, own_address: str) -> list[IPv6Address]:
    given = (IPv6Address(word.strip("[]")) for word in words_of(value))
    return [IPv6Address(own_address) if address.is_unspecified else address for address in given]


def _domain(name: str) -> bytes:
    return b"".join(bytes([len(label)]) + label.encode() for label in name.split(".") if label) + b"\0"


def _counted(words: list[str]) -> bytes:
    return b"".join(struct.pack("!H", len(word)) + word for word in map(str.encode, words))


def misleads_dnsmasq(number: int, value: str) -> bool:
    """Of an IPv4 option. dnsmasq takes a lone s or i for the width of a number, even in quotes, and drops it.

    It also crashes at the first request for some options if they are empty.
    """
    if number in TEXTS[4] and re.fullmatch(r"-*[si]", value):
        return True
    return not value.strip() and number in (*TIMES[4], 66, 67, NEXT_SERVER)
