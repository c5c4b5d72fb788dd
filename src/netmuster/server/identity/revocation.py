"""Ends tokens before their time, for good.

One token is ended by a row, which is kept until it would have expired. Many are ended by a number: each token carries
its user's `token_serial`, which grows with each loss of access, so that no clock decides what came before.
"""

from collections.abc import Iterable

from sqlalchemy import func, select

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.server.store.tables import revoked_tokens, role_assignments, users

MOST_FOR_A_USER = 1000
_SKEW_SECONDS = 600  # A server whose clock is behind takes a token for longer.


def is_revoked(tx: Transaction, audit_ids: Iterable[str]) -> bool:
    return any(tx.find(revoked_tokens, id=id) for id in audit_ids)


def revoke(tx: Transaction, user_id: str, audit_id: str, expires_at: float) -> None:
    tx.execute(revoked_tokens.delete().where(revoked_tokens.c.expiry < tx.now - _SKEW_SECONDS))
    if tx.values(select(func.count()).where(revoked_tokens.c.user_id == user_id))[0] < MOST_FOR_A_USER:
        tx.insert(revoked_tokens, {"id": audit_id, "user_id": user_id, "expiry": expires_at})
    else:
        end_tokens_of_user(tx, user_id)


def end_tokens_of_user(tx: Transaction, user_id: str) -> None:
    tx.note(users, user_id, oldest_serial=_next_serial(tx, user_id))
    tx.execute(revoked_tokens.delete().where(revoked_tokens.c.user_id == user_id))


def end_tokens_in_project(tx: Transaction, project_id: str) -> None:
    for assignment in tx.find(role_assignments, project_id=project_id):
        tx.note(role_assignments, assignment["id"], oldest_serial=_next_serial(tx, assignment["user_id"]))


def give_role(tx: Transaction, assignment: Row) -> None:
    """It counts for the tokens that were issued since the user last lost anything."""
    tx.insert(role_assignments, assignment | {"oldest_serial": tx.get(users, assignment["user_id"])["token_serial"]})


def take_role(tx: Transaction, assignment: Row) -> None:
    tx.delete(role_assignments, assignment)
    _next_serial(tx, assignment["user_id"])


def _next_serial(tx: Transaction, user_id: str) -> int:
    serial: int = tx.get(users, user_id)["token_serial"] + 1
    tx.note(users, user_id, token_serial=serial)
    return serial
