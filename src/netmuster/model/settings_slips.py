"""Lines that must not be ignored, although nothing reads them: near misses of ours, and Neutron's restrictions."""

import re
from collections.abc import Collection, Iterable, Mapping
from difflib import SequenceMatcher

from netmuster.model.sections import Line

_OFF = "false|no|off|0"
_POLICY = "Roles have fixed rights here, so users could do what a policy forbids"
# By section and key: the values that restrict nothing, and what ignoring any other would come to.
_RESTRICTIONS = {
    ("oslo_policy", "policy_file"): ("", _POLICY),
    ("oslo_policy", "policy_dirs"): ("", _POLICY),
    ("oslo_policy", "policy_default_rule"): ("default", _POLICY),
    ("default", "policy_file"): ("", _POLICY),
    ("default", "policy_dirs"): ("", _POLICY),
    ("default", "policy_default_rule"): ("default", _POLICY),
    ("keystone_authtoken", "enforce_token_bind"): ("disabled|permissive", "A token would work for whoever holds it"),
    ("healthcheck", "allowed_source_ranges"): ("", "Health checks are answered from any address"),
    ("healthcheck", "ignore_proxied_requests"): (_OFF, "Health checks are answered through any proxy"),
    ("ssl", "ciphers"): ("", "Clients could use other ciphers"),
}
# The values that ask for guests' ports not to be filtered.
_UNFILTERED = {("securitygroup", "enable_security_group"): _OFF, ("securitygroup", "firewall_driver"): ".*noop.*"}
# Neutron's own, which only look like ours.
_LOOKALIKES = {"auth_uri", "auth_host", "auth_port"}


def restriction(line: Line) -> str | None:
    place = line.section.lower(), line.key
    if place in _UNFILTERED and re.fullmatch(_UNFILTERED[place], line.value, re.IGNORECASE):
        return (
            f"{line} cannot be honoured, since security groups are always on. Remove the line. To leave guests open, "
            "put them in a group that allows everything, or turn port security off on their ports or networks."
        )
    harmless, outcome = _RESTRICTIONS.get(place, (".*", ""))
    if line.value and not re.fullmatch(harmless, line.value, re.IGNORECASE):
        return f"{line} restricts access in a way that netmuster does not. {outcome}. Remove the line to accept that."
    return None


def near_miss(line: Line, keys_by_section: Mapping[str, Collection[str]]) -> str | None:
    """Of a key, of its section, or of both."""
    own = line.section.lower()
    for section in [own] if own in keys_by_section else _alike(own, keys_by_section):
        if key := meant_key(line.key, keys_by_section[section]):
            return _suggestion(line, section, key)
    return None


def meant_key(written: str, keys: Iterable[str]) -> str | None:
    return None if written in _LOOKALIKES else next(iter(_alike(written, keys)), None)


def misplaced(line: Line, keys_by_section: Mapping[str, Collection[str]]) -> str | None:
    """As when a section's heading is left out, or commented out."""
    for section, keys in keys_by_section.items():
        if line.key in keys:
            return _suggestion(line, section, line.key)
    return None


def _suggestion(line: Line, section: str, key: str) -> str:
    return f"{line} is not a setting. Write [{title(section)}] {key}, or remove the line."


def title(section: str) -> str:
    return section.upper() if section in ("default", "midonet") else section


def _alike(word: str, choices: Iterable[str]) -> list[str]:
    """The nearest first. One letter may be wrong, or two in a long word."""
    slips = {choice: _slips(word, choice) for choice in choices}
    return sorted((it for it in slips if slips[it] <= (1 if len(it) < 8 else 2)), key=lambda it: (slips[it], it))


def _slips(*words: str) -> int:
    written, meant = (re.sub(r"[\s_.-]", "", word) for word in words)
    if abs(len(written) - len(meant)) > 2:
        return abs(len(written) - len(meant))
    shared = sum(block.size for block in SequenceMatcher(None, written, meant).get_matching_blocks())
    return max(len(written), len(meant)) - shared
