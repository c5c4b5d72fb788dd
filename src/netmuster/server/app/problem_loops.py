"""Reports the problems that no write reveals: those of the servers, and hosts that stay out of sync."""

import time
from collections.abc import Callable, Mapping
from functools import partial

from sqlalchemy import select

from netmuster.extensions.server.set_aside import MORE
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.server.app.loops import Loops
from netmuster.server.fleet import health
from netmuster.server.fleet.health import Progress
from netmuster.server.fleet.problem_watchers import RESTART_SECONDS
from netmuster.server.link.roster import Roster
from netmuster.server.store import journal, problems
from netmuster.server.store.database import Database, leader_epoch
from netmuster.server.store.problems import Problem
from netmuster.server.store.tables import nsdb_hosts, servers, tunnel_zone_hosts
from netmuster.server.store.tables import problems as table

LAG_SECONDS, LOOK_SECONDS = 30.0, 10.0
_SYNC, _SET_ASIDE, _LOOPS = "sync", "set aside", "loops of "
_MEMBERS = select(*nsdb_hosts.c["id", "server_id", "alive"]).join(tunnel_zone_hosts)
_LOOP_SOURCES = select(table.c.source).where(table.c.source.startswith(_LOOPS), table.c.ended_at.is_(None)).distinct()


class _Source:
    """Writes only when there is news."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._written: set[str] | None = None

    async def report(self, database: Database, found: list[Problem]) -> None:
        if (keys := {each.key for each in found}) == self._written:
            return
        is_first = self._written is None
        if keys or not is_first or await database.read(lambda tx: bool(problems.lasting(tx, self._name))):
            await database.write(lambda tx: problems.report(tx, self._name, found, RESTART_SECONDS * is_first))
        self._written = keys


class FailingLoops:
    """On each server, since each has its own."""

    name = "record of failing loops"

    def __init__(self, loops: Loops, origin: str) -> None:
        self._loops, self._server, self._source = loops, f"server at {origin}", _Source(_LOOPS + origin)

    async def cycle(self, database: Database) -> None:
        """What failed since the last write comes first, so that a database that was away learns of it too."""
        failing = {name: it.failure for name, it in self._loops.all.items() if it.failure}
        unreported = dict(self._loops.failed)
        for causes in (unreported | failing, failing):
            await self._source.report(database, self._problems(causes))
        for name in unreported:
            del self._loops.failed[name]

    def _problems(self, causes: Mapping[str, str]) -> list[Problem]:
        return [
            Problem(name, f"The {self._server}", f"Its {name} is failing: {cause}", f"the {self._server}")
            for name, cause in causes.items()
            if name != self.name
        ]


class FleetProblems:
    """On the leader, so that what several servers see is reported once."""

    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._set_aside: dict[str, Problem] = {}
        self._behind: dict[str, tuple[float, int]] = {}  # By host, since when, and the newest task at that time.
        self._source, self._looked_at = _Source(_SET_ASIDE), 0.0
        self._epoch: int | None = None

    async def cycle(self, database: Database) -> None:
        if self._epoch != leader_epoch.get():  # Another server may have led meanwhile.
            self._epoch, self._source, self._behind = leader_epoch.get(), _Source(_SET_ASIDE), {}
        causes, is_due = await database.read(lambda tx: (self._roster.set_aside(tx), bool(problems.due(tx))))
        await self._source.report(database, self._of_set_aside(causes))
        if is_due:
            await database.write(problems.review)
        if time.monotonic() > self._looked_at + LOOK_SECONDS:
            self._looked_at = time.monotonic()
            if (lagging := await database.read(self._lagging)) is not None:
                await database.write(partial(_report_lagging, lagging))
            if await database.read(_of_forgotten_servers):
                await database.write(_end_those_of_forgotten_servers)

    def _of_set_aside(self, causes: Mapping[str, str]) -> list[Problem]:
        found = {
            name: Problem(name, "The server", f"{name} failed, and is set aside: {cause}", "what is set aside")
            for name, cause in causes.items()
            if not name.startswith(MORE)
        }
        if len(found) < len(causes):  # The list is cut short, so one that is missing from it may not be over.
            found = (self._set_aside | found) if len(self._set_aside) <= problems.MOST else self._set_aside
        self._set_aside = found
        return list(found.values())

    def _lagging(self, tx: Transaction) -> dict[str, int] | None:
        """The backlog of each host that stays out of sync, or None if those are the ones on record.

        In a busy fleet a host is often behind, so it must also have missed a change that is old by now.
        """
        recorded, progress_of = out_of_sync(tx), self._roster.progress(tx)
        now, newest = time.monotonic(), journal.head(tx).task_id
        lagging, behind = dict[str, int](), dict[str, tuple[float, int]]()
        for host in tx.rows(_MEMBERS):
            id = host["id"]
            if (progress := _behind(host, progress_of)) is None:
                lagging |= {id: 0} if id in recorded and not host["alive"] else {}  # Death has not mended it.
                continue
            since, task = self._behind.get(id, (now - LAG_SECONDS * (id in recorded), newest))
            has_caught_up = id in self._behind and progress.applied is not None and progress.applied >= task
            behind[id] = (now, newest) if has_caught_up else (since, task)
            if now - behind[id][0] >= LAG_SECONDS:
                lagging[id] = progress.backlog
        self._behind = behind
        return None if lagging.keys() == recorded else lagging


def out_of_sync(tx: Transaction) -> set[str]:
    """The ids of the hosts that stay so."""
    return {row["host_id"] for row in problems.lasting(tx, _SYNC)}


def _behind(host: Row, progress_of: Callable[[Row], Progress]) -> Progress | None:
    return progress if host["alive"] and not (progress := progress_of(host)).is_in_sync else None


def _report_lagging(backlogs: Mapping[str, int], tx: Transaction) -> None:
    found = []
    for id, backlog in backlogs.items():
        for host in tx.find(nsdb_hosts, id=id):
            text = f"It has been out of sync for over {LAG_SECONDS:.0f} s: {health.sync_obstacle(host, backlog)}."
            found.append(Problem(id, host["name"], text, f"the sync of {host['name']}", id))
    problems.report(tx, _SYNC, found)


def _of_forgotten_servers(tx: Transaction) -> set[str]:
    return set(tx.values(_LOOP_SOURCES)) - {_LOOPS + row["origin"] for row in tx.find(servers)}


def _end_those_of_forgotten_servers(tx: Transaction) -> None:
    for source in _of_forgotten_servers(tx):
        problems.report(tx, source, ())
