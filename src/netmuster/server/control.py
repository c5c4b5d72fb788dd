"""All that a server does by itself, with no request to prompt it."""

from collections.abc import Sequence
from functools import partial

from netmuster.extensions.server.plugin import ServicePlugin
from netmuster.extensions.server.transaction import Transaction
from netmuster.model.settings import Settings
from netmuster.server import events
from netmuster.server.cluster import nsdb
from netmuster.server.cluster.feed import Feed, sources
from netmuster.server.cluster.inbox import Inbox
from netmuster.server.cluster.links import Links
from netmuster.server.cluster.liveness import SWEEP_SECONDS, Liveness
from netmuster.server.cluster.presence import Presence
from netmuster.server.failover import claims, relocations
from netmuster.server.failover.handovers import Handovers
from netmuster.server.failover.plugin import failover_plugin
from netmuster.server.failover.status import FleetStatus
from netmuster.server.failover.supervisor import Supervisor
from netmuster.server.loops import Loops
from netmuster.server.scheduling.backlog import Backlog
from netmuster.server.scheduling.scheduler import Scheduler
from netmuster.server.store.database import Database


class ControlPlane:
    def __init__(self, settings: Settings, scheduler: Scheduler) -> None:
        self._settings = settings.default
        self.feed, self.loops, self.backlog = Feed(), Loops(), Backlog(scheduler)
        self._presence = Presence(settings.default.agent_down_time)
        self._supervisor = Supervisor(scheduler, self._presence, settings)
        handovers = Handovers(scheduler)
        self._relocations = relocations.Relocations(scheduler, handovers)
        self.status = FleetStatus(scheduler, self.loops)
        self.plugin = failover_plugin(self._supervisor, self._relocations, handovers, self.status)

    async def start(self, database: Database, loaded: Sequence[ServicePlugin]) -> Links:
        feed, inbox, liveness = self.feed, Inbox(database), Liveness(database, self.feed, self._presence)
        tail = partial(feed.catch_up, database, sources(each for plugin in loaded for each in plugin.collections))
        supervise = partial(self._supervisor.cycle, database)

        async def consume() -> None:
            if await database.read(nsdb.is_behind):
                await database.write(partial(nsdb.consume_and_prune, feed.revision.task_id))

        await database.write(self.backlog.prepare)
        await tail()
        await liveness.expect_hosts()
        await supervise()  # Before anything can act on the last run's verdicts.

        self.loops.start("journal's tail", tail, 1, database.journal_grew)
        self.loops.start("journal's consumer", consume, 0.25)
        self.loops.start("inbox", inbox.cycle, 1, inbox.filled)
        self.loops.start("liveness sweep", liveness.sweep, SWEEP_SECONDS)
        self.loops.start("heartbeat flush", liveness.flush_beats, self._settings.report_interval)
        self.loops.start("failover", supervise, 0.25, self._supervisor.wake)
        self.loops.start("scheduler's backlog", partial(self.backlog.cycle, database), 0.1)
        self.loops.start("relocation", partial(self._relocations.cycle, database), 0.02)
        self.loops.start("pruning", partial(database.write, _prune), 60)
        return Links(database, feed, self._presence, inbox, self._settings)


def _prune(tx: Transaction) -> None:
    events.prune(tx)
    relocations.prune(tx)
    claims.drop_retired(tx)
