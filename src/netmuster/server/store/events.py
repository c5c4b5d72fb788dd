"""Stores events, and tells of what happens to the fleet. Those of requests come from `api/history`."""

import logging
from collections.abc import Sequence

from sqlalchemy import func, select

from netmuster.extensions.server import statements
from netmuster.extensions.server.history import Written
from netmuster.extensions.server.transaction import Caller, Row, Transaction, timestamp
from netmuster.server.store.nouns import opening_noun
from netmuster.server.store.tables import event_changes, events, fleet_state, nsdb_hosts

log = logging.getLogger(__name__)

FLEET = ""  # The account of the events that no project has caused.
LAST = select(func.max(events.c.id))

_ADD_EVENT, _ADD_CHANGE = events.insert(), event_changes.insert()
_BLANK_EVENT = dict.fromkeys(events.c.keys()) | {"by_admin": False, "account": FLEET, "weight": 1}
_BLANK_CHANGE = dict.fromkeys(event_changes.c.keys()) | {"for_members": False}


def record(tx: Transaction, kind: str, message: str, host: str | None = None, **about: str | None) -> None:
    """An event of the fleet's, which only administrators see."""
    if unknown := about.keys() - _BLANK_EVENT.keys():
        raise ValueError(f"An event has no column named {min(unknown)}.")
    account = account_of(tx.origin.caller) if tx.origin and not tx.origin.caller.is_admin else FLEET
    found_by = [{key: about.get(key) for key in ("resource_type", "resource_id")}] if about.get("resource_id") else []
    store(tx, kind, message, about | {"host": host, "account": account}, found_by)
    log.info("%s: %r%s", kind, message, f", by {tx.actor!r}" if tx.actor else "")


def store(tx: Transaction, kind: str, message: str, about: Row, changes: Sequence[Row]) -> None:
    id = f"{int(tx.values(LAST)[0] or 0) + 1:012}"  # Not a time, which could step back past a follower.
    row = _BLANK_EVENT | {"id": id, "created_at": tx.timestamp, "kind": kind, "message": message}
    row["actor"] = tx.actor[:255] or None
    if origin := tx.origin:
        row |= {"address": origin.address[:64] or None, "request_id": origin.request_id, "request": origin.request}
        if (caller := origin.caller).user_id:
            row |= {
                "user_id": caller.user_id,
                "user_project_id": caller.project_id or None,
                "by_admin": caller.is_admin,
            }
        tx.written.append(Written(events, None, row))
    row |= about
    statements.run(tx.connection, _ADD_EVENT, row)
    _add_changes(tx, id, 0, changes)


def add_to(tx: Transaction, event: Row, about: Row, changes: Sequence[Row]) -> None:
    """To an event that this transaction has recorded. It stays about the resource that it names, if any."""
    tx.note(events, event["id"], **({"weight": about["weight"]} if event["resource_id"] else about))
    _add_changes(tx, event["id"], 1, changes)


def account_of(caller: Caller) -> str:
    """Whose room a member's events take up. A token with no project can still change a password."""
    return caller.project_id or caller.user_id or "anonymous"


def _add_changes(tx: Transaction, id: str, start: int, changes: Sequence[Row]) -> None:
    if changes:
        rows = [_BLANK_CHANGE | each | {"event_id": id, "position": n} for n, each in enumerate(changes, start)]
        statements.run_for_each(tx.connection, _ADD_CHANGE, rows)


def record_move(
    tx: Transaction, resource: str, row: Row, source: str | None, target: str | None, why: str, at: float | None = None
) -> None:
    """`source` and `target` are the ids of hosts."""
    old, new = (tx.get(nsdb_hosts, id)["name"] if id else None for id in (source, target))
    journey = f"moved from {old} to {new}" if old and new else f"left {old}" if old else f"went to {new}"
    record(
        tx,
        "move",
        f"{opening_noun(tx, resource)} {row['name'] or row['id']} {journey}, as {why}.",
        new or old,
        from_host=old,
        resource_type=resource,
        resource_id=row["id"],
        created_at=timestamp(at or tx.now),
    )


def on_host_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    name = (after or before or {})["name"]
    if before is None or after is None:
        record(tx, "join" if after else "retirement", f"{name} {'joined' if after else 'was retired'}.", name)
        return
    if before["alive"] != after["alive"]:
        news = "is alive again" if after["alive"] else f"is not alive: {after['death']}"
        record(tx, "return" if after["alive"] else "death", f"{name} {news}.", name)
    if after["fenced"] and not before["fenced"]:
        record(tx, "fence", f"{name} was fenced.", name)
    for kind, begins, ends in (("failure", "has failed", "has recovered"), ("degradation", "is degraded", "is sound")):
        cause, earlier = after["verdict"].get(kind), before["verdict"].get(kind)
        # The brake sets verdicts aside, which is no news of the host.
        if bool(cause) != bool(earlier) and (cause or not any(state["brake"] for state in tx.find(fleet_state))):
            record(tx, kind if cause else "recovery", f"{name} {f'{begins}: {cause}' if cause else ends}.", name)


def on_membership_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    name = tx.get(nsdb_hosts, (after or before or {})["host_id"])["name"]
    if after:
        record(tx, "admission", f"{name} was admitted, with the tunnel address {after['ip_address']}.", name)
    else:
        record(tx, "eviction", f"{name} was evicted: its membership was deleted.", name)


def on_agent_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before and after and before["admin_state_up"] != after["admin_state_up"]:
        kind, verb = ("uncordon", "enabled") if after["admin_state_up"] else ("cordon", "disabled")
        record(tx, kind, f"The {after['agent_type']} of {after['host']} was {verb}.", after["host"])
