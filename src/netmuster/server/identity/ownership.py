"""Every resource has a project: none is made for one that does not exist, and none is left behind unnoticed."""

from collections.abc import Iterator

from sqlalchemy import func, select

from netmuster.extensions.server.collection import Resource
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import BadRequest, Conflict
from netmuster.server.store import events
from netmuster.server.store.tables import projects

_MOST_NAMED = 5


def check_owner(tx: Transaction, project_id: str) -> None:
    """Keystone is asked before the transaction instead."""
    if tx.settings.default.auth_strategy != "keystone" and not tx.find(projects, id=project_id):
        raise no_such_project(project_id)


def no_such_project(id: str) -> BadRequest:
    return BadRequest("ProjectNotFound", f"No project has the id '{id}'. `openstack project list` shows the ids.")


def check_owns_nothing(tx: Transaction, project: Row) -> None:
    """What only an administrator can make, such as a QoS policy, is not the project's to clear away. It stays."""
    if owned := "; ".join(_holdings(tx, project["id"], by_admins=False)):
        raise Conflict("Conflict", f"Project {project['name']} still owns {owned}. Delete those first.")
    if left := "; ".join(_holdings(tx, project["id"], by_admins=True)):
        events.record(tx, "identity", f"Project {project['name']} ({project['id']}) was deleted, and left {left}.")


def _holdings(tx: Transaction, project_id: str, by_admins: bool) -> Iterator[str]:
    for it in (each for each in tx.registry.collections.values() if each.only_admins_write == by_admins):
        if isinstance(it, Resource) and it.parent is None and "project_id" in it.table.c:
            is_owned = it.table.c.project_id == project_id
            (count,) = tx.values(select(func.count()).where(is_owned))
            if count:
                rows = tx.rows(it.table.select().where(is_owned).limit(_MOST_NAMED))
                names = ", ".join(f"{row['name']} ({row['id']})" if row.get("name") else row["id"] for row in rows)
                more = f" and {count - len(rows)} more" * (count > len(rows))
                yield f"{count} {(it.plural if count > 1 else it.json_name).replace('_', ' ')}: {names}{more}"
