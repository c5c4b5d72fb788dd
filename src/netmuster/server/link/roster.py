"""Each server's row: where hosts can reach it, and how far its own hosts have got, for the other servers to read."""

import time
import uuid
from collections import ChainMap, Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial

from sqlalchemy import case, exists, true

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.server.fleet.health import Progress
from netmuster.server.link.feed import Feed
from netmuster.server.link.peers import Peers
from netmuster.server.networks import machine_addresses
from netmuster.server.store import journal
from netmuster.server.store.database import Database
from netmuster.server.store.tables import fleet_state, servers, tasks

_FORGOTTEN_AFTER_SECONDS = 7 * 86400
_REFRESH_SECONDS, _STALE_SECONDS = 1, 30


class Roster:
    def __init__(self, urls: Sequence[str], origin: str, feed: Feed, plugins: Sequence[str]) -> None:
        self.run_id = str(uuid.uuid4())
        self.origin = origin
        self._own_urls = list(urls)
        self._addresses = machine_addresses.of_this_server([*urls, origin.partition(" ")[0]])
        self._feed, self._plugins = feed, list(plugins)
        self._written: Row = {}
        self._refresh_at = 0.0

    def register(self, tx: Transaction, present: Collection[str] | None) -> None:
        """`present` has the run ids of the servers that are, or is None where there can be no other."""
        is_gone = true() if present is None else servers.c.seen_at < tx.now - _FORGOTTEN_AFTER_SECONDS
        tx.execute(servers.delete().where(is_gone))
        rows = sorted(tx.find(servers), key=lambda row: row["seen_at"])
        if not any(row["origin"] == self.origin for row in rows):
            # It has moved, or stands in for one that is away.
            for row in [row for row in rows if row["urls"] == self._own_urls and row["run_id"] not in (present or ())][
                :1
            ]:
                tx.delete(servers, row)
        self._claim_row(present or (), tx)

    def _claim_row(self, present: Collection[str], tx: Transaction) -> None:
        for row in self._of_earlier_runs(tx.find(servers), present):
            tx.delete(servers, row)
        if not tx.find(servers, id=self.run_id):
            row = {"id": self.run_id, "run_id": self.run_id, "urls": self._own_urls, "origin": self.origin}
            row |= {"addresses": self._addresses, "plugins": self._plugins}
            tx.insert(servers, row | {"seen_at": tx.now, "tailed": 0, "behind": {}})

    def _of_earlier_runs(self, rows: list[Row], present: Collection[str]) -> list[Row]:
        """One that lost its power still counts as present for a moment, which may last until after the next start."""
        own = (
            row for row in rows if row["origin"] == self.origin or (not row["origin"] and row["urls"] == self._own_urls)
        )
        return [row for row in own if row["run_id"] not in (self.run_id, *present)]

    def urls(self, tx: Transaction) -> tuple[str, ...]:
        """This server's own first."""
        return self._urls(tx.find(servers))

    def _urls(self, rows: list[Row]) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self._own_urls, *sorted(url for row in rows for url in row["urls"])]))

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

    def set_aside(self, tx: Transaction) -> dict[str, str]:
        """The causes by name, on any server, since the one that is asked may not be the leader."""
        others = (row for row in tx.find(servers) if row["origin"] != self.origin)  # Nor its own earlier run.
        lately = (row["set_aside"] for row in others if tx.now - row["seen_at"] < _STALE_SECONDS)
        return dict(ChainMap(tx.registry.set_aside.summary(), *lately))

    async def cycle(self, database: Database, peers: Peers) -> None:
        """Only where there may be other servers."""
        if is_refresh := time.monotonic() > self._refresh_at:
            rows, present = await database.read(lambda tx: tx.find(servers)), peers.leadership.present
            if self._of_earlier_runs(rows, present) or all(row["id"] != self.run_id for row in rows):
                await database.write(partial(self._claim_row, present))
            urls = self._urls(rows)
            self._feed.announce(urls if len(urls) > len(self._own_urls) else ())
            self._refresh_at = time.monotonic() + _REFRESH_SECONDS
        row: Row = {"tailed": self._feed.revision.task_id, "behind": self._feed.backlogs()}
        row["set_aside"] = database.set_aside.summary()
        if row != self._written or is_refresh:
            # The feed may not have noticed yet that the database has lost that task.
            is_kept = exists().where(tasks.c.id == row["tailed"], tasks.c.transaction_id == self._feed.author)
            values = row | {"seen_at": database.clock(), "tailed": case((is_kept, row["tailed"]), else_=0)}
            await database.write_own_row(servers.update().where(servers.c.id == self.run_id).values(values))
            self._written = row


def listing(tx: Transaction, present: Collection[str]) -> list[Row]:
    """For `status`. A server is named by the address that hosts use, unless another has the same."""
    (state,), rows = tx.find(fleet_state), sorted(tx.find(servers), key=lambda row: (row["urls"], row["origin"]))
    sharing = Counter(row["urls"][0] for row in rows)
    return [
        {
            "name": (sharing[row["urls"][0]] > 1 and row["origin"]) or row["urls"][0],
            "urls": row["urls"],
            "present": row["run_id"] in present,
            "leader": row["run_id"] in present and row["run_id"] == state["leader"],
        }
        for row in rows
    ]
