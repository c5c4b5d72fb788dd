"""Writes presence to the database: a death at once, heartbeats in batches."""

import time
from functools import partial

from netmuster.server.fleet import enrolment
from netmuster.server.link.feed import Feed
from netmuster.server.link.presence import Presence
from netmuster.server.store.database import Database

SWEEP_SECONDS = 0.1
_HOSTS_PER_FLUSH = 200  # In a larger fleet they take turns, so that the writer's load does not grow with it.


class Liveness:
    def __init__(self, database: Database, feed: Feed, presence: Presence, run_id: str) -> None:
        self._run_id = run_id
        self._database = database
        self._feed = feed
        self._presence = presence
        self._swept_at = time.monotonic()

    async def sweep(self) -> None:
        now = time.monotonic()
        if (late := now - self._swept_at - SWEEP_SECONDS) > SWEEP_SECONDS:
            self._presence.excuse(late)
        self._swept_at = now
        if not (lost := self._presence.lost(now)):
            return
        for host_id, connection in lost.items():
            if (session := self._feed.session_of(host_id)) and session.connection == connection:
                self._feed.detach(session)
        deaths = [enrolment.Death(id, lost[id], self._presence.cause(id), self._run_id) for id in lost]
        await self._database.write(partial(enrolment.record_deaths, deaths=deaths), is_urgent=True)
        for host_id, connection in lost.items():
            self._presence.forget(host_id, connection)

    async def flush_beats(self) -> None:
        if heard := self._presence.take_heard(_HOSTS_PER_FLUSH):
            await self._database.write(partial(enrolment.record_beats, host_ids=heard))
