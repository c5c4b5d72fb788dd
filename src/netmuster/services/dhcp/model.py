"""What a DHCP server's host is told, and the options that a port may set."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address

from msgspec import Struct

from netmuster.extensions import AgentKind, FixedIp, StaticRoute, Value

__all__ = ["DhcpAddition", "DhcpOption", "Lease", "is_host_name"]

DHCP_AGENT = AgentKind("DHCP agent", "netmuster-dhcp-agent", "dhcp_agent")
DHCP_OWNER = "network:dhcp"


class DhcpOption(Struct, frozen=True):
    """As in a port's `extra_dhcp_opts`: a name such as "ntp-server", or a number."""

    opt_name: str
    opt_value: str
    ip_version: int


class Lease(Value, frozen=True):
    """What to answer a port of a network whose DHCP the receiver serves."""

    kind = "lease"
    network_id: str
    mac: str
    fixed_ips: tuple[FixedIp, ...]
    options: tuple[DhcpOption, ...]
    is_replica: bool  # A port of the DHCP service itself, which guests are given as a name server.


# Any other option goes by its number.
_NAMED = {
    4: {
        "netmask": 1, "time-offset": 2, "router": 3, "dns-server": 6, "log-server": 7, "lpr-server": 9,
        "hostname": 12, "boot-file-size": 13, "domain-name": 15, "swap-server": 16, "root-path": 17,
        "extension-path": 18, "ip-forward-enable": 19, "default-ttl": 23, "mtu": 26, "broadcast": 28,
        "static-route": 33, "nis-domain": 40, "nis-server": 41, "ntp-server": 42, "vendor-encap": 43,
        "netbios-ns": 44, "netbios-dd": 45, "netbios-nodetype": 46, "netbios-scope": 47, "T1": 58, "T2": 59,
        "vendor-class": 60, "tftp-server": 66, "bootfile-name": 67, "smtp-server": 69, "user-class": 77,
        "client-arch": 93, "posix-timezone": 100, "tzdb-timezone": 101, "domain-search": 119, "sip-server": 120,
        "classless-static-route": 121, "tftp-server-address": 150, "path-prefix": 210, "wpad": 252,
        "server-ip-address": 255,
    },
    6: {
        "sip-server-domain": 21, "sip-server": 22, "dns-server": 23, "domain-search": 24, "nis-server": 27,
        "nis-domain": 29, "sntp-server": 31, "information-refresh-time": 32, "posix-timezone": 41,
        "tzdb-timezone": 42, "ntp-server": 56, "bootfile-url": 59, "bootfile-param": 60,
    },
}  # fmt: skip


@dataclass(frozen=True, slots=True)
class DhcpAddition:
    """What another feature adds to a network's DHCP and DNS. Its `HostBuilder` contributes these.

    What the network's owner has set comes first: a port's own options, and a subnet's own routes.
    """

    network_id: str
    options: Sequence[DhcpOption] = ()
    """For every guest. One that dnsmasq could not take, as for its length, is left out."""
    routes: Sequence[StaticRoute] = ()
    """Each goes to the IPv4 subnet that holds its next hop, if the reply has room for it."""
    names: Sequence[tuple[str, str]] = ()
    """Each name with an address, answered both ways. One that fails `is_host_name` is left out."""


def is_host_name(text: str) -> bool:
    """Labels of letters, digits, dashes and underscores, joined by dots."""
    return len(text) <= 253 and re.fullmatch(r"\w[\w-]{0,62}(\.\w[\w-]{0,62})*", text, re.ASCII) is not None


def is_address_list(text: str, version: int, with_prefixes: bool = False) -> bool:
    """Separated by commas. An IPv6 address may be in brackets."""
    words = [word.strip() for word in text.split(",")]
    if version == 6:
        words = [re.sub(r"^\[(.*)\]$", r"\1", word) for word in words]
    elif with_prefixes:
        words = [re.sub(r"/([12]?[0-9]|3[0-2])$", "", word) for word in words]
    try:
        return "%" not in text and all(ip_address(word).version == version for word in words)
    except ValueError:
        return False


def option_number(name: str, ip_version: int) -> int | None:
    if name.isascii() and name.isdigit():
        return int(name) if 0 < int(name) < (255 if ip_version == 4 else 65536) else None
    return _NAMED[ip_version].get(name)
