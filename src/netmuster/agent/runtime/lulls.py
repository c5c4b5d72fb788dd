"""When the worker leaves the machine to the packets of a move, and keeps its books later. No I/O and no clock."""

from collections.abc import Mapping

from netmuster.model.changes import changed_keys
from netmuster.model.grants import Heir
from netmuster.model.link import Delta, Snapshot

_AFTER_TAKEOVER_SECONDS, _AFTER_MOVE_SECONDS = 0.4, 0.05
_BETWEEN_MOVES_SECONDS = 0.25  # So that a stream of them cannot starve the rest.


class Lulls:
    def __init__(self) -> None:
        self._ends_at = 0.0

    def after_takeover(self, now: float) -> None:
        self._ends_at = now + _AFTER_TAKEOVER_SECONDS

    def after_move(self, now: float) -> None:
        """One that the server has made."""
        if now > self._ends_at + _BETWEEN_MOVES_SECONDS:
            self._ends_at = now + _AFTER_MOVE_SECONDS

    def seconds_left(self, now: float) -> float:
        return max(self._ends_at - now, 0)


def may_move_ports(update: Snapshot | Delta) -> bool:
    """A port's standby changes whenever its owner does."""
    if isinstance(update, Snapshot):
        return False
    return Heir.kind in {*(entry.kind for entry in update.put), *(kind for kind, _ in update.drop)}


def has_moved_ports(before: Mapping[str, Heir], after: Mapping[str, Heir]) -> bool:
    """A port that is new, or gets its first standby, has moved nowhere, and waits only to be built."""
    return any(id in before for id in changed_keys(before, after))
