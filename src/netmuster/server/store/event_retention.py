"""Deletes old events. Each project has an account of its own, and so has the fleet, so none pushes out another's."""

from collections.abc import Mapping
from functools import partial

from sqlalchemy import func, select

from netmuster.extensions.server.transaction import Statement, Transaction, timestamp
from netmuster.server.store.database import Database
from netmuster.server.store.events import FLEET, LAST
from netmuster.server.store.tables import events

FLEET_EVENTS = 200_000
_AT_ONCE = 500  # By weight, so that the writer is not kept from others for long.
_WEIGHTS = select(events.c.account, func.sum(events.c.weight).label("weight")).group_by(events.c.account)


async def prune(database: Database) -> None:
    while await database.write(_delete_expired):
        pass
    for account, excess in (await database.read(_excesses)).items():
        while excess > 0 and (deleted := await database.write(partial(_delete_oldest, account, excess))):
            excess -= deleted


def fair_limit(weights: list[int], total: int) -> int:
    """The most that each may keep, if all together are to keep `total`. Only the largest lose anything."""
    for n, weight in enumerate(sorted(weights)):
        if weight > (even := total // (len(weights) - n)):
            return even
        total -= weight
    return max(weights, default=0)


def _excesses(tx: Transaction) -> Mapping[str, int]:
    settings, weights = tx.settings.default, {row["account"]: int(row["weight"]) for row in tx.rows(_WEIGHTS)}
    fleets = weights.pop(FLEET, 0)
    most = fair_limit(
        [min(it, settings.events_per_project) for it in weights.values()], settings.events_of_all_projects
    )
    return {FLEET: fleets - FLEET_EVENTS} | {account: weight - most for account, weight in weights.items()}


def _delete_expired(tx: Transaction) -> int:
    is_old = events.c.created_at < timestamp(tx.now - tx.settings.default.event_retention_days * 86400)
    return _delete(tx, select(*events.c["id", "weight"]).where(is_old).order_by(events.c.created_at), _AT_ONCE)


def _delete_oldest(account: str, excess: int, tx: Transaction) -> int:
    oldest = select(*events.c["id", "weight"]).filter_by(account=account).order_by(events.c.id)
    return _delete(tx, oldest, min(excess, _AT_ONCE))


def _delete(tx: Transaction, candidates: Statement, wanted: int) -> int:
    """Returns their weight. The newest event of all stays, as the next id follows from it."""
    ids, weight, (last,) = [], 0, tx.values(LAST)
    for row in tx.rows(candidates.limit(wanted + 1)):
        if weight < wanted and row["id"] != last:
            ids.append(row["id"])
            weight += row["weight"]
    if ids:
        tx.execute(events.delete().where(events.c.id.in_(ids)))
    return weight
