"""The nftables sets that hold the addresses of remote groups and address groups. No I/O."""

from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import NamedTuple

from netmuster.extensions import NftSet
from netmuster.services.security_groups.agent.plan import address_key
from netmuster.services.security_groups.agent.rules import Remote

_NONE: Mapping[str, str] = {}


class _Made(NamedTuple):
    held: Mapping[str, str]
    set: NftSet
    digest: str  # Of its ranges.


class RemoteSets:
    """It remembers each set, so that a change costs only the remote that it is in.

    Ranges that change in place match nothing for an instant, and one may be taking an address's place. So both of a
    remote's sets are named after its ranges: when those change, a packet that is under way ends with the old pair.
    """

    def __init__(self) -> None:
        self._made: dict[str, _Made] = {}

    def of(
        self, remotes: Iterable[Remote], addresses: Mapping[str, Mapping[str, str]]
    ) -> dict[Remote, dict[str, NftSet]]:
        """For each remote, its sets by name."""
        earlier, self._made = self._made, {}
        found: dict[Remote, dict[str, NftSet]] = {}
        for id, version in remotes:
            own: dict[str, _Made] = {}
            for are_ranges in (False, True):
                key = address_key(id, version, are_ranges)
                if (held := addresses.get(key, _NONE)) or not are_ranges:
                    is_current = key in earlier and earlier[key].held is held
                    own[key] = earlier[key] if is_current else _make(version, are_ranges, held)
            digest = "".join(each.digest for each in own.values())
            found[id, version] = {f"remote-{key}{digest}": each.set for key, each in own.items()}
            self._made |= own
        return found


def _make(version: int, are_ranges: bool, held: Mapping[str, str]) -> _Made:
    if not are_ranges:
        return _Made(held, NftSet(f"type ipv{version}_addr", held.values()), "")
    ranges = NftSet(f"type ipv{version}_addr; flags interval", held.values())
    return _Made(held, ranges, f"-{sha256(' '.join(sorted(ranges.elements)).encode()).hexdigest()[:16]}")
