"""Writes a request's event, at the end of its transaction."""

from collections.abc import Iterator, Mapping

from netmuster.extensions.server.routes import Route
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.server.api.history.changes import Change, changes_of
from netmuster.server.api.history.details import Details
from netmuster.server.api.history.sentences import sentence
from netmuster.server.store import events
from netmuster.server.store.tables import events as events_table

EVENT_BYTES = 256 * 2**10  # Of values. The changes that come after that have only their attributes' names.
_BYTES_PER_WEIGHT = 1024
_ID_LENGTH = 36
_IDS = "id", "user", "project", "role"  # In a path.


def request_line(route: Route, path: Mapping[str, str]) -> str:
    """Only ids are filled in, since any other part of a path may be a secret."""
    line = f"{route.method} {route.path}"
    for key, text in path.items():
        line = line.replace(f"{{{key}}}", text[:64]) if key in _IDS or key.endswith("_id") else line
    return line


def record_request(tx: Transaction, summary: str = "", is_administrative: bool = False) -> None:
    """Where the handler has told of it in one event of the fleet's, and no project is concerned, that is the event."""
    assert tx.origin
    changes, caller = changes_of(tx, is_administrative), tx.origin.caller
    made = [each for each in changes if each.action]
    first = made[0] if made else None
    shown_to = [each.project_id for each in made if each.for_members]
    # A longer id, such as that of one of Keystone's projects, is only among the changes.
    fits = first is not None and len(str(first.resource_id)) <= _ID_LENGTH
    about: Row = (
        {"resource_type": first.resource_type[:64], "resource_id": str(first.resource_id) if fits else None}
        if first
        else {}
    )
    about["owner_id"] = first.project_id if first else None
    if not caller.is_admin and caller.project_id:
        about["owner_id"] = about["owner_id"] or caller.project_id
        if not (first and first.for_members and first.project_id == caller.project_id):
            changes.append(_for_the_callers_project(first, caller.project_id))
    rows = list(_rows(changes))
    about["weight"] = max(len(rows), 1) + sum(len(row["details"] or "") for row in rows) // _BYTES_PER_WEIGHT

    told = [it.after for it in tx.written if it.table is events_table and it.after]
    if len(told) == 1 and caller.is_admin and not shown_to:
        events.add_to(tx, told[0], about, rows)
        return
    # What an administrator or a service does for one project must not use up the room of the others that it serves.
    account = next(filter(None, [*shown_to, about["owner_id"]]), "") if caller.is_admin else events.account_of(caller)
    about |= {"account": account, "host": tx.origin.host or (first and first.host)}
    message = sentence(tx, tx.actor or "Somebody", made, len(made), tx.origin.request, summary)
    events.store(tx, (first and first.action) or "action", message, about, rows)


def _for_the_callers_project(first: Change | None, project_id: str) -> Change:
    """It learns that its own member made the request, even if it may see nothing of what that changed."""
    type, id = (first.resource_type, first.resource_id) if first else ("", "")
    return Change(None, type, id, None, project_id, Details(), for_members=True)


def _rows(changes: list[Change]) -> Iterator[Row]:
    room = EVENT_BYTES
    for it in changes:
        details = it.details.encode() if it.action else ""
        if (size := len(details.encode())) > room:
            details = it.details.without_values().encode()
        room -= size
        yield {
            "action": it.action,
            "resource_type": it.resource_type[:64] or None,
            "resource_id": str(it.resource_id)[:255] or None,
            "name": it.name and str(it.name)[:255],
            "project_id": it.project_id,
            "for_members": it.for_members,
            "details": details or None,
        }
