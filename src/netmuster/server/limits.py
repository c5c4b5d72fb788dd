"""How much one client or host may ask for. All are well above real use."""

import time
from collections.abc import Hashable

from sqlalchemy import func, select

from netmuster.extensions.server.collection import Resource
from netmuster.extensions.server.transaction import Transaction
from netmuster.model.errors import Conflict, TooMany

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

    def take(self, what: str) -> None:
        """`check` and `spend` in one, where there are no keys."""
        if (spent := self._outstanding(None) + 1) > self._burst:
            raise TooMany(what, seconds=1)
        self._spent[None] = spent, time.monotonic()

    def _outstanding(self, key: Hashable) -> float:
        spent, at = self._spent.get(key, (0, 0))
        return max(spent - (time.monotonic() - at) * self._per_second, 0)


class Quota:
    """For one collection. Far from its limit a project is counted only now and then, which keeps writes cheap."""

    def __init__(self, resource: Resource) -> None:
        self._resource = resource
        self._uncounted: dict[str, int] = {}

    def claim(self, tx: Transaction, project_id: str) -> None:
        table, most = self._resource.table, tx.settings.quotas.of(self._resource.name)
        if most < 0 or "project_id" not in table.c:
            return
        if not (uncounted := self._uncounted.pop(project_id, 0)):
            count = tx.execute(select(func.count()).where(table.c.project_id == project_id)).scalar_one()
            if count >= most:
                message = f"Quota exceeded for resources: ['{self._resource.name}']. A project may have {most}."
                raise Conflict("OverQuota", message)
            uncounted = min((most - count) // 32, 1000) + 1
        self._uncounted[project_id] = uncounted - 1
