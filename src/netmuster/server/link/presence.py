"""Which hosts have gone silent. Time is passed in, from the server's monotonic clock; hosts' clocks play no part."""

from collections.abc import KeysView, Mapping
from itertools import islice

from netmuster.server.fleet.health import CLOSED_LINK

LINKING_SECONDS = 0.008  # The pace at which hosts are asked to come back: a handshake, enrolment and snapshot each.


class Presence:
    def __init__(self, down_after: float) -> None:
        self._down_after = down_after
        self._connections: dict[str, int] = {}
        self._deadlines: dict[str, float] = {}
        self._heard: dict[str, None] = {}  # In the order in which they came to need recording.

    def expect(self, connections: Mapping[str, int], now: float, round_seconds: float = 0) -> None:
        """Hosts that are alive and must link again stay so for two rounds, since one may miss its first turn."""
        deadline = now + self._down_after + 2 * max(round_seconds, LINKING_SECONDS * len(connections))
        self._connections.update(connections)
        self._deadlines.update(dict.fromkeys(connections, deadline))

    def connected(self, host_id: str, connection: int, now: float) -> None:
        self._connections[host_id] = connection
        self._deadlines[host_id] = now + self._down_after

    def connection_of(self, host_id: str) -> int | None:
        return self._connections.get(host_id)

    def watched(self) -> KeysView[str]:
        return self._connections.keys()

    def heard(self, host_id: str, now: float) -> None:
        if host_id in self._deadlines:
            self._deadlines[host_id] = now + self._down_after
            self._heard[host_id] = None

    def closed(self, host_id: str, connection: int) -> None:
        if self._connections.get(host_id) == connection:
            self._deadlines[host_id] = float("-inf")

    def excuse(self, seconds: float) -> None:
        """The server was not listening for this long, and that is no host's fault."""
        for host_id in self._deadlines:
            self._deadlines[host_id] += seconds

    def postpone(self, until: float) -> None:
        self._deadlines = {host_id: max(due, until) for host_id, due in self._deadlines.items()}

    def lost(self, now: float) -> dict[str, int]:
        """By host, the connection that is over. They stay in the answer until they are forgotten."""
        if min(self._deadlines.values(), default=now) > now:  # As nearly always, and this is quicker.
            return {}
        return {host_id: self._connections[host_id] for host_id, due in self._deadlines.items() if due <= now}

    def cause(self, host_id: str) -> str:
        """Of a lost host."""
        is_closed = self._deadlines[host_id] == float("-inf")
        return CLOSED_LINK if is_closed else f"it was silent for {self._down_after:g} s"

    def forget(self, host_id: str, connection: int) -> None:
        if self._connections.get(host_id) == connection:
            del self._connections[host_id], self._deadlines[host_id]

    def take_heard(self, most: int | None = None) -> list[str]:
        taken = list(islice(self._heard, most))
        for host_id in taken:
            del self._heard[host_id]
        return taken
