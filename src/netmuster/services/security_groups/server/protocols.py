"""IP protocols, as rules spell them."""

import re

from netmuster.extensions.server import InvalidInput

NUMBERS = {
    "any": 0,
    "ip": 0,
    "hopopt": 0,
    "icmp": 1,
    "igmp": 2,
    "ipip": 4,
    "tcp": 6,
    "egp": 8,
    "udp": 17,
    "dccp": 33,
    "ipv6-encap": 41,
    "ipv6-route": 43,
    "ipv6-frag": 44,
    "rsvp": 46,
    "gre": 47,
    "esp": 50,
    "ah": 51,
    "ipv6-icmp": 58,
    "icmpv6": 58,
    "ipv6-nonxt": 59,
    "ipv6-opts": 60,
    "ospf": 89,
    "vrrp": 112,
    "pgm": 113,
    "sctp": 132,
    "udplite": 136,
}
WITH_PORTS = {NUMBERS[name]: name for name in ("tcp", "udp", "udplite", "sctp", "dccp")}
ICMP = {NUMBERS["icmp"], NUMBERS["ipv6-icmp"]}
IPV6_ONLY = {number for name, number in NUMBERS.items() if name.startswith("ipv6-")}
AS_IPV6_SPELLS_IT = {"icmp": "ipv6-icmp", "icmpv6": "ipv6-icmp", "1": "58"}


def checked(given: object) -> str | None:
    if given is None:
        return None
    if (text := str(given).lower()) in NUMBERS:
        return text
    if re.fullmatch(r"[0-9]{1,3}", text) and int(text) < 256:
        return str(int(text))
    raise InvalidInput(
        "SecurityGroupRuleInvalidProtocol",
        f"The protocol '{text[:80]}' is neither a number from 0 to 255 nor one of {', '.join(sorted(NUMBERS))}.",
    )


def number(protocol: str | None) -> int | None:
    """None for every protocol, which is also what 0 means to Neutron."""
    return None if protocol is None else int(NUMBERS.get(protocol, protocol)) or None
