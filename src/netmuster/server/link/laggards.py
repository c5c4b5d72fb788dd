"""Keeps an add-on's publisher that is slow, or hangs, from holding up the feed.

The feed gives up the read that it is in, and reads again without it. The publisher then gets a lane of its own, where
its rows are derived a few at a time until it has caught up.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from netmuster.extensions.server.transaction import Transaction
from netmuster.model.errors import NetmusterError
from netmuster.model.link import Key
from netmuster.server.link.derivation import Derivation, Oversight
from netmuster.server.store.database import JOURNAL_GREW, Database

T = TypeVar("T")

TOO_SLOW = NetmusterError("It is too slow for the feed to wait, so its values follow when they are ready.")

_PATIENCE_SECONDS, _PATIENCE_PER_ROW = 0.3, 0.005
_LOOK_SECONDS = 0.05  # Time is counted in looks, so that a pause of the whole server is held against nobody.
_ROWS_AT_ONCE = 20


@dataclass(slots=True)
class _Lane:
    job: asyncio.Task[Any]  # At first the read that was given up, so that no call is made beside one that hangs.
    taken: list[Key] = field(default_factory=list)  # By that job.
    due: dict[Key, None] = field(default_factory=dict)


class Laggards:
    def __init__(self) -> None:
        self._lanes: dict[str, _Lane] = {}  # By publisher.

    async def read(self, database: Database, work: Callable[[Oversight, Transaction], T]) -> T:
        while True:
            oversight = Oversight(frozenset(self._lanes))
            job = asyncio.create_task(database.read_to_publish(partial(work, oversight)))
            try:
                laggard = await _first_too_slow(job, oversight)
            except asyncio.CancelledError:
                job.cancel()
                raise
            if laggard is None:
                return job.result()
            oversight.is_given_up = True
            self._lanes[laggard] = _Lane(_waking_the_feed(database, job))
            database.set_aside.add(_title(laggard), TOO_SLOW)

    def postpone(self, rows: Iterable[Key]) -> None:
        for row in rows:
            self._lanes[row[0]].due[row] = None

    def start_over(self) -> None:
        """What is being derived may be of a history that the database has left."""
        for lane in self._lanes.values():
            self.postpone(lane.taken)
            lane.taken = []

    def collect(self, database: Database) -> Iterator[Derivation]:
        """What the lanes have finished. Each then goes on, or ends if it has caught up."""
        for name, lane in [(name, lane) for name, lane in self._lanes.items() if lane.job.done()]:
            if lane.job.exception():
                self.postpone(lane.taken)
            elif lane.taken:
                yield lane.job.result()
            lane.taken = list(islice(lane.due, _ROWS_AT_ONCE))
            for row in lane.taken:
                del lane.due[row]
            if lane.taken:
                job = asyncio.create_task(database.read_to_publish(partial(_derive, lane.taken)))
                lane.job = _waking_the_feed(database, job)
            else:
                del self._lanes[name]
                database.set_aside.clear(_title(name))


async def _first_too_slow(job: asyncio.Task[Any], oversight: Oversight) -> str | None:
    """None once the job has ended."""
    looks = Counter[str]()
    while not (await asyncio.wait([job], timeout=_LOOK_SECONDS))[0]:
        if name := oversight.running:
            looks[name] += 1
            if looks[name] * _LOOK_SECONDS >= _PATIENCE_SECONDS + oversight.rows[name] * _PATIENCE_PER_ROW:
                return name
    return None


def _waking_the_feed(database: Database, job: asyncio.Task[T]) -> asyncio.Task[T]:
    job.add_done_callback(lambda _: database.signal([JOURNAL_GREW]))
    return job


def _derive(rows: list[Key], tx: Transaction) -> Derivation:
    (derived := Derivation(tx)).of_tasks((), rows)
    return derived


def _title(publisher: str) -> str:
    return f"Publishing {publisher}"
