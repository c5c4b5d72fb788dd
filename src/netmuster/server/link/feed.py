"""Tails the journal, and tells each linked host what changed for it."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.link import Key, Refused, Revision
from netmuster.server.fleet import generations, topics
from netmuster.server.fleet.enrolment import CONTEST_TASK, RETIREMENT_TASK
from netmuster.server.fleet.health import Progress
from netmuster.server.fleet.outages import FENCE_TASK, RELINK_TASK
from netmuster.server.link.derivation import Derivation, Oversight
from netmuster.server.link.failed_rows import FailedRows
from netmuster.server.link.graph import Graph
from netmuster.server.link.laggards import Laggards
from netmuster.server.link.presence import LINKING_SECONDS, Presence
from netmuster.server.link.session import Session
from netmuster.server.store import events, journal
from netmuster.server.store.database import JOURNAL_GREW, Database

_CROWD_STEP = 500  # Members are counted in steps, since every host is told when the round changes.


class Feed:
    def __init__(self, presence: Presence) -> None:
        self.revision = Revision("", 0)
        self.author: str | None = None  # Of the task that `revision` names.
        self._is_loading = False
        self._presence = presence
        self._newcomers: list[Session] = []
        self._sessions: dict[str, Session] = {}
        self._left: dict[str, tuple[float, int]] = {}  # By unlinked host, since when and which task it lacks changes.
        self._graph = Graph(self._deliver)
        self._failed, self._laggards = FailedRows(), Laggards()
        self.behind: set[Session] = set()
        self._greeting: dict[object, str] = {}
        self.servers: tuple[str, ...] = ()
        self.trust = ""  # The CAs that hosts are to believe.
        self.round_seconds = 0.0  # Over which hosts take turns to come back to a server.

    def announce(self, servers: tuple[str, ...]) -> None:
        if servers != self.servers:
            self.servers = servers
            self._wake_all()

    def announce_trust(self, trust: str) -> None:
        if trust != self.trust:
            self.trust = trust
            self._wake_all()

    def _wake_all(self) -> None:
        for session in self._sessions.values():
            session.wake.set()

    @contextmanager
    def greeting(self, host_id: str) -> Iterator[None]:
        """For the time in which the database may have a host as alive, and it has no session yet."""
        self._greeting[attempt := object()] = host_id
        try:
            yield
        finally:
            del self._greeting[attempt]

    def backlogs(self) -> dict[str, int]:
        """Of each host that is not in sync. One may be alive with no link, before its first or between two."""
        unlinked = dict.fromkeys([*self._greeting.values(), *self._presence.watched() - self._sessions.keys()], 0)
        return unlinked | {session.host_id: session.backlog for session in self.behind}

    def attach(self, session: Session) -> None:
        if earlier := self._sessions.get(session.host_id):
            self.detach(earlier)
        self._sessions[session.host_id] = session
        self._left.pop(session.host_id, None)
        self._graph.attach(session.host_id)
        self.behind.add(session)
        self._newcomers.append(session)  # It may come from a server that was further on, and must not be set back.
        session.wake.set()

    def detach(self, session: Session, refusal: Refused | None = None) -> None:
        if self._sessions.get(session.host_id) is session:
            del self._sessions[session.host_id]
            self._graph.detach(session.host_id)
            self.behind.discard(session)
            if session.applied and not refusal:
                through = self.revision.task_id if session.is_in_sync else session.whole_through
                self._left[session.host_id] = time.monotonic() - (session.behind_for or 0), through
            session.end(refusal)

    def relink(self, sessions: Iterable[Session]) -> None:
        """Ends their links, and gives the hosts time to make new ones. A host then says again all that it has said."""
        ended = [session for session in sessions if self._sessions.get(session.host_id) is session]
        for session in ended:
            self.detach(session)
        self._presence.expect({each.host_id: each.connection for each in ended}, time.monotonic())

    def sessions(self) -> list[Session]:
        return list(self._sessions.values())

    def is_greeting(self, host_id: str) -> bool:
        return host_id in self._greeting.values()

    def session_of(self, host_id: str) -> Session | None:
        return self._sessions.get(host_id)

    def progress(self, host_id: str, newest_task: int) -> Progress:
        # First: the sessions are only current once this is.
        caught_up = self.revision.task_id >= newest_task and not (self._is_loading or self._laggards.are_awaited)
        session = self._sessions.get(host_id)
        if left := self._left.get(host_id):
            return Progress(behind_for=time.monotonic() - left[0], whole_through=left[1])
        if session is None or session.applied is None:
            return Progress()
        is_in_sync = caught_up and session.is_in_sync
        return Progress(session.applied.task_id, is_in_sync, session.backlog, session.behind_for, session.whole_through)

    async def catch_up(self, database: Database) -> None:
        """Only one call may run at a time."""
        waiting = len(self._newcomers)
        await self._advance(database)
        for session in self._newcomers[:waiting]:
            session.is_due = True
            session.wake.set()
        del self._newcomers[:waiting]

    async def _advance(self, database: Database) -> None:
        known, retried = self.revision, self._failed.due()

        def read(oversight: Oversight, tx: Transaction) -> tuple[Revision, str | None, list[Row], Derivation | None]:
            head, author = journal.head(tx), journal.author_of(tx, known.task_id)
            if (head.generation, author) != (known.generation, self.author):
                return head, author, [], None
            if len(tasks := journal.tasks_after(tx, known.task_id)) != head.task_id - known.task_id:
                return head, author, [], None
            (derived := Derivation(tx, oversight)).of_tasks(tasks, retried)
            return head, author, tasks, derived

        head, author, tasks, derived = await self._laggards.read(database, read)
        if derived is None:
            self._is_loading = True
            if head.generation == known.generation and (
                head.task_id < known.task_id or author not in (None, self.author)
            ):
                await database.write(partial(_leave_lost_history, known.generation))
            await self._reload(database)
            return
        self._laggards.postpone(derived.postponed)
        for each in (derived, *self._laggards.collect()):
            self._graph.set_rows(each.published | self._failed.after_tasks(each))
        self._laggards.go_on(database, self._failed)
        self._tell_sessions(tasks)
        self._reach(head, tasks[-1]["transaction_id"] if tasks else author)

    def _tell_sessions(self, tasks: Iterable[Row]) -> None:
        for task in tasks:
            if session := self._sessions.get(task["resource_id"]):
                session.is_contested |= task["data_type"] == CONTEST_TASK
                session.is_newly_fenced |= task["data_type"] == FENCE_TASK
                if task["data_type"] == RELINK_TASK:
                    self.relink([session])
                elif task["data_type"] == RETIREMENT_TASK:
                    self.detach(session, Refused("This host has been retired.", retired=True))

    async def _reload(self, database: Database) -> None:
        """At start-up, and when the journal does not go on from where the feed is. Hosts link again for a snapshot."""

        def load(oversight: Oversight, tx: Transaction) -> tuple[Revision, str | None, Derivation, Graph]:
            author = journal.author_of(tx, (head := journal.head(tx)).task_id)
            (derived := Derivation(tx, oversight)).of_everything()
            (graph := Graph(self._deliver)).set_rows(derived.published)
            return head, author, derived, graph

        revision, author, derived, graph = await self._laggards.read(database, load, is_load=True)
        self._laggards.start_over()
        self._laggards.postpone(derived.postponed)
        graph.set_rows(self._failed.after_load(derived, self._graph))
        self.relink(self.sessions())
        self._left.clear()  # Its numbers may be another history's.
        self._graph = graph
        self._reach(revision, author)

    def _reach(self, revision: Revision, author: str | None) -> None:
        self.revision, self.author, self._is_loading = revision, author, False
        members = self._graph.row_counts[topics.MEMBERS.name]
        if self.round_seconds != (seconds := (members - members % _CROWD_STEP) * LINKING_SECONDS):
            self.round_seconds = seconds
            self._wake_all()

    def _deliver(self, host_id: str, key: Key, value: bytes | None) -> None:
        if session := self._sessions.get(host_id):
            if session.is_in_sync:
                session.whole_through = self.revision.task_id
            session.put(key, value)


def _leave_lost_history(generation: str, tx: Transaction) -> None:
    if journal.renew(tx, generation):
        generations.review(tx)
        events.record(tx, "database", "The database has lost its last changes. Hosts are told to drop them.")
        tx.signals.add(JOURNAL_GREW)
