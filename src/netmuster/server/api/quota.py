"""How many of a kind one project may have."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TypeGuard

from sqlalchemy import bindparam, func, select

from netmuster.extensions.server import statements
from netmuster.extensions.server.collection import Collection, Resource
from netmuster.extensions.server.plugin import QuotaStore, ServicePlugin, Watcher
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import Conflict
from netmuster.server.store.tables import quota_counts

_ONE = quota_counts.c.table_name == bindparam("_table"), quota_counts.c.project_id == bindparam("_project")
_RAISE = quota_counts.update().where(*_ONE).values(at_most=quota_counts.c.at_most + 1)
_FORGET = quota_counts.delete().where(*_ONE)


def may_have_quota(it: Collection) -> TypeGuard[Resource]:
    """Its members have a project, or tenants add them to a parent."""
    return isinstance(it, Resource) and ("project_id" in it.table.c or bool(it.parent and not it.only_admins_write))


class CoreQuotas:
    """The core's side of `Quotas`, and their enforcement."""

    def __init__(self, collections: Iterable[Collection], plugins: Sequence[ServicePlugin]) -> None:
        candidates = [each for each in collections if may_have_quota(each)]
        owned = {each.name for each in candidates if "project_id" in each.table.c}
        self._resources = {it.name: it for it in candidates if (_owning_parent(it) or [it.name])[0] in owned}
        self._sources = [plugin.quota_source for plugin in plugins if plugin.quota_source]
        self._stores = [plugin.quota_store for plugin in plugins if plugin.quota_store]
        self.names = list(self._resources)

    @property
    def store(self) -> QuotaStore:
        return self._stores[0]

    def limit(self, tx: Transaction, name: str, project_id: str) -> int:
        for source in self._sources:
            if (own := source(tx, name, project_id)) is not None:
                return own
        return tx.settings.quota(name)

    def used(self, tx: Transaction, name: str, project_id: str) -> int:
        counted = owners = self._resources[name].table
        statement = select(func.count()).select_from(counted)
        if parent := _owning_parent(self._resources[name]):
            owners = tx.table(parent[0])
            statement = statement.join(owners, owners.c.id == counted.c[parent[1]])
        count: int = tx.values(statement.where(owners.c.project_id == project_id))[0]
        return count

    def claim(self, tx: Transaction, collection: Collection, values: Row) -> None:
        """A project is counted only when it may have reached its limit, which keeps writes cheap."""
        if not ((it := self._resources.get(collection.name)) and it.needs_quota(values)):
            return
        parent = _owning_parent(it)
        project_id = (tx.load(parent[0], values[parent[1]]) if parent else values)["project_id"]
        if (most := self.limit(tx, it.name, project_id)) < 0:
            return
        known = tx.first(quota_counts, table_name=it.table.name, project_id=project_id)
        if known and known["at_most"] < most:
            return
        if (count := self.used(tx, it.name, project_id)) >= most:
            raise Conflict(
                "OverQuota", f"Quota exceeded for resources: ['{it.json_name}']. The project may have {most}."
            )
        tx.execute(_FORGET, _table=it.table.name, _project=project_id)
        tx.insert(quota_counts, {"table_name": it.table.name, "project_id": project_id, "at_most": count})

    def watchers(self) -> Iterator[tuple[str, Watcher]]:
        for table, resource in {it.table.name: it for it in self._resources.values()}.items():
            yield table, partial(_on_change, resource)


def _owning_parent(it: Resource) -> tuple[str, str] | None:
    """A member with no project of its own is in its parent's."""
    return None if "project_id" in it.table.c else it.parent


def _on_change(it: Resource, tx: Transaction, before: Row | None, after: Row | None) -> None:
    """Deletions are left to the next count, as those that cascade pass no watcher."""
    parent = _owning_parent(it)
    key = parent[1] if parent else "project_id"
    if after and after[key] and (before is None or before[key] != after[key]):
        owner = tx.get(tx.table(parent[0]), after[key]) if parent else after
        statements.run(tx.connection, _RAISE, {"_table": it.table.name, "_project": owner["project_id"]})


def on_project_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before and after is None:
        tx.execute(quota_counts.delete().where(quota_counts.c.project_id == before["id"]))


def forget_counts(tx: Transaction) -> None:
    tx.execute(quota_counts.delete())
