"""A rule for the NIC no longer fits once that is in a bridge, and may be what lets the operator in. No I/O."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from netmuster.install.bridge.manager import Refused

_OF_NFT = re.compile(r'\b[io]if(?:name)? (?:!= |vmap )?(\{.*?\}|".*?")')
_OF_IPTABLES = re.compile(r" -[io] (\S+)")


def check_firewall(nic: str, bridge: str, rules: str) -> None:
    """`rules` are as nft and iptables-save list them."""
    mentions = [each for line in rules.splitlines() for each in _mentions(line.strip())]
    for_bridge = {rest for rest, names in mentions if _fits(bridge, names) and not _is_negated(rest)}
    for rest, names in mentions:
        if _fits(nic, names) and not _fits(bridge, names) and rest not in for_bridge:
            raise Refused(
                f"The firewall has a rule for {nic} that it lacks for {bridge}: `{names.join(rest)}`.",
                f"Give {bridge} the same rules first, also in the firewall's own configuration.",
            )


def _mentions(rule: str) -> Iterator[tuple[tuple[str, str], str]]:
    """Each naming of devices, after the text on either side of it."""
    for found in (_OF_IPTABLES if rule.startswith("-A ") else _OF_NFT).finditer(rule):
        yield (rule[: found.start(1)], rule[found.end(1) :]), found[1]


def _fits(device: str, names: str) -> bool:
    return any(fnmatchcase(device, it) for it in re.findall(r'"(.*?)"', names) or [names.replace("+", "*")])


def _is_negated(rest: tuple[str, str]) -> bool:
    """A second such rule makes nothing good."""
    return rest[0].endswith(("!= ", "! -i ", "! -o "))
