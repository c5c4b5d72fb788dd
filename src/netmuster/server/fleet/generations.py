"""A database's generation names one history of it, which a restore ends. Hosts are told of those that have ended.

A host that is out of touch may serve what the database no longer knows, under tokens that are lost. But it also holds a
token for each address that follows from its generation, so whoever has that address now can silence it.
"""

from netmuster.extensions.server.transaction import Transaction
from netmuster.model.link import Revision
from netmuster.server.fleet.claims import replace_restored_tokens
from netmuster.server.store import journal
from netmuster.server.store.tables import generations

_KEPT_SECONDS = 30 * 86400
_MOST = 8


def review(tx: Transaction) -> None:
    """The present one is recorded too, so that a backup knows the generation that it was taken from."""
    present, ended = journal.head(tx).generation, []
    if not tx.find(generations, id=present):
        if tx.find(generations):
            replace_restored_tokens(tx)
        tx.insert(generations, {"id": present})
    for row in tx.find(generations):
        if row["id"] != present:
            ended.append(tx.update(generations, row, {"ended_at": row["ended_at"] or tx.now}))
    for n, row in enumerate(sorted(ended, key=lambda row: -row["ended_at"])):
        if n >= _MOST or row["ended_at"] < tx.now - _KEPT_SECONDS:
            tx.delete(generations, row)


def learn(tx: Transaction, applied: Revision) -> None:
    """From a member, which may have seen more than this database has: it may have been put back as a plain file."""
    head = journal.head(tx)
    if applied.generation == head.generation and applied.task_id > head.task_id:
        journal.renew(tx, head.generation)
        review(tx)
    elif len(applied.generation) == len(head.generation) and not tx.find(generations, id=applied.generation):
        tx.insert(generations, {"id": applied.generation})
        review(tx)
