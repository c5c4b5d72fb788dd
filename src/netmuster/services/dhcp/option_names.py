"""Which option an `opt_name` means, and for which clients."""

import re
from typing import NamedTuple

# Any other option goes by its number.
_NAMED = {
    4: {
        "netmask": 1, "time-offset": 2, "router": 3, "dns-server": 6, "log-server": 7, "lpr-server": 9,
        "hostname": 12, "boot-file-size": 13, "domain-name": 15, "swap-server": 16, "root-path": 17,
        "extension-path": 18, "ip-forward-enable": 19, "default-ttl": 23, "mtu": 26, "broadcast": 28,
        "static-route": 33, "nis-domain": 40, "nis-server": 41, "ntp-server": 42, "vendor-encap": 43,
        "netbios-ns": 44, "netbios-dd": 45, "netbios-nodetype": 46, "netbios-scope": 47, "lease-time": 51,
        "T1": 58, "T2": 59, "vendor-class": 60, "client-id": 61,
        "tftp-server": 66, "bootfile-name": 67, "smtp-server": 69, "user-class": 77,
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
# By IP version, the options of the exchange itself, which a server fills in or only a client or a relay sends.
RESERVED = {4: {50, 52, 53, 54, 55, 57, 80, 81, 82, 118}, 6: {*range(1, 15), 18, 19, 20, 25, 26}}
# dnsmasq's spellings, as Ironic and other users of Neutron send them. 175 is the option by which iPXE shows itself.
_NAME = re.compile(r"(?P<condition>tag:!?ipxe6?,|!175,)?(?:(?P<prefix>option6?):)?(?P<name>[\w-]+)", re.ASCII)


class OptionKey(NamedTuple):
    """Two names with one key are spellings of the same thing."""

    version: int
    number: int
    for_ipxe: bool | None = None  # True: only for iPXE. False: only for other clients. None: for all.


def option_key(name: str, version: int) -> OptionKey | None:
    """None for a name that means nothing."""
    match = _NAME.fullmatch(name)
    if match is None or version not in _NAMED or match["prefix"] not in (None, "option6" if version == 6 else "option"):
        return None
    number = int(match["name"]) if match["name"].isdigit() else _NAMED[version].get(match["name"], 0)
    if not 0 < number < (256 if version == 4 else 65536):
        return None
    return OptionKey(version, number, "!" not in match["condition"] if match["condition"] else None)
