"""What a plugin does by itself, with no request to prompt it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from netmuster.extensions.server.transaction import Transaction

T = TypeVar("T")


class Store(Protocol):
    """A loop's way to the database. Both calls block, and raise once this server is no longer the leader."""

    def read(self, work: Callable[[Transaction], T]) -> T:
        """Run `work` on a consistent view, and return its result."""

    def write(self, work: Callable[[Transaction], T]) -> T:
        """Run `work` and commit. All other changes wait for it, so it must call no other service.

        Like a request it has a time limit, and may be rolled back and run again to let a failover go first.
        """


@dataclass(frozen=True, slots=True)
class Loop:
    """A function that the leading server calls again and again, on a thread of its own, so it may block.

    If it raises, or goes for `patience` seconds without using the store, `status` names it and nothing else is held up.
    """

    name: str
    """As in "The server's NAME is failing"."""
    cycle: Callable[[Store], object]
    """One round of the work."""
    interval: float = 1
    """Seconds from the end of one round to the start of the next."""
    patience: float = 60
    """Seconds after which a round counts as hung. No other begins until it has ended."""
