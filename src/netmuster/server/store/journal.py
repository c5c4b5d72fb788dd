"""The `tasks` table: every change, in the order in which it was committed."""

import uuid

from sqlalchemy import bindparam

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.link import Revision
from netmuster.server.store.tables import journal, tasks

_TAKE_IDS = (
    journal.update().values(last_task_id=journal.c.last_task_id + bindparam("count")).returning(journal.c.last_task_id)
)
_APPEND = tasks.insert()
_AFTER = tasks.select().where(tasks.c.id > bindparam("after")).order_by(tasks.c.id)


def create_once(tx: Transaction) -> None:
    if not tx.find(journal):
        tx.insert(journal, {"last_task_id": 0, "last_consumed_id": 0})


def append(tx: Transaction, transaction_id: str | None) -> None:
    """Write the transaction's tasks. Ids come from a counter row: a sequence would let a reader skip a late commit."""
    last_id = tx.execute(_TAKE_IDS, count=len(tx.tasks)).scalar_one()
    common = {"transaction_id": transaction_id or f"req-{uuid.uuid4()}", "created_at": tx.timestamp}
    rows = [
        {
            "id": id,
            "type": task.type,
            "data_type": task.data_type,
            "resource_id": task.row["id"],
            "tenant_id": task.row.get("project_id"),
            "data": None if task.type == "DELETE" else task.row,
            **common,
        }
        for id, task in enumerate(tx.tasks, start=last_id - len(tx.tasks) + 1)
    ]
    tx.connection.execute(_APPEND, rows)


def head(tx: Transaction) -> Revision:
    (row,) = tx.find(journal)
    return Revision(row["id"], row["last_task_id"])


def tasks_after(tx: Transaction, task_id: int) -> list[Row]:
    return tx.rows(_AFTER, after=task_id)


def prune(tx: Transaction, through: int) -> None:
    tx.execute(tasks.delete().where(tasks.c.id <= through))
