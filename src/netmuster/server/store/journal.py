"""The `tasks` table: every change, in the order in which it was committed."""

import uuid

from sqlalchemy import bindparam, select

from netmuster.extensions.server import statements
from netmuster.extensions.server.transaction import Row, Task, Transaction
from netmuster.model.link import Revision
from netmuster.server.store.tables import journal, tasks

_MOST_CHANGES = 2000
_APPEND = tasks.insert()
_AFTER = tasks.select().where(tasks.c.id > bindparam("after")).order_by(tasks.c.id)
_CHANGED = _AFTER.with_only_columns(tasks.c.resource_id)
_AUTHOR = select(tasks.c.transaction_id).where(tasks.c.id == bindparam("task"))


def create_once(tx: Transaction) -> None:
    if not tx.find(journal):
        tx.insert(journal, {"last_task_id": 0, "last_consumed_id": 0})


def append(tx: Transaction, transaction_id: str | None) -> None:
    """Write the transaction's tasks. Ids come from a counter row: a sequence would let a reader skip a late commit."""
    (counter,), distinct = tx.find(journal), _without_repeats(tx.tasks)
    tx.note(journal, counter["id"], last_task_id=counter["last_task_id"] + len(distinct))
    common = {"transaction_id": transaction_id or f"req-{uuid.uuid4()}", "created_at": tx.timestamp}
    rows = [
        {
            "id": id,
            "type": task.type,
            "data_type": task.data_type,
            "resource_id": task.row["id"],
            "tenant_id": task.row.get("project_id"),
            "data": None if task.type in ("DELETE", "PUBLISH") else task.row,
            **common,
        }
        for id, task in enumerate(distinct, start=counter["last_task_id"] + 1)
    ]
    statements.run_for_each(tx.connection, _APPEND, rows)


def _without_repeats(made: list[Task]) -> list[Task]:
    """A row is derived from the tables as they are committed, so to ask once is enough."""
    keyed = {(it.data_type, it.row["id"]) if it.type == "PUBLISH" else n: it for n, it in enumerate(made)}
    return list(keyed.values())


def head(tx: Transaction) -> Revision:
    (row,) = tx.find(journal)
    return Revision(row["id"], row["last_task_id"])


def tasks_after(tx: Transaction, task_id: int) -> list[Row]:
    return tx.rows(_AFTER, after=task_id)


def changed_after(tx: Transaction, task_id: int) -> set[str] | None:
    """The ids of the rows. None if they are many, or the journal no longer goes back that far."""
    if (count := head(tx).task_id - task_id) > _MOST_CHANGES:
        return None
    ids = tx.values(_CHANGED, after=task_id)
    return set(ids) if len(ids) == count else None


def author_of(tx: Transaction, task_id: int) -> str | None:
    """A database that has lost commits gives their tasks' numbers out again, but to other transactions."""
    return next(iter(tx.values(_AUTHOR, task=task_id)), None)


def renew(tx: Transaction, generation: str) -> bool:
    """Starts a new generation, unless another server has ended this one already."""
    return bool(tx.execute(journal.update().where(journal.c.id == generation).values(id=str(uuid.uuid4()))).rowcount)


def prune(tx: Transaction, through: int) -> None:
    tx.execute(tasks.delete().where(tasks.c.id <= through))
