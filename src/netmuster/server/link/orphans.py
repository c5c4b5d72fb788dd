"""The leader's watch over hosts whose server is gone. They keep their state while they look for another."""

import time
from collections.abc import Collection
from functools import partial

from sqlalchemy import select

from netmuster.server.fleet import enrolment
from netmuster.server.link.presence import Presence
from netmuster.server.store.database import Database
from netmuster.server.store.tables import nsdb_hosts

_ALIVE = select(nsdb_hosts.c.id, nsdb_hosts.c.connection).where(nsdb_hosts.c.alive)
_LOOK_SECONDS = 5
_REST_PER_ORPHAN = 0.0005  # Or looking at thousands would take the time that they need to come back.


class Orphans:
    def __init__(self, grace: float) -> None:
        self._grace, self._presence = grace, Presence(grace)
        self._known: dict[str, int] = {}
        self._servers: Collection[str] = ()
        self._looked_at = float("-inf")

    @property
    def count(self) -> int:
        return len(self._known)

    async def cycle(self, database: Database, servers: Collection[str], round_seconds: float) -> None:
        now = time.monotonic()
        rest = min(len(self._known) * _REST_PER_ORPHAN, 1) if self._known else _LOOK_SECONDS
        if servers == self._servers and now < self._looked_at + rest:
            return
        stranded = _ALIVE.where(nsdb_hosts.c.server_id.not_in(servers))
        found: dict[str, int] = await database.read(lambda tx: dict(tx.execute(stranded).all()))
        if self._known:
            self._presence.excuse(max(now - self._looked_at - rest - 1, 0))
        for host_id, connection in (returned := self._known.items() - found.items()):
            self._presence.forget(host_id, connection)
        if returned:  # The rest may only be waiting their turn.
            self._presence.postpone(now + self._grace)
        self._presence.expect(dict(found.items() - self._known.items()), now, round_seconds)
        self._known, self._servers, self._looked_at = found, servers, now
        if lost := self._presence.lost(now):
            deaths = [enrolment.Death(*each, "it did not reconnect after its server was lost") for each in lost.items()]
            await database.write(partial(enrolment.record_deaths, deaths=deaths))
