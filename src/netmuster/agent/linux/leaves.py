"""The small bridges that take a network's service ports once its own bridge has enough. No I/O.

A bridge takes 1,023 ports, and its work for each broadcast grows with their number.
"""

import re
from dataclasses import dataclass
from typing import Self

PREFIX = "brq"  # Of all our bridges. The host's firewall is told to let these be.
TRUNKS = '"trd*"'  # For nftables: the ends that lead down to leaves.

ON_THE_ROOT = 32  # So many ports are spared the further hop.
ON_A_LEAF = 96
# The kernel queues a broadcast's copies for all leaves of one depth at once, and a stock one holds 1,000.
ABREAST = 8

_NAME = re.compile(rf"(?:{PREFIX}|trd)([^.]+)\.(\d+)")


@dataclass(frozen=True, slots=True, order=True)
class Leaf:
    """It hangs on the network's bridge, or on another leaf, by a veth pair: its trunk."""

    network: str  # As `label` gives it.
    number: int

    @classmethod
    def named(cls, device: str | None) -> Self | None:
        """The one that has this bridge or trunk."""
        match = _NAME.fullmatch(device or "")
        return cls(match[1], int(match[2])) if match else None

    @property
    def name(self) -> str:
        return f"{PREFIX}{self.network}.{self.number}"

    @property
    def trunk(self) -> str:
        """The end that is on its parent."""
        return f"trd{self.network}.{self.number}"

    @property
    def own_end(self) -> str:
        return f"tru{self.network}.{self.number}"

    @property
    def parent(self) -> "Leaf | None":
        return Leaf(self.network, self.number - ABREAST) if self.number >= ABREAST else None

    @property
    def path(self) -> list["Leaf"]:
        """From the one that hangs on the network's bridge, down to itself."""
        return [Leaf(self.network, number) for number in range(self.number % ABREAST, self.number + 1, ABREAST)]


def label(network_id: str) -> str:
    """As much of the id as leaves room for a leaf's number."""
    return network_id[:8]
