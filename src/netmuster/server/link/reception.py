"""Lets a host in, so that what standbys did while the server was away is not undone by the order of their links."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Sequence
from functools import partial

from netmuster.extensions.server.transaction import Transaction
from netmuster.model.link import Hello, Taken
from netmuster.server.failover import takeovers
from netmuster.server.fleet import enrolment
from netmuster.server.link.peers import Peers
from netmuster.server.scheduling.scheduler import Scheduler
from netmuster.server.store.database import Database

log = logging.getLogger(__name__)
_LONGEST_WAIT_SECONDS = 10  # A standby that can link has tried at least twice by then.
_LOOK_SECONDS = 0.1


class Reception:
    def __init__(self, database: Database, scheduler: Scheduler, peers: Peers, run_id: str) -> None:
        self._database = database
        self._scheduler = scheduler
        self._peers = peers
        self._run_id = run_id
        self._waiting = Counter[str]()

    async def await_standbys(self, hello: Hello) -> None:
        """A host that has rebooted, perhaps with the server, would be given work that is being served elsewhere.

        The wait ends when they have linked or have failed. One that waits here too has rebooted, and has nothing.
        """
        if not await self._unheard(hello):
            return
        log.info("Waiting for the standbys of %s, which has rebooted, before it gets its work.", hello.facts.name)
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        self._waiting += (own := Counter([hello.host_id]))
        try:
            while await self._unheard(hello) - self._waiting.keys() and time.monotonic() < deadline:  # noqa: ASYNC110
                await asyncio.sleep(_LOOK_SECONDS)
        finally:
            self._waiting -= own

    async def _unheard(self, hello: Hello) -> set[str]:
        return await self._database.read(partial(takeovers.unheard_standbys, hello=hello, servers=self._peers.proven))

    def connect(self, hello: Hello, taken: Sequence[Taken], tx: Transaction) -> int:
        """Returns the number of this connection."""
        connection = enrolment.connect(tx, hello, self._run_id)
        takeovers.accept_apart(self._scheduler, tx, hello.host_id, taken)
        return connection
