"""Keeps Placement in step with what members offer."""

import logging
from functools import partial

import msgspec
from sqlalchemy import bindparam, select

from netmuster.extensions import NetmusterError
from netmuster.extensions.server import ExtraFields, Row, Store, Transaction
from netmuster.services.placement.server import ownership
from netmuster.services.placement.server.client import PlacementClient, Unreachable
from netmuster.services.placement.server.providers import Provider
from netmuster.services.placement.server.tables import placement_syncs

log = logging.getLogger(__name__)

_LONGEST_RETRY = 5
_DUE = placement_syncs.select().where(placement_syncs.c.due_at <= bindparam("now")).order_by("due_at").limit(100)
_WANTED = select(placement_syncs.c.wanted)
_FAILURES = select(placement_syncs.c.id, placement_syncs.c.failure).where(placement_syncs.c.failure.is_not(None))


class Failures(ExtraFields):
    resource = "host"
    attributes = ()

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        if failures := {each["id"]: each["failure"] for each in tx.rows(_FAILURES)}:
            for row in rows:
                row["warnings"] += [failures[agent["id"]] for agent in row["agents"] if agent["id"] in failures]


def cycle(client: PlacementClient, store: Store) -> None:
    outage = None
    for sync, spent in store.read(_due):
        is_claimed = all(each["id"] in sync["made"] for each in sync["wanted"])
        failure = outage or (None if is_claimed else store.write(partial(ownership.claim, sync)))
        try:
            if not failure:
                client.provide(msgspec.convert(sync["wanted"], list[Provider]))
                client.remove(spent)
        except NetmusterError as error:
            failure, outage = str(error), str(error) if isinstance(error, Unreachable) else None
        if failure and failure != sync["failure"]:
            log.warning("Agent %s is not in step with Placement. %s", sync["id"], failure)
        store.write(partial(_record, sync, failure))


def _due(tx: Transaction) -> list[tuple[Row, list[str]]]:
    """Each with the providers to remove. Their ids come from names, so a namesake's agent may want the same ones."""
    due = tx.rows(_DUE, now=tx.now)
    wanted = {each["id"] for sync in due for each in sync["wanted"]}
    if not all(wanted.issuperset(sync["made"]) for sync in due):
        wanted = {each["id"] for providers in tx.values(_WANTED) for each in providers}
    return [(sync, [id for id in reversed(sync["made"]) if id not in wanted]) for sync in due]


def _record(sync: Row, failure: str | None, tx: Transaction) -> None:
    id = sync["id"]
    if tx.get(placement_syncs, id)["due_at"] != sync["due_at"]:
        return  # The agent has reported something else meanwhile, which is due in its turn.
    if failure:
        pause = min(tx.settings.default.report_interval * 2 ** min(sync["failures"], 10), _LONGEST_RETRY)
        tx.note(placement_syncs, id, failure=failure, failures=sync["failures"] + 1, due_at=tx.now + pause)
    elif sync["wanted"]:
        tx.note(placement_syncs, id, failure=None, due_at=None, made=[each["id"] for each in sync["wanted"]])
    else:
        tx.delete(placement_syncs, sync)
    tx.note(tx.table("agent"), id, resources_synced=False if failure else bool(sync["wanted"]) or None)
