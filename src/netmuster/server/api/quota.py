"""How many of a kind one project may have."""

from sqlalchemy import Table, bindparam, func, select

from netmuster.extensions.server import statements
from netmuster.extensions.server.collection import Resource
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import Conflict
from netmuster.server.store.tables import quota_counts

_ONE = quota_counts.c.table_name == bindparam("_table"), quota_counts.c.project_id == bindparam("_project")
_RAISE = quota_counts.update().where(*_ONE).values(at_most=quota_counts.c.at_most + 1)
_FORGET = quota_counts.delete().where(*_ONE)


def claim(tx: Transaction, resource: Resource, project_id: str) -> None:
    """A project is counted only when it may have reached its limit, which keeps writes cheap."""
    table, most = resource.table, tx.settings.quota(resource.name)
    if most < 0 or "project_id" not in table.c:
        return
    known = tx.first(quota_counts, table_name=table.name, project_id=project_id)
    if known and known["at_most"] < most:
        return
    (count,) = tx.values(select(func.count()).where(table.c.project_id == project_id))
    if count >= most:
        raise Conflict("OverQuota", f"Quota exceeded for resources: ['{resource.name}']. A project may have {most}.")
    tx.execute(_FORGET, _table=table.name, _project=project_id)
    tx.insert(quota_counts, {"table_name": table.name, "project_id": project_id, "at_most": count})


def on_change(table: Table, tx: Transaction, before: Row | None, after: Row | None) -> None:
    """Watches a table that has owners. Deletions are left to the next count, as those that cascade pass no watcher."""
    if after and after["project_id"] and (before is None or before["project_id"] != after["project_id"]):
        statements.run(tx.connection, _RAISE, {"_table": table.name, "_project": after["project_id"]})


def forget_counts(tx: Transaction) -> None:
    tx.execute(quota_counts.delete())
