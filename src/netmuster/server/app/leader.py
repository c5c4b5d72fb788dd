"""The work that only one server may do at a time: judging hosts, scheduling, and keeping the journal."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from netmuster.extensions.server.transaction import Transaction
from netmuster.model.files import this_machine
from netmuster.model.settings import Settings
from netmuster.server.app.loops import Loops
from netmuster.server.failover import relocations
from netmuster.server.failover.supervisor import MEMBERS_CHANGED, Supervisor
from netmuster.server.fleet import claims, generations, nsdb
from netmuster.server.link.feed import Feed
from netmuster.server.link.orphans import Orphans
from netmuster.server.link.peers import Peers, holds_leaders_lock
from netmuster.server.link.roster import Roster
from netmuster.server.networks import remnants
from netmuster.server.scheduling.backlog import Backlog
from netmuster.server.scheduling.scheduler import Scheduler
from netmuster.server.store import event_retention, events
from netmuster.server.store.database import Database, Deposed, leader_epoch
from netmuster.server.store.tables import fleet_state

log = logging.getLogger(__name__)

Duty = tuple[Callable[[Database], Awaitable[object]], float]  # A cycle, and the seconds between its runs.

# A host takes this long to give up on a frozen server.
_SWITCHING_SECONDS = 4


class Leader:
    def __init__(
        self, settings: Settings, scheduler: Scheduler, feed: Feed, loops: Loops, duties: Mapping[str, Duty]
    ) -> None:
        self._settings = settings
        self._scheduler = scheduler
        self._feed = feed
        self._loops = loops
        self._duties = duties
        self._term: int | None = None
        self._running: list[str] = []

    async def cycle(self, database: Database, peers: Peers, roster: Roster) -> None:
        """Takes the work up or lays it down, as the lock has come or gone."""
        if (term := peers.leadership.term) == self._term:
            return
        await self._loops.stop(self._running)
        self._term, self._running = None, []
        if term is not None:
            epoch = await database.write(partial(self._take_office, roster, peers.are_possible))
            before = leader_epoch.set(epoch)
            try:
                await self._start(database, peers)
            finally:
                leader_epoch.reset(before)
            self._term = term

    def _take_office(self, roster: Roster, has_peers: bool, tx: Transaction) -> int:
        if not holds_leaders_lock(tx.connection):  # Or this would depose the one that has it, for good.
            raise Deposed("Another server is the leader now.")
        (state,) = tx.find(fleet_state)
        Backlog(self._scheduler).prepare(tx)
        if has_peers:
            events.record(tx, "leader", f"The server at {roster.origin} is scheduling now.")
        # By the clock too, since a database that has lost commits would give the last leader's epoch out again.
        epoch: int = max(state["leader_epoch"] + 1, round(tx.now * 1000))
        tx.update(fleet_state, state, {"leader_epoch": epoch, "leader": roster.run_id})
        return epoch

    async def _start(self, database: Database, peers: Peers) -> None:
        orphans = Orphans(self._settings.default.agent_down_time + _SWITCHING_SECONDS * peers.are_possible)
        supervisor, sole_machine, pruned_at = Supervisor(self._scheduler, self._settings), "unknown", 0

        async def watch_servers(database: Database) -> None:
            nonlocal sole_machine
            await orphans.cycle(database, peers.leadership.present, self._feed.round_seconds)
            if (machine := this_machine() if len(peers.leadership.present) == 1 else "") != sole_machine:
                await database.write(lambda tx: tx.execute(fleet_state.update().values(sole_machine=machine)))
                sole_machine = machine

        async def supervise(database: Database) -> None:
            await supervisor.cycle(database, orphans.count)

        async def consume(database: Database) -> None:
            nonlocal pruned_at
            if (tailed := self._feed.revision.task_id) != pruned_at or await database.read(nsdb.is_behind):
                pruned_at = await database.write(partial(nsdb.consume_and_prune, tailed))

        await watch_servers(database)
        await supervise(database)  # Before anything can act on the last leader's verdicts.
        duties: dict[str, Duty] = {
            "watch over servers": (watch_servers, 0.25),
            "journal's consumer": (consume, 0.25),
            "scheduler's backlog": (Backlog(self._scheduler).cycle, 0.25),
            "pruning": (lambda database: database.write(_prune), 60),
            "pruning of events": (event_retention.prune, 60),
            **self._duties,
        }
        for name, (cycle, interval) in duties.items():
            self._loops.start(name, partial(cycle, database), interval)
        self._loops.start(
            "failover", partial(supervise, database), 0.25, database.signals[MEMBERS_CHANGED], supervisor.ask
        )
        self._running = [*duties, "failover"]


def _prune(tx: Transaction) -> None:
    relocations.prune(tx)
    claims.drop_retired(tx)
    generations.review(tx)
    remnants.prune(tx)
