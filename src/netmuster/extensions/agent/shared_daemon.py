"""One process for a whole host, which listens inside namespaces and calls out from the host's own."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol


@dataclass(frozen=True, slots=True)
class Listener:
    """A socket for a `SharedDaemon`, on an IPv4 address inside a namespace."""

    namespace: str
    protocol: Literal["tcp", "udp"]
    address: str
    port: int


class SharedDaemon(Protocol):
    """It runs without privileges for as long as it holds a value, and outlives the agent.

    Its module has a class `Server`, with `put(key, value)`, which gets None for a key that is dropped, and
    `async serve(key, socket)`, which is run for each listener. It should import little, and all of that at the start.
    """

    def held(self) -> Collection[str]:
        """The keys that it has, including any from an earlier run of the agent."""

    def keep(self, key: str, value: object, listeners: Sequence[Listener] = ()) -> None:
        """Returns once it has the value, as JSON, and each listener whose namespace is there."""

    def holds(self, key: str, listeners: Sequence[Listener] = ()) -> bool:
        """For `is_intact`. False once the process has been lost, or a namespace has come or been made anew."""

    def drop(self, keys: Collection[str]) -> None: ...

    def check(self) -> None:
        """Finds out whether it has died or hung. It never waits, and so must be called often, as from `suspects`."""
