"""The rules with which the kernel obeys a claim by itself, whether or not an agent is running."""

import hashlib
from collections.abc import Callable, Collection, Mapping

from netmuster.agent.linux import nft_kernel
from netmuster.agent.linux.frames import CLAIM_TYPE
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

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._tokens: Mapping[str, Collection[str]] = {}
        self._elements: set[str] = set()

    def hold(
        self, tokens: Mapping[str, Collection[str]], generation: str, lower: Callable[[Collection[str]], None]
    ) -> Collection[str]:
        """`tokens` are by device. Returns the devices that it let go, whose links `lower` was to take down first."""
        for device in changed_keys(self._tokens, tokens):
            self._elements -= {_element(device, token) for token in self._tokens.get(device, ())}
            self._elements |= {_element(device, token) for token in tokens.get(device, ())}
        self._tokens, heard = tokens, f"heard-{hashlib.sha256(generation.encode()).hexdigest()[:12]}"
        self._tables.keep(TABLE, _table(self._elements, heard))

        # In a transaction of its own, since until the tokens are gone their claims would fence the device again.
        fenced = set(map(_name, nft_kernel.keys(TABLE, "fenced")))  # First, as a claim fills this set last.
        claims = {(_name(key), key[_NAME_BYTES:].hex()) for key in nft_kernel.keys(TABLE, heard)}
        void = {(device, token) for device, token in claims if token not in tokens.get(device, ())}
        freed = fenced - {device for device, _ in claims - void}
        lower(freed)
        self._tables.discard(TABLE, {"fenced": [f'"{it}"' for it in freed], heard: [_element(*it) for it in void]})
        return freed


def _table(tokens: Collection[str], heard: str) -> NftTable:
    sets = {
        "tokens": NftSet(f"typeof {_CLAIM}", tokens),
        heard: NftSet(f"typeof {_CLAIM}; {_FILLED_BY_CLAIMS}"),
        "fenced": NftSet(f"type ifname; {_FILLED_BY_CLAIMS}"),
    }
    rules = {
        "prerouting": "iifname @fenced drop",
        "forward": f"ether type {CLAIM_TYPE} {_CLAIM} @tokens add @{heard} {{ {_CLAIM} }} add @fenced {{ oifname }}",
        "postrouting": "oifname @fenced drop",
    }
    chains = {hook: NftChain([rule], f"type filter hook {hook} priority filter - 20") for hook, rule in rules.items()}
    return NftTable(sets, chains=chains)


def _element(device: str, token: str) -> str:
    return f'"{device}" . 0x{token}'


def _name(key: bytes) -> str:
    return key[:_NAME_BYTES].rstrip(b"\0").decode()
