"""How many of a kind one project may have."""

from sqlalchemy import func, select

from netmuster.extensions.server.collection import Resource
from netmuster.extensions.server.transaction import Transaction
from netmuster.model.errors import Conflict


class Quota:
    """For one collection. Far from its limit a project is counted only now and then, which keeps writes cheap."""

    def __init__(self, resource: Resource) -> None:
        self._resource = resource
        self._uncounted: dict[str, int] = {}

    def claim(self, tx: Transaction, project_id: str) -> None:
        table, most = self._resource.table, tx.settings.quotas.of(self._resource.name)
        if most < 0 or "project_id" not in table.c:
            return
        if not (uncounted := self._uncounted.pop(project_id, 0)):
            (count,) = tx.values(select(func.count()).where(table.c.project_id == project_id))
            if count >= most:
                message = f"Quota exceeded for resources: ['{self._resource.name}']. A project may have {most}."
                raise Conflict("OverQuota", message)
            uncounted = min((most - count) // 32, 1000) + 1
        self._uncounted[project_id] = uncounted - 1
