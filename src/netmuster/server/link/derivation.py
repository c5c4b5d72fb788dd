"""Runs the publishers, in a transaction that reads. One that raises for a row costs only that row."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from sqlalchemy import Table, text
from sqlalchemy.exc import DBAPIError

from netmuster.extensions.server.publisher import Source
from netmuster.extensions.server.set_aside import is_the_databases
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.link import Key
from netmuster.server.link.graph import NOTHING, Publication

MOST_NAMED = 10  # Of the rows that fail, in `status` and the log.

_SAVE, _ROLL_BACK = text("SAVEPOINT derivation"), text("ROLLBACK TO derivation")


@dataclass(slots=True)
class Oversight:
    """Shared with the thread of a derivation, to learn whether an add-on's publisher holds it up."""

    left_out: frozenset[str] = frozenset()
    running: str | None = None
    rows: Counter[str] = field(default_factory=Counter)  # That each has finished.
    is_given_up: bool = False


class GivenUp(Exception):
    pass


class Derivation:
    """Its results are by publisher and id."""

    def __init__(self, tx: Transaction, oversight: Oversight | None = None) -> None:
        self.published: dict[Key, Publication] = {}
        self.failed: dict[Key, Exception] = {}
        self.postponed: list[Key] = []  # Of the publishers that were left out.
        self.set_aside = tx.registry.set_aside
        self._tx, self._oversight = tx, oversight or Oversight()
        self._sources = {name: each for name, each in tx.registry.sources.items() if each.publisher.reaches_hosts}
        self._by_table = defaultdict[Table, list[Source]](list)
        for source in self._sources.values():
            self._by_table[source.table].append(source)
        tx.before_statement = self._save  # Not at once, as most batches need no statement.

    def of_everything(self) -> None:
        for table, sources in self._by_table.items():
            for row in self._tx.find(table):
                for source in sources:
                    self._derive(source, row["id"], row)

    def of_tasks(self, tasks: Iterable[Row], retried: Iterable[Key]) -> None:
        """Each row once, however many tasks name it."""
        by_task_type = {table.info.get("task"): sources for table, sources in self._by_table.items()}
        latest: dict[Key, Row] = {key: {"type": "PUBLISH", "data": None} for key in retried}
        for task in tasks:
            if task["type"] != "PUBLISH":
                for source in by_task_type.get(task["data_type"], ()):
                    latest[source.publisher.name, task["resource_id"]] = task
            elif task["data_type"] in self._sources:
                latest[task["data_type"], task["resource_id"]] = task
        for (name, id), task in latest.items():
            source = self._sources[name]
            self._derive(source, id, self._row(source.table, id, task))

    def _row(self, table: Table, id: str, task: Row) -> Row | None:
        # A server that was started before a migration leaves the new columns out of its tasks. The table has them.
        if task["type"] == "DELETE" or (task["data"] and not table.c.keys() - task["data"].keys()):
            row: Row | None = task["data"]
            return row
        return self._tx.first(table, id=id)

    def _derive(self, source: Source, id: str, row: Row | None) -> None:
        oversight, key = self._oversight, (name := source.publisher.name, id)
        if oversight.is_given_up:
            raise GivenUp
        if name in oversight.left_out:
            self.postponed.append(key)
        elif row is None:
            self.published[key] = NOTHING
        elif source.is_addon:
            oversight.running = name
            self._publish(source, key, row)
            oversight.running = None
            oversight.rows[name] += 1
        else:
            self._publish(source, key, row)

    def _publish(self, source: Source, key: Key, row: Row) -> None:
        try:
            self.published[key] = Publication.of(source.publisher.publish(self._tx, row))
        except Exception as error:
            if is_the_databases(error):
                raise
            if isinstance(error, DBAPIError):
                with suppress(DBAPIError):  # A read that was left running has no transaction any more.
                    self._tx.execute(_ROLL_BACK)
            # A traceback holds its frames, and a publisher may fail for every row.
            self.failed[key] = error if len(self.failed) < MOST_NAMED else error.with_traceback(None)

    def _save(self) -> None:
        """After a statement that fails, PostgreSQL takes no other until it has gone back to a savepoint."""
        self._tx.before_statement = lambda: None
        self._tx.execute(_SAVE)
