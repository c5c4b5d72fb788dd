"""The rules with which the kernel obeys a claim by itself, whether or not an agent is running."""

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from netmuster.agent.linux import nft_kernel
from netmuster.agent.linux.bridges import Bridges
from netmuster.agent.linux.frames import CLAIM_TYPE
from netmuster.agent.linux.leaves import TRUNKS, Leaf
from netmuster.agent.linux.nft import Tables
from netmuster.extensions.agent.nft import NftChain, NftSet, NftTable
from netmuster.model.changes import changed_keys

TABLE = "bridge netmuster-claims"

_NAME_BYTES = 16
_CLAIM = "oifname . @nh,0,128"  # A claim is a broadcast, so it is seen on its way to each device of its own network.
_FILLED_BY_CLAIMS = "flags dynamic; size 65535"


class Fence:
    """A device stays fenced for as long as it holds a token that was claimed. Only the kernel remembers which.

    It remembers by generation, since a restored database may bring back a stay that has been claimed since.
    """

    def __init__(self, tables: Tables, bridges: Bridges) -> None:
        self._tables, self._bridges = tables, bridges
        self._leaves: Mapping[str, Leaf] = {}
        self._ways = Counter[str]()  # Two devices behind one trunk may hold the same token.
        self._tokens: Mapping[str, Collection[str]] = {}
        self._elements: set[str] = set()

    def closed(self) -> set[str]:
        """The devices that claims have closed."""
        return set(map(_name, nft_kernel.keys(TABLE, "fenced")))

    def hold(
        self, tokens: Mapping[str, Collection[str]], generation: str, lower: Callable[[Collection[str]], None]
    ) -> Collection[str]:
        """`tokens` are by device. Returns the devices that it let go, whose links `lower` was to take down first."""
        for device in changed_keys(self._tokens, tokens):
            self._elements -= {_element(device, token) for token in self._tokens.get(device, ())}
            self._elements |= {_element(device, token) for token in tokens.get(device, ())}
        self._lay_ways(tokens, self._bridges.leaves)
        self._tokens, heard = tokens, f"heard-{hashlib.sha256(generation.encode()).hexdigest()[:12]}"
        self._tables.keep(TABLE, _table(self._elements, self._ways, heard))

        # In a transaction of its own, since until the tokens are gone their claims would fence the device again.
        fenced = self.closed()  # First, as a claim fills this set last.
        claims = {(_name(key), key[_NAME_BYTES:].hex()) for key in nft_kernel.keys(TABLE, heard)}
        void = {(device, token) for device, token in claims if token not in tokens.get(device, ())}
        freed = fenced - {device for device, _ in claims - void}
        lower(freed)
        self._tables.discard(TABLE, {"fenced": [f'"{it}"' for it in freed], heard: [_element(*it) for it in void]})
        return freed

    def _lay_ways(self, tokens: Mapping[str, Collection[str]], leaves: Mapping[str, Leaf]) -> None:
        """A claim goes down only those trunks that lead to its token."""
        changed = {*changed_keys(self._tokens, tokens), *changed_keys(self._leaves, leaves)}
        self._ways.update(_ways(changed, tokens, leaves))
        self._ways -= Counter(_ways(changed, self._tokens, self._leaves))
        self._leaves = leaves


def _ways(devices: Iterable[str], tokens: Mapping[str, Collection[str]], leaves: Mapping[str, Leaf]) -> Iterator[str]:
    for device in filter(leaves.__contains__, devices):
        yield from (_element(leaf.trunk, token) for leaf in leaves[device].path for token in tokens.get(device, ()))


def _table(tokens: Collection[str], ways: Collection[str], heard: str) -> NftTable:
    sets = {
        "tokens": NftSet(f"typeof {_CLAIM}", tokens),
        "ways": NftSet(f"typeof {_CLAIM}", ways),
        heard: NftSet(f"typeof {_CLAIM}; {_FILLED_BY_CLAIMS}"),
        "fenced": NftSet(f"type ifname; {_FILLED_BY_CLAIMS}"),
    }
    rules = {
        "prerouting": ["iifname @fenced drop"],
        "forward": [
            f"ether type {CLAIM_TYPE} {_CLAIM} @tokens add @{heard} {{ {_CLAIM} }} add @fenced {{ oifname }}",
            f"ether type {CLAIM_TYPE} oifname {TRUNKS} {_CLAIM} != @ways drop",
        ],
        "postrouting": ["oifname @fenced drop"],
    }
    chains = {hook: NftChain(each, f"type filter hook {hook} priority filter - 20") for hook, each in rules.items()}
    return NftTable(sets, chains=chains)


def _element(device: str, token: str) -> str:
    return f'"{device}" . 0x{token}'


def _name(key: bytes) -> str:
    return key[:_NAME_BYTES].rstrip(b"\0").decode()
