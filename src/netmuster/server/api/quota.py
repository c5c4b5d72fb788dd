"""How many of a kind one project may have."""

from collections.abc import Iterable, Sequence
from typing import TypeGuard

from sqlalchemy import Table, bindparam, func, select

from netmuster.extensions.server import statements
from netmuster.extensions.server.collection import Collection, Resource
from netmuster.extensions.server.plugin import QuotaSource
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import Conflict
from netmuster.server.store.tables import quota_counts

_ONE = quota_counts.c.table_name == bindparam("_table"), quota_counts.c.project_id == bindparam("_project")
_RAISE = quota_counts.update().where(*_ONE).values(at_most=quota_counts.c.at_most + 1)
_FORGET = quota_counts.delete().where(*_ONE)


def has_quota(collection: Collection) -> TypeGuard[Resource]:
    return isinstance(collection, Resource) and "project_id" in collection.table.c


class CoreQuotas:
    """The core's side of `Quotas`."""

    def __init__(self, collections: Iterable[Collection], sources: Sequence[QuotaSource]) -> None:
        self.names = [each.name for each in collections if has_quota(each)]
        self._sources = sources

    def limit(self, tx: Transaction, name: str, project_id: str) -> int:
        for source in self._sources:
            if (own := source(tx, name, project_id)) is not None:
                return own
        return tx.settings.quota(name)

    def used(self, tx: Transaction, name: str, project_id: str) -> int:
        count: int = tx.values(select(func.count()).where(tx.table(name).c.project_id == project_id))[0]
        return count


def claim(tx: Transaction, resource: Resource, project_id: str) -> None:
    """A project is counted only when it may have reached its limit, which keeps writes cheap."""
    table, most = resource.table, tx.registry.quotas.limit(tx, resource.name, project_id)
    if most < 0:
        return
    known = tx.first(quota_counts, table_name=table.name, project_id=project_id)
    if known and known["at_most"] < most:
        return
    count = tx.registry.quotas.used(tx, resource.name, project_id)
    if count >= most:
        raise Conflict("OverQuota", f"Quota exceeded for resources: ['{resource.name}']. The project may have {most}.")
    tx.execute(_FORGET, _table=table.name, _project=project_id)
    tx.insert(quota_counts, {"table_name": table.name, "project_id": project_id, "at_most": count})


def on_change(table: Table, tx: Transaction, before: Row | None, after: Row | None) -> None:
    """Watches a table that has owners. Deletions are left to the next count, as those that cascade pass no watcher."""
    if after and after["project_id"] and (before is None or before["project_id"] != after["project_id"]):
        statements.run(tx.connection, _RAISE, {"_table": table.name, "_project": after["project_id"]})


def on_project_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before and after is None:
        tx.execute(quota_counts.delete().where(quota_counts.c.project_id == before["id"]))


def forget_counts(tx: Transaction) -> None:
    tx.execute(quota_counts.delete())
