"""The limits that an administrator has set for single projects."""

from collections.abc import Container, Mapping

from netmuster.extensions.server import Row, Transaction
from netmuster.services.quotas.server.tables import project_quotas


def own_limit(tx: Transaction, name: str, project_id: str) -> int | None:
    known = tx.memo(_by_project)
    if project_id not in known:
        row = tx.first(project_quotas, project_id=project_id)
        known[project_id] = row["limits"] if row else {}
    return known[project_id].get(name)


class OwnLimits:
    """The contract's `QuotaStore`."""

    def projects(self, tx: Transaction, names: Container[str]) -> list[str]:
        rows = tx.find(project_quotas)
        tx.memo(_by_project).update((row["project_id"], row["limits"]) for row in rows)
        return sorted(row["project_id"] for row in rows if any(name in names for name in row["limits"]))

    def put(self, tx: Transaction, project_id: str, limits: Mapping[str, int | None]) -> None:
        row = tx.first(project_quotas, project_id=project_id)
        kept = {name: it for name, it in {**(row["limits"] if row else {}), **limits}.items() if it is not None}
        if row:
            tx.update(project_quotas, row, {"limits": kept})
        elif kept:
            tx.insert(project_quotas, {"project_id": project_id, "limits": kept})
        tx.forget(_by_project)


def reset_limits(tx: Transaction, project_id: str) -> None:
    for row in tx.find(project_quotas, project_id=project_id):
        tx.delete(project_quotas, row)
    tx.forget(_by_project)


def on_project_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before and after is None:
        reset_limits(tx, before["id"])


def _by_project(tx: Transaction) -> dict[str, Mapping[str, int]]:
    return {}
