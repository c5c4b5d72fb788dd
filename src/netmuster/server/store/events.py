"""What has happened to the fleet, and why."""

import logging
from typing import ClassVar

from sqlalchemy import func, select

from netmuster.extensions.server.attributes import Attribute
from netmuster.extensions.server.collection import Filter, Resource
from netmuster.extensions.server.routes import Access
from netmuster.extensions.server.transaction import Row, Transaction, timestamp
from netmuster.server.store.tables import events, fleet_state, nsdb_hosts

log = logging.getLogger(__name__)

RECORDED = "event"

_MOST = 200_000
_LAST = select(func.max(events.c.id))


class Events(Resource):
    name = "event"
    table = events
    operations = frozenset({"list", "show"})
    read_access = Access.ADMIN
    attributes = (
        *(Attribute(name) for name in ("id", "created_at", "kind", "message")),
        *(Attribute(name, str | None) for name in ("host", "from_host", "resource_id", "actor")),
    )
    filters: ClassVar[dict[str, Filter]] = {
        "after": lambda ids: events.c.id > ids[-1].zfill(12),
        "host": lambda names: events.c.host.in_(names) | events.c.from_host.in_(names),
    }


def record(tx: Transaction, kind: str, message: str, host: str | None = None, **about: str | None) -> None:
    id = _id(_last(tx) + 1)  # Not a time, which could step back past a follower.
    about |= {"host": host, "actor": tx.actor or None}
    tx.insert(events, {"id": id, "kind": kind, "message": message} | about)
    tx.signals.add(RECORDED)
    log.info("%s: %r", kind, message)


def record_move(
    tx: Transaction, resource: str, row: Row, source: str | None, target: str | None, why: str, at: float | None = None
) -> None:
    """`source` and `target` are the ids of hosts."""
    old, new = (tx.get(nsdb_hosts, id)["name"] if id else None for id in (source, target))
    journey = f"moved from {old} to {new}" if old and new else f"left {old}" if old else f"went to {new}"
    record(
        tx,
        "move",
        f"{resource.capitalize()} {row['name'] or row['id']} {journey}, as {why}.",
        new or old,
        from_host=old,
        resource_id=row["id"],
        created_at=timestamp(at or tx.now),
    )


def prune(tx: Transaction) -> None:
    """The newest stays, as the next id follows from it."""
    last, oldest = _last(tx), tx.now - tx.settings.default.event_retention_days * 86400
    is_old = events.c.created_at < timestamp(oldest)
    tx.execute(events.delete().where(events.c.id < _id(last), is_old | (events.c.id <= _id(max(last - _MOST, 0)))))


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


def _last(tx: Transaction) -> int:
    return int(tx.values(_LAST)[0] or 0)


def _id(number: int) -> str:
    return f"{number:012}"
