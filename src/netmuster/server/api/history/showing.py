"""The collection of events, and what each caller is shown of one."""

from collections import defaultdict
from typing import Any, ClassVar

import msgspec
from sqlalchemy import ColumnElement, and_, exists, false, func, select, true

from netmuster.extensions.server.attributes import Attribute
from netmuster.extensions.server.collection import Filter, Resource
from netmuster.extensions.server.transaction import Caller, Row, Transaction
from netmuster.server.api.history.changes import Change
from netmuster.server.api.history.details import Details
from netmuster.server.api.history.sentences import sentence, sentence_of_unseen
from netmuster.server.store.tables import event_changes, events

MOST_SHOWN = 100  # Of one event's changes.
OWN_FILTERS = "after", "since", "until", "host", "resource", "user", "project", "fleet"

_ADMINS_DETAILS = "address", "request", "user_project_id"


class Events(Resource):
    name = "event"
    table = events
    operations = frozenset()  # `EventEngine` serves them.
    attributes = (
        *(Attribute(name) for name in ("id", "created_at", "kind", "message")),
        *(Attribute(name, str | None, secret=True) for name in ("host", "from_host")),
        *(Attribute(name, str | None) for name in ("resource_type", "resource_id", "project_id")),
        *(Attribute(name, str | None) for name in ("actor", "user_id", "request_id", *_ADMINS_DETAILS)),
        Attribute("changes", list[dict[str, Any]]),
        Attribute("change_count", int),
    )
    filters: ClassVar[dict[str, Filter]] = dict.fromkeys(OWN_FILTERS, lambda _: false())  # `EventEngine` reads them.

    def visible(self, caller: Caller) -> ColumnElement[bool]:
        its = event_changes.alias()
        return exists().where(its.c.event_id == events.c.id, shown_to(caller, its))

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        changes, counts = _changes(tx, [row["id"] for row in rows])
        for row in rows:
            its, count = changes[row["id"]], counts.get(row["id"], 0)
            row |= {"project_id": row["owner_id"], "changes": list(map(_view, its)), "change_count": count}
            row["resource_id"] = row["resource_id"] or (its[0].resource_id if its else None)
            if not tx.caller.is_admin:
                _narrow(tx, row, its)


def asked_ids(tx: Transaction) -> set[str]:
    """A memo of the resources that a list is filtered by. Their changes are shown however many an event has."""
    return set()


def shown_to(caller: Caller, changes: Any) -> ColumnElement[bool]:
    return true() if caller.is_admin else and_(changes.c.project_id == caller.project_id, changes.c.for_members)


def is_own_request(caller: Caller) -> ColumnElement[bool]:
    return (events.c.user_project_id == caller.project_id) & ~events.c.by_admin


def _changes(tx: Transaction, ids: list[str]) -> tuple[defaultdict[str, list[Change]], dict[str, int]]:
    it = event_changes.c
    ranked = (
        select(
            event_changes,
            func.row_number().over(partition_by=it.event_id, order_by=it.position).label("rank"),
            func.count().over(partition_by=it.event_id).label("total"),
        )
        .where(it.event_id.in_(ids), it.action.is_not(None), shown_to(tx.caller, event_changes))
        .subquery()
    )
    is_shown = (ranked.c.rank <= MOST_SHOWN) | ranked.c.resource_id.in_(tx.memo(asked_ids))
    changes, counts = defaultdict[str, list[Change]](list), {}
    for row in tx.rows(select(ranked).where(is_shown).order_by(ranked.c.event_id, ranked.c.position)):
        details = msgspec.json.decode(row["details"], type=Details)
        thing = (row[key] for key in ("action", "resource_type", "resource_id", "name", "project_id"))
        change = Change(*thing, details=details if tx.caller.is_admin else details.as_members_see_it())  # type: ignore[misc]
        changes[row["event_id"]].append(change)
        counts[row["event_id"]] = row["total"]
    return changes, counts


def _view(it: Change) -> Row:
    thing = {key: getattr(it, key) for key in ("action", "resource_type", "resource_id", "name", "project_id")}
    return thing | {key: getattr(it.details, key) for key in ("old", "new", "withheld", "abridged")}


def _narrow(tx: Transaction, event: Row, changes: list[Change]) -> None:
    """Everything is said again from what the member may see. Of outsiders, only an administrator is named."""
    member = tx.caller
    if event["by_admin"] or event["user_project_id"] != member.project_id:
        event |= dict.fromkeys(_ADMINS_DETAILS) | ({} if event["by_admin"] else dict.fromkeys(("actor", "user_id")))
    if changes:
        event |= {"resource_type": changes[0].resource_type, "resource_id": changes[0].resource_id}
    who = event["actor"] or "Somebody outside the project"
    count = event["change_count"]
    message = sentence(tx, who, changes, count, event["request"]) if changes else sentence_of_unseen(tx, who, event)
    event |= {"project_id": member.project_id, "message": message}
