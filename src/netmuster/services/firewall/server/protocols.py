"""IP protocols and port ranges, as rules spell them."""

import re

from netmuster.services.firewall.model import PortRange

NUMBERS = {"icmp": 1, "tcp": 6, "udp": 17, "gre": 47, "esp": 50, "ah": 51, "ipv6-icmp": 58, "sctp": 132}
WITH_PORTS = (6, 17, 132)


def protocol_number(protocol: str | None, ip_version: int) -> int | None:
    if protocol is None:
        return None
    return NUMBERS["ipv6-icmp"] if (protocol, ip_version) == ("icmp", 6) else NUMBERS.get(protocol) or int(protocol)


def checked_protocol(given: object) -> str | None:
    text = str(given).lower()
    if given is None or text == "any":
        return None
    if text not in NUMBERS and not (re.fullmatch(r"[0-9]{1,3}", text) and int(text) < 256):
        raise ValueError(f"'{given}' is not one of {', '.join(NUMBERS)}, any, or a number from 0 to 255")
    return text


def port_range(text: str | None) -> PortRange | None:
    if text is None:
        return None
    bounds = re.fullmatch(r"([0-9]{1,5})(?::([0-9]{1,5}))?", text)
    if not bounds or not 1 <= int(bounds[1]) <= int(bounds[2] or bounds[1]) <= 65535:
        raise ValueError(f"'{text}' is not a port from 1 to 65535, or a range such as 80:90")
    return int(bounds[1]), int(bounds[2] or bounds[1])


def checked_ports(given: object) -> str | None:
    ports = port_range(None if given is None else str(given))
    return ports and ":".join(map(str, dict.fromkeys(ports)))
