"""What a plugin may ask about one host. It is for administrators' eyes alone."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol, cast

from netmuster.extensions.server.transaction import Transaction


@dataclass(frozen=True, slots=True)
class HostState:
    """Whether packets get through a host, and whether it has what it was told."""

    id: str
    name: str
    is_member: bool
    is_alive: bool
    is_simulated: bool
    outage: str | None
    """Why no packet passes, as in "it is fenced". A host whose agent is down, but that others hear, has none."""
    behind_since: float | None
    """It may lack what was changed since this time."""
    unapplied: Collection[str] | None
    """The ids of the published rows with a change that it may lack. None if only that time is known."""
    dead_uplinks: Collection[str]
    """The physical networks on which it has no carrier."""
    lost: Collection[str]
    """The ids of the hosts that have stopped answering its pings."""
    narrow: Collection[str]
    """Of those that answer only small ones."""


class _Hosts(Protocol):
    def state_of(self, tx: Transaction, id: str) -> HostState: ...


def host_state(tx: Transaction, host_id: str) -> HostState:
    """Of the host that a row refers to."""
    return cast(_Hosts, tx.registry.collections["host"]).state_of(tx, host_id)
