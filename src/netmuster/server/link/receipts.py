"""Hosts say each thing once, and most of it makes no task. So a server counts its writes of what they said.

If the database then has a lower count, as a promoted replica may, the hosts are made to say it all again.
"""

import asyncio
from collections.abc import Callable

from sqlalchemy import bindparam, select

from netmuster.extensions.server.transaction import Transaction
from netmuster.server.link.feed import Feed
from netmuster.server.store.database import Database
from netmuster.server.store.tables import servers

_COUNT = select(servers.c.reports).where(servers.c.id == bindparam("run"))


class Receipts:
    def __init__(self, database: Database, feed: Feed, run_id: str) -> None:
        self._database = database
        self._feed = feed
        self._run_id = run_id
        self._count = 0
        self._turn = asyncio.Lock()

    async def write(self, work: Callable[[Transaction], None], is_urgent: bool) -> None:
        def counted(tx: Transaction) -> int | None:
            work(tx)
            if (found := self._stored(tx)) is not None:
                tx.note(servers, self._run_id, reports=found + 1)
            return found

        async with self._turn:
            found = await self._database.write(counted, is_urgent=is_urgent)
            self._compare(found)
            self._count += found is not None

    def hurry(self) -> None:
        self._database.hurry()

    async def check(self) -> None:
        known = self._count
        if (await self._database.read(self._stored) or 0) < known:
            async with self._turn:  # Again, now that no write can come between.
                self._compare(await self._database.read(self._stored))

    def _stored(self, tx: Transaction) -> int | None:
        return next(iter(tx.values(_COUNT, run=self._run_id)), None)

    def _compare(self, found: int | None) -> None:
        if (found or 0) < self._count:
            self._feed.relink(self._feed.sessions())
        self._count = found or 0
