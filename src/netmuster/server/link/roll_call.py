"""Compares the links that this server holds with those that the database says it does.

They come apart when the leader gives up on the hosts of a server that is cut from the database, and when the database
loses commits.
"""

import time

from sqlalchemy import bindparam, select

from netmuster.extensions.server.transaction import Transaction
from netmuster.server.link.feed import Feed
from netmuster.server.link.presence import Presence
from netmuster.server.link.session import Session
from netmuster.server.store import journal
from netmuster.server.store.database import Database
from netmuster.server.store.tables import nsdb_hosts

_LINKED = select(*nsdb_hosts.c["id", "connection"]).where(
    nsdb_hosts.c.alive, nsdb_hosts.c.server_id == bindparam("run")
)


class RollCall:
    def __init__(self, database: Database, feed: Feed, presence: Presence, run_id: str) -> None:
        self._database = database
        self._feed = feed
        self._presence = presence
        self._run_id = run_id
        self._unrecorded: list[Session] = []
        self._as_of = 0

    async def cycle(self) -> None:
        feed = self._feed
        # A cycle late, so that a host that was retired hears why from the feed.
        if feed.revision.task_id >= self._as_of:
            feed.relink(self._unrecorded)
        held = feed.sessions()  # Before the read, which then has every one's enrolment.
        self._as_of, recorded = await self._database.read(self._read)
        self._unrecorded = [session for session in held if recorded.get(session.host_id) != session.connection]
        unwatched = {
            host_id: connection
            for host_id, connection in recorded.items()
            if self._presence.connection_of(host_id) is None and not feed.is_greeting(host_id)
        }
        self._presence.expect(unwatched, time.monotonic())

    def _read(self, tx: Transaction) -> tuple[int, dict[str, int]]:
        return journal.head(tx).task_id, dict(tx.execute(_LINKED, run=self._run_id).all())
