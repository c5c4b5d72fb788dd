"""Waits until a change has been applied by the hosts that it concerns, so that its first packet passes."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from functools import partial

from sqlalchemy import select

from netmuster.extensions.server.transaction import Transaction
from netmuster.model.errors import Unavailable
from netmuster.server.link.feed import Feed
from netmuster.server.link.peers import Peers
from netmuster.server.metering import limits
from netmuster.server.store import journal
from netmuster.server.store.database import Database
from netmuster.server.store.tables import ports, servers

_FIRST_PAUSE, _LONGEST_PAUSE = 0.001, 0.05


class Spreading:
    def __init__(self, database: Database, feed: Feed, peers: Peers, run_id: str) -> None:
        self._database, self._feed, self._peers, self._run_id = database, feed, peers, run_id

    async def wait(self, since: float, network_ids: Collection[str]) -> None:
        """For a change that was begun at `since` and is committed. A slow host costs only its own guests' packets."""
        with suppress(TimeoutError, Unavailable):
            async with asyncio.timeout(limits.SPREAD_SECONDS):
                task_id = (await self._database.read(journal.head)).task_id
                await self._for_own_hosts(since, task_id)
                if others := set(self._peers.leadership.present) - {self._run_id}:
                    await self._for_others_hosts(others, task_id, network_ids)

    async def _for_own_hosts(self, since: float, task_id: int) -> None:
        async for _ in _looks():
            if self._feed.revision.task_id >= task_id:
                break
        awaited = [session for session in self._feed.behind if session.changed_at >= since]
        async for _ in _looks():
            if not (awaited := [session for session in awaited if not session.has_reached(task_id)]):
                break

    async def _for_others_hosts(self, run_ids: Collection[str], task_id: int, network_ids: Collection[str]) -> None:
        """Another server says only which of its hosts are behind, so those on the networks stand for all."""
        awaited = await self._database.read(partial(_hosts_on, network_ids))
        async for _ in _looks():
            rows = [row for row in await self._database.read(lambda tx: tx.find(servers)) if row["run_id"] in run_ids]
            if all(row["tailed"] >= task_id for row in rows):
                awaited &= {host_id for row in rows for host_id in row["behind"]}
                if not awaited:
                    break


def _hosts_on(network_ids: Collection[str], tx: Transaction) -> set[str]:
    return set(tx.execute(select(ports.c.host_id).where(ports.c.network_id.in_(network_ids)).distinct()).scalars())


async def _looks() -> AsyncIterator[None]:
    pause = _FIRST_PAUSE
    while True:
        yield
        await asyncio.sleep(pause)
        pause = min(pause * 1.1, _LONGEST_PAUSE)
