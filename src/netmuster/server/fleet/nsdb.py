"""Applies the journal to the NSDB's tables. The cursor moves in the same transaction, so each task counts once."""

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.server.store import journal
from netmuster.server.store.tables import fleet_state, nsdb_tunnel_zone_hosts, nsdb_tunnel_zones, servers, tasks
from netmuster.server.store.tables import journal as journal_row

TABLES = {"tunnel_zone": nsdb_tunnel_zones, "tunnel_zone_host": nsdb_tunnel_zone_hosts}

# A server that is further behind, or has been silent for longer, holds no tasks back, and will load everything again.
_MOST_HELD_BACK = 100_000
_SILENT_SECONDS = 60


def is_behind(tx: Transaction) -> bool:
    (position,) = tx.find(journal_row)
    return bool(position["last_consumed_id"] < position["last_task_id"])


def consume(tx: Transaction) -> None:
    (position,) = tx.find(journal_row)
    pending = tasks.select().where(tasks.c.id > position["last_consumed_id"], tasks.c.data_type.in_(TABLES))
    for task in tx.rows(pending.order_by(tasks.c.id)):
        _apply(tx, task)
    tx.note(journal_row, position["id"], last_consumed_id=position["last_task_id"])


def consume_and_prune(tailed: int, tx: Transaction) -> int:
    """Returns the last task that every feed has read, and keeps `journal_length` up to it. `tailed` is the leader's."""
    consume(tx)
    head, (state,) = journal.head(tx).task_id, tx.find(fleet_state)
    others = (
        max(server["tailed"], head - _MOST_HELD_BACK)
        for server in tx.find(servers)
        if server["run_id"] != state["leader"] and server["seen_at"] > tx.now - _SILENT_SECONDS
    )
    read_by_all: int = min(tailed, head, *others)
    journal.prune(tx, through=read_by_all - tx.settings.default.journal_length)
    return read_by_all


def _apply(tx: Transaction, task: Row) -> None:
    table, row = TABLES[task["data_type"]], {"id": task["resource_id"]}
    # A task may have been written under an earlier schema.
    data = {key: value for key, value in (task["data"] or {}).items() if key in table.c}
    match task["type"]:
        case "CREATE":
            tx.insert(table, data)
        case "UPDATE":
            tx.update(table, row, data)
        case "DELETE":
            tx.delete(table, row)
