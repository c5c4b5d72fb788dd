"""The most of a part that a project can have by now. It is counted only when that passes its limit."""

from netmuster.extensions.server import Row, Transaction
from netmuster.services.quotas.server.addresses import quota_on
from netmuster.services.quotas.server.tables import BOUNDS, project_quotas


def raise_bound(tx: Transaction, name: str, project_id: str, added: int) -> int | None:
    """None if the project has not been counted."""
    row = tx.first(project_quotas, project_id=project_id)
    if row is None or name not in (bounds := row["limits"].get(BOUNDS, {})):
        return None
    bound: int = bounds[name] + added
    _store(tx, row, bounds | {name: bound})
    return bound


def set_bound(tx: Transaction, name: str, project_id: str, count: int) -> None:
    if row := tx.first(project_quotas, project_id=project_id):
        _store(tx, row, row["limits"].get(BOUNDS, {}) | {name: count})
    else:
        tx.insert(project_quotas, {"project_id": project_id, "limits": {BOUNDS: {name: count}}})


def on_network_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    """Its addresses may have passed from one quota to the other."""
    if before and after and quota_on(before) != quota_on(after):
        for row in tx.find(project_quotas):
            _store(tx, row, {})


def _store(tx: Transaction, row: Row, bounds: dict[str, int]) -> None:
    tx.update(project_quotas, row, {"limits": row["limits"] | {BOUNDS: bounds}})
