"""The nftables sets that hold the addresses of remote groups and address groups. No I/O."""

from collections.abc import Iterable, Mapping
from hashlib import sha256

from netmuster.extensions import NftSet
from netmuster.services.security_groups.agent.plan import address_key
from netmuster.services.security_groups.agent.rules import Remote

_NONE: Mapping[str, str] = {}


class RemoteSets:
    """It remembers each set, so that a change costs only the remote that it is in."""

    def __init__(self) -> None:
        self._made: dict[str, tuple[Mapping[str, str], str, NftSet]] = {}

    def of(
        self, remotes: Iterable[Remote], addresses: Mapping[str, Mapping[str, str]]
    ) -> dict[Remote, dict[str, NftSet]]:
        """For each remote, its sets by name."""
        earlier, self._made = self._made, {}
        found: dict[Remote, dict[str, NftSet]] = {}
        for id, version in remotes:
            for are_ranges in (False, True):
                key = address_key(id, version, are_ranges)
                if (held := addresses.get(key, _NONE)) or not are_ranges:
                    is_current = key in earlier and earlier[key][0] is held
                    self._made[key] = earlier[key] if is_current else (held, *_set(key, version, are_ranges, held))
                    _, name, elements = self._made[key]
                    found.setdefault((id, version), {})[name] = elements
        return found


def _set(key: str, version: int, are_ranges: bool, held: Mapping[str, str]) -> tuple[str, NftSet]:
    if not are_ranges:
        return f"remote-{key}", NftSet(f"type ipv{version}_addr", held.values())
    # Ranges that change in place match nothing for an instant. With another name, a new set is loaded ahead.
    ranges = NftSet(f"type ipv{version}_addr; flags interval", held.values())
    return f"remote-{key}-{sha256(' '.join(sorted(ranges.elements)).encode()).hexdigest()[:16]}", ranges
