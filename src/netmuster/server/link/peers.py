"""The other servers on this database: who is there, who leads, and what they have committed.

All of it rests on one session to PostgreSQL. While that holds a shared lock the server is present, and while it holds
the exclusive one the server leads. A frozen server would keep its locks for ever, so the others end its sessions.

Silence is counted in this server's own rounds, never by a clock. After a pause of its own machine or of PostgreSQL's,
a clock would show everyone as silent, and the first server to wake would end the sessions of the rest.
"""

import asyncio
import logging
import threading
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from netmuster.server.store.database import CHANNEL, JOURNAL_GREW, Database
from netmuster.server.store.engines import LEADER, LOCKS, PRESENT, drop_connections, is_sqlite

log = logging.getLogger(__name__)

_ROUND_SECONDS = 0.2
_FROZEN_ROUNDS = 9
_AWAY_ROUNDS = 12
_OURS = f"""
    FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND classid = {LOCKS} AND granted AND datname = current_database()"""
_PRESENT = f"SELECT application_name {_OURS} AND objid = {PRESENT}"
_IS_LEADER = f"SELECT 1 {_OURS} AND objid = {LEADER} AND application_name = current_setting('application_name')"
_SILENT = f"""
    SELECT DISTINCT pid, state_change {_OURS} AND application_name LIKE 'netmuster/%%'
    AND application_name <> current_setting('application_name') AND wait_event_type = 'Client'"""
_END = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = %s AND state_change = %s"

_Silences = Counter[tuple[int, datetime]]  # The rounds that each has lasted, by its session and its beginning.


def session_name(run_id: str) -> str:
    return f"netmuster/{run_id}"


def holds_leaders_lock(connection: Connection) -> bool:
    """Whether a session of this server does now, which its `Leadership` may be late to show."""
    return is_sqlite(connection.engine.url) or bool(connection.exec_driver_sql(_IS_LEADER).scalar())


@dataclass(frozen=True, slots=True)
class Leadership:
    present: frozenset[str] = frozenset()  # The servers' run ids.
    term: int | None = None  # While this one leads. It differs each time that it comes to.


class Peers:
    def __init__(self, database: Database, run_id: str) -> None:
        self._database = database
        self.are_possible = not is_sqlite(database.engine.url)
        self.leadership = Leadership() if self.are_possible else Leadership(frozenset([run_id]), 1)
        self.proven = frozenset([run_id])  # Those present, but none that died with nobody there to end its locks.
        self._terms = 0
        self._unanswered_rounds = 0
        self._failure: str | None = None
        self._is_settled = threading.Event()
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    async def start(self) -> None:
        if self.are_possible:
            self._database.outage = self._outage
            loop = asyncio.get_running_loop()
            self._count_round(loop)
            self._thread = threading.Thread(target=self._run, args=[loop], name="peers", daemon=True)
            self._thread.start()
            await asyncio.to_thread(self._is_settled.wait, 10)

    def stop(self) -> None:
        """It waits for its locks to go, unless the database is away, or the next run would count it as present."""
        self._stopping.set()
        if self._thread:
            self._thread.join(1)

    def _outage(self) -> str | None:
        return self._failure or ("it has stopped answering" if self._unanswered_rounds > _AWAY_ROUNDS else None)

    def _count_round(self, loop: asyncio.AbstractEventLoop) -> None:
        """On the event loop, since the session's thread may be waiting for an answer."""
        if not self._stopping.is_set():
            self._unanswered_rounds += 1
            loop.call_later(_ROUND_SECONDS, self._count_round, loop)

    def _run(self, loop: asyncio.AbstractEventLoop) -> None:
        while not self._stopping.is_set():
            try:
                with self._database.engine.connect() as connection:
                    connection.detach()  # Its locks must end with it, and never go back to the pool.
                    self._hold(connection, loop)
            except RuntimeError:
                if not loop.is_closed():
                    raise
            except (DBAPIError, self._database.engine.dialect.loaded_dbapi.Error) as error:
                failure = str(getattr(error, "orig", error)).partition("\n")[0]
                if self._failure is None:
                    log.error("The database is away: %s", failure)
                self._failure, self.leadership = failure, Leadership(self.leadership.present)
                drop_connections(self._database.engine)
                self._stopping.wait(_ROUND_SECONDS)

    def _hold(self, connection: Connection, loop: asyncio.AbstractEventLoop) -> None:
        connection.exec_driver_sql(f"SELECT pg_advisory_lock_shared({LOCKS}, {PRESENT}); LISTEN {CHANNEL}")
        term, news, silences, rounds = None, {JOURNAL_GREW}, _Silences(), 0
        while not self._stopping.is_set():
            silences, rounds = _end_frozen(connection, silences), rounds + 1
            if term is None and connection.exec_driver_sql(f"SELECT pg_try_advisory_lock({LOCKS}, {LEADER})").scalar():
                term = self._terms = self._terms + 1
            present = frozenset(name.partition("/")[2] for name in connection.exec_driver_sql(_PRESENT).scalars())
            if rounds > _FROZEN_ROUNDS + 1:
                self.proven = present
            if self._failure:
                log.info("The database is back.")
            self.leadership, self._unanswered_rounds, self._failure = Leadership(present, term), 0, None
            self._is_settled.set()
            loop.call_soon_threadsafe(self._database.signal, news)
            news = set()
            for notice in connection.connection.dbapi_connection.notifies(timeout=_ROUND_SECONDS):  # type: ignore[union-attr]
                if self._stopping.is_set():
                    return
                loop.call_soon_threadsafe(self._database.signal, notice.payload.split())


def _end_frozen(connection: Connection, before: _Silences) -> _Silences:
    """Of the other servers' sessions that hold a lock. Returns what the next round needs."""
    silences = Counter({(pid, since): before[pid, since] + 1 for pid, since in connection.exec_driver_sql(_SILENT)})
    for silence, rounds in silences.items():
        if rounds > _FROZEN_ROUNDS:
            connection.exec_driver_sql(_END, silence)
    return silences
