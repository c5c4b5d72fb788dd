"""Runs the publishers, in a transaction that reads. One that raises for a row costs only that row."""

from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import Table

from netmuster.extensions.server.publisher import Source
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.link import Key
from netmuster.server.link.graph import NOTHING, Publication


class Derivation:
    """Both results are by publisher and id."""

    def __init__(self, tx: Transaction) -> None:
        self.published: dict[Key, Publication] = {}
        self.failed: dict[Key, Exception] = {}
        self._tx = tx
        self._sources = {name: each for name, each in tx.registry.sources.items() if each.publisher.reaches_hosts}
        self._by_table = defaultdict[Table, list[Source]](list)
        for source in self._sources.values():
            self._by_table[source.table].append(source)

    def of_everything(self) -> None:
        for table, sources in self._by_table.items():
            for row in self._tx.find(table):
                for source in sources:
                    self._derive(source, row)

    def of_tasks(self, tasks: Iterable[Row]) -> None:
        """Each row once, however many tasks name it."""
        by_task_type = {table.info.get("task"): sources for table, sources in self._by_table.items()}
        latest: dict[Key, Row] = {}
        for task in tasks:
            if task["type"] != "PUBLISH":
                for source in by_task_type.get(task["data_type"], ()):
                    latest[source.publisher.name, task["resource_id"]] = task
            elif task["data_type"] in self._sources:
                latest[task["data_type"], task["resource_id"]] = task
        for (name, id), task in latest.items():
            source = self._sources[name]
            if row := self._row(source.table, task):
                self._derive(source, row)
            else:
                self.published[name, id] = NOTHING

    def _row(self, table: Table, task: Row) -> Row | None:
        # A server that was started before a migration leaves the new columns out of its tasks. The table has them.
        if task["type"] == "DELETE" or (task["data"] and not table.c.keys() - task["data"].keys()):
            row: Row | None = task["data"]
            return row
        return self._tx.first(table, id=task["resource_id"])

    def _derive(self, source: Source, row: Row) -> None:
        publisher = source.publisher
        self.published[publisher.name, row["id"]] = Publication.of(publisher.publish(self._tx, row))
