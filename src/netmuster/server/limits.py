"""How much one client or host may ask for. All are well above real use."""

import time
from collections.abc import Hashable

from netmuster.model.errors import TooMany

HEAD_BYTES = 128 * 2**10
BODY_BYTES = 4 * 2**20
SMALL_BODY_BYTES = 64 * 2**10  # A larger one is read only for a caller who has logged in.
REQUEST_SECONDS = 10  # For the head, and again for the body.
UNREAD_MS = 30_000
BULK = 1000
PAGE = 100_000
LINK_MESSAGE_BYTES = 8 * 2**20
LINK_MESSAGES = (5000, 1000)  # At once, and then each second.

_MOST_KEYS = 100_000


class Allowance:
    """A token bucket for each key."""

    def __init__(self, burst: int, per_second: float) -> None:
        self._burst, self._per_second = burst, per_second
        self._spent: dict[Hashable, tuple[float, float]] = {}

    def spend(self, key: Hashable = None) -> None:
        spent = self._outstanding(key) + 1
        self._spent.pop(key, None)
        self._spent[key] = spent, time.monotonic()
        if len(self._spent) > _MOST_KEYS:
            self._spent.pop(next(iter(self._spent)), None)

    def check(self, key: Hashable, what: str) -> None:
        if (excess := self._outstanding(key) + 1 - self._burst) > 0:
            raise TooMany(what, seconds=int(excess / self._per_second) + 1)

    def _outstanding(self, key: Hashable) -> float:
        spent, at = self._spent.get(key, (0, 0))
        return max(spent - (time.monotonic() - at) * self._per_second, 0)


class Pace:
    """One token bucket, kept as the time at which it will be full again. Every heartbeat goes through one."""

    def __init__(self, burst: int, per_second: float, what: str) -> None:
        self._step, self._slack, self._what = 1 / per_second, burst / per_second, what
        self._full_at = 0.0

    def keep(self, now: float) -> None:
        if self._full_at > now + self._slack:
            raise TooMany(self._what, seconds=1)
        self._full_at = max(self._full_at, now) + self._step
