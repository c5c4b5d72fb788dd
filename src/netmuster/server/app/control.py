"""All that a server does by itself, with no request to prompt it."""

import asyncio
from collections.abc import Sequence
from functools import partial

from netmuster.extensions.server.plugin import ServicePlugin
from netmuster.model.settings import Settings
from netmuster.server.app.key_watch import KeyWatch
from netmuster.server.app.leader import Duty, Leader
from netmuster.server.app.loops import Loops
from netmuster.server.app.plugin_loops import PluginLoop
from netmuster.server.app.problem_loops import FailingLoops, FleetProblems
from netmuster.server.app.status import FleetStatus
from netmuster.server.failover.handovers import Handovers
from netmuster.server.failover.plugin import failover_plugin
from netmuster.server.failover.relocations import Relocations
from netmuster.server.fleet import encryption, host_keys
from netmuster.server.link.calls import Calls
from netmuster.server.link.feed import Feed
from netmuster.server.link.inbox import Inbox
from netmuster.server.link.key_news import KeyNews
from netmuster.server.link.links import Links
from netmuster.server.link.liveness import SWEEP_SECONDS, Liveness
from netmuster.server.link.peers import Peers
from netmuster.server.link.presence import Presence
from netmuster.server.link.receipts import Receipts
from netmuster.server.link.reception import Reception
from netmuster.server.link.roll_call import RollCall
from netmuster.server.link.roster import Roster
from netmuster.server.link.spreading import Spreading
from netmuster.server.scheduling.scheduler import Scheduler
from netmuster.server.store import keyring, outside_drivers
from netmuster.server.store.database import JOURNAL_GREW, Database
from netmuster.server.store.keyring import Keyring
from netmuster.server.transport.certificates import Certificates


class ControlPlane:
    def __init__(
        self,
        settings: Settings,
        scheduler: Scheduler,
        urls: Sequence[str],
        plugins: Sequence[ServicePlugin],
        origin: str,
    ) -> None:
        self._settings, self._presence = settings.default, Presence(settings.default.agent_down_time)
        self._scheduler = scheduler
        self._feed, self.loops = Feed(self._presence), Loops()
        self.roster = Roster(urls, origin, self._feed, [plugin.name for plugin in plugins])
        self.status = FleetStatus(scheduler, self.loops, self.roster.set_aside)
        relocations = Relocations(scheduler, Handovers(scheduler))
        self.plugin = failover_plugin(relocations, self.status.route())
        duties: dict[str, Duty] = {
            f"{loop.name} ({plugin.name})": (PluginLoop(loop).cycle, loop.interval)
            for plugin in plugins
            for loop in plugin.loops
        }
        duties["change of tunnels"] = encryption.cycle, 1
        duties["record of problems"] = FleetProblems(self.roster).cycle, 1
        duties["relocation"] = relocations.cycle, 0.25
        self._leader = Leader(settings, scheduler, self._feed, self.loops, duties)

    def watch_keys(self, database: Database, keys: Keyring, certificates: Certificates) -> None:
        watch, news = KeyWatch(keys, certificates, self._feed), KeyNews(self._feed)
        self.loops.start("watch over keys", partial(watch.cycle, database), 1, database.signals[keyring.CHANGED])
        self.loops.start("news of hosts' keys", partial(news.cycle, database), 1, database.signals[host_keys.CHANGED])
        self.loops.start("renewal of the certificate", partial(asyncio.to_thread, certificates.refresh), 10)

    async def start(self, database: Database, peers: Peers, loaded: Sequence[ServicePlugin]) -> Links:
        feed, presence, run_id = self._feed, self._presence, self.roster.run_id
        receipts = Receipts(database, feed, run_id)
        inbox, liveness = Inbox(receipts, self._scheduler), Liveness(database, feed, presence, run_id)
        tail = partial(feed.catch_up, database)
        lead = partial(self._leader.cycle, database, peers, self.roster)
        self.status.servers = lambda: peers.leadership.present

        await database.write(
            partial(self.roster.register, present=peers.leadership.present if peers.are_possible else None)
        )
        await tail()
        await lead()
        self.loops.start("journal's tail", tail, 1, database.signals[JOURNAL_GREW])
        self.loops.start("inbox", inbox.cycle, 1, inbox.filled)
        self.loops.start("liveness sweep", liveness.sweep, SWEEP_SECONDS)
        self.loops.start("heartbeat flush", liveness.flush_beats, self._settings.report_interval)
        self.loops.start("retry of what is set aside", partial(database.set_aside.cycle, database.write), 1)
        self.loops.start("store", database.check, 1)
        self.loops.start(FailingLoops.name, partial(FailingLoops(self.loops, self.roster.origin).cycle, database), 1)
        if any(each.drivers and each.drivers.outside for plugin in loaded for each in plugin.publishers):
            self.loops.start("retry of notifications", partial(_tell_untold, database), 2)
        if peers.are_possible:
            await self.roster.cycle(database, peers)
            self.loops.start("roster", partial(self.roster.cycle, database, peers), 0.03)
            self.loops.start("roll call", RollCall(database, feed, presence, run_id).cycle, 1)
            self.loops.start("check of reports", receipts.check, 1)
            self.loops.start("election", lead, 0.05)
        reception = Reception(database, self._scheduler, peers, run_id)
        offered = (call for plugin in loaded for call in plugin.host_calls)
        calls = Calls(offered, database, Spreading(database, feed, peers, run_id))
        return Links(database, feed, presence, inbox, self._settings, reception, calls)


async def _tell_untold(database: Database) -> None:
    if await database.read(outside_drivers.have_untold):
        await database.write(outside_drivers.tell_untold)
