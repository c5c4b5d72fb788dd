"""Each server's row: where hosts can reach it, and how far its own hosts have got, for the other servers to read."""

import time
import uuid
from collections.abc import Callable, Sequence

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.server.cluster.feed import Feed
from netmuster.server.cluster.session import Progress
from netmuster.server.store import journal
from netmuster.server.store.database import Database
from netmuster.server.store.tables import servers

_FORGOTTEN_AFTER_SECONDS = 7 * 86400
_REFRESH_SECONDS = 1


class Roster:
    def __init__(self, urls: Sequence[str], feed: Feed) -> None:
        self.run_id = str(uuid.uuid4())
        self._id = str(uuid.uuid5(uuid.NAMESPACE_URL, " ".join(urls)))
        self._own_urls = list(urls)
        self._feed = feed
        self._written: Row = {}
        self._refresh_at = 0.0

    def register(self, tx: Transaction, is_alone: bool) -> None:
        is_gone = servers.c.id.is_not(None) if is_alone else servers.c.seen_at < tx.now - _FORGOTTEN_AFTER_SECONDS
        tx.execute(servers.delete().where(is_gone | (servers.c.id == self._id)))
        row = {"id": self._id, "run_id": self.run_id, "urls": self._own_urls, "seen_at": tx.now}
        tx.insert(servers, row | {"tailed": 0, "behind": {}})

    def urls(self, tx: Transaction) -> tuple[str, ...]:
        """This server's own first."""
        return tuple(dict.fromkeys([*self._own_urls, *sorted(url for row in tx.find(servers) for url in row["urls"])]))

    def progress(self, tx: Transaction) -> Callable[[Row], Progress]:
        newest, others = journal.head(tx).task_id, {row["run_id"]: row for row in tx.find(servers)}

        def of(host: Row) -> Progress:
            if host["server_id"] == self.run_id:
                return self._feed.progress(host["id"], newest)
            server = others.get(host["server_id"])
            if server is None or not host["alive"]:
                return Progress()
            if host["id"] in server["behind"]:
                return Progress(backlog=server["behind"][host["id"]])
            return Progress(server["tailed"], server["tailed"] >= newest)

        return of

    async def cycle(self, database: Database) -> None:
        """Only where there may be other servers."""
        row = {"tailed": self._feed.revision.task_id, "behind": self._feed.backlogs()}
        is_refresh = time.monotonic() > self._refresh_at
        if row != self._written or is_refresh:
            own = servers.update().where(servers.c.run_id == self.run_id)
            await database.jot(own.values(seen_at=database.clock(), **row))
            self._written = row
        if is_refresh:
            self._refresh_at = time.monotonic() + _REFRESH_SECONDS
            urls = await database.read(self.urls)
            self._feed.announce(urls if len(urls) > len(self._own_urls) else ())
