"""What a host makes of the answers to its probes. No I/O and no clock."""

from collections.abc import Collection
from dataclasses import dataclass

from netmuster.model.link import ProbeReport

ROUND_SECONDS = 0.1
LAST_WAIT_SECONDS = 0.04  # For the answer to the last ping, by when the two before have had far longer.
MISSES = 3


@dataclass(slots=True)
class _Peer:
    has_answered: bool = False
    misses: int = 0
    large_misses: int = 0


class ProbeTally:
    def __init__(self) -> None:
        self._peers: dict[str, _Peer] = {}

    def watch(self, host_ids: Collection[str]) -> None:
        self._peers = {id: self._peers.get(id) or _Peer() for id in host_ids}

    def record(self, answered: Collection[str], took: float) -> None:
        """One round. In one that ran late it may be this host that was deaf, so its misses do not count."""
        for id, peer in self._peers.items():
            if id in answered:
                peer.has_answered, peer.misses = True, 0
            elif is_on_time(took):
                peer.misses += 1

    def record_large(self, answered: Collection[str]) -> None:
        """One round of probes of the full MTU. It says nothing of a peer that misses the small ones too."""
        for id, peer in self._peers.items():
            peer.large_misses = 0 if id in answered or peer.misses else peer.large_misses + 1

    def misses(self, host_id: str) -> int:
        """In a row, since it last answered. One that never has may only be dropping pings."""
        peer = self._peers.get(host_id)
        return peer.misses if peer and peer.has_answered else 0

    def is_lost(self, host_id: str) -> bool:
        return self.misses(host_id) >= MISSES

    @property
    def is_last_chance(self) -> bool:
        """Whether one more miss would lose a host."""
        return any(it.has_answered and it.misses == MISSES - 1 for it in self._peers.values())

    @property
    def hears_anyone(self) -> bool:
        return any(it.has_answered and it.misses < MISSES - 1 for it in self._peers.values())

    @property
    def probes(self) -> ProbeReport:
        peers = sorted(self._peers.items())
        return ProbeReport(
            heard=tuple(id for id, it in peers if it.has_answered and it.misses < MISSES),
            lost=tuple(id for id, it in peers if it.has_answered and it.misses >= MISSES),
            never_heard=tuple(id for id, it in peers if not it.has_answered and it.misses >= MISSES),
            narrow=tuple(id for id, it in peers if it.large_misses >= MISSES and it.misses < MISSES),
        )


def is_on_time(took: float) -> bool:
    return took < 2 * ROUND_SECONDS
