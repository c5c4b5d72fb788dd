"""Keeps an add-on's publisher that is slow, or hangs, from holding up the feed.

The feed gives up the read that it is in, and reads again without it. The publisher then gets a lane of its own, where
its rows are derived until it has caught up and none of them fails.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from netmuster.extensions.server.transaction import Transaction
from netmuster.model.errors import NetmusterError
from netmuster.model.link import Key
from netmuster.server.link.derivation import Derivation, Oversight
from netmuster.server.link.publishing_read import PublishingRead
from netmuster.server.store.database import Database

T = TypeVar("T")

_TOO_SLOW = NetmusterError("It is too slow for the feed to wait, so its values follow when they are ready.")
_PATIENCE_SECONDS, _LOADING_SECONDS_PER_ROW = 0.3, 0.005
_LOOK_SECONDS = 0.05  # Time is counted in looks, so that a pause of the whole server is held against nobody.
_SLICE_SECONDS = 0.5  # After which a lane hands over what it has.
_NAMED_AFTER_SECONDS = 2


@dataclass(slots=True)
class _Lane:
    job: asyncio.Task[Any] | None  # At first the read that was given up, so that no call is made beside one that hangs.
    taken: list[Key] = field(default_factory=list)  # By that job.
    due: dict[Key, None] = field(default_factory=dict)
    opened_at: float = field(default_factory=time.monotonic)
    is_named: bool = False


class Laggards:
    def __init__(self) -> None:
        self._lanes: dict[str, _Lane] = {}  # By publisher.

    @property
    def are_awaited(self) -> bool:
        """Hosts are not in sync without a publisher's values, until `status` names it."""
        return not all(lane.is_named for lane in list(self._lanes.values()))

    async def read(self, database: Database, work: Callable[[Oversight, Transaction], T], is_load: bool = False) -> T:
        """Only a load waits longer for more rows. Otherwise a tenant could choose how long a failover waits."""
        while True:
            oversight = Oversight(frozenset(self._lanes))
            read = PublishingRead(database, partial(work, oversight))
            try:
                laggard = await _first_too_slow(read.job, oversight, _LOADING_SECONDS_PER_ROW * is_load)
            except asyncio.CancelledError:
                read.job.cancel()
                raise
            if laggard is None:
                return read.job.result()
            oversight.is_given_up = True
            self._lanes[laggard] = _Lane(read.leave_running())

    def postpone(self, rows: Iterable[Key]) -> None:
        for row in rows:
            self._lanes[row[0]].due[row] = None

    def start_over(self) -> None:
        """What is being derived may be of a history that the database has left."""
        for lane in self._lanes.values():
            self.postpone(lane.taken)
            lane.taken = []

    def collect(self) -> Iterator[Derivation]:
        """What the lanes have finished."""
        for lane in self._lanes.values():
            if lane.job and lane.job.done():
                if not lane.job.exception() and lane.taken:
                    yield (derived := lane.job.result())
                    del lane.taken[: len(derived.published) + len(derived.failed)]
                lane.job, lane.taken, lane.due = None, [], dict.fromkeys(lane.taken) | lane.due

    def go_on(self, database: Database, failing: Container[str]) -> None:
        """The `failing` keep their lanes, or each retry would hold up the feed again."""
        for name, lane in list(self._lanes.items()):
            if lane.job is None and lane.due:
                lane.taken, lane.due = list(lane.due), {}
                lane.job = PublishingRead(database, partial(_derive, lane.taken)).leave_running()
            if lane.job is None and name not in failing:
                database.set_aside.clear(f"Publishing {name}")
                del self._lanes[name]
            elif time.monotonic() > lane.opened_at + _NAMED_AFTER_SECONDS:
                database.set_aside.add(f"Publishing {name}", _TOO_SLOW)
                lane.is_named = True


async def _first_too_slow(job: asyncio.Task[Any], oversight: Oversight, seconds_per_row: float) -> str | None:
    """None once the job has ended."""
    looks = Counter[str]()
    while not (await asyncio.wait([job], timeout=_LOOK_SECONDS))[0]:
        if name := oversight.running:
            looks[name] += 1
            if looks[name] * _LOOK_SECONDS >= _PATIENCE_SECONDS + oversight.rows[name] * seconds_per_row:
                return name
    return None


def _derive(rows: list[Key], tx: Transaction) -> Derivation:
    """The first rows, and one at the least."""
    derived, deadline = Derivation(tx), time.monotonic() + _SLICE_SECONDS
    for row in rows:
        derived.of_tasks((), [row])
        if time.monotonic() > deadline:
            break
    return derived
