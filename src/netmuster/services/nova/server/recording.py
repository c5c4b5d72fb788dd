"""Which changes are events for Nova."""

import re

from sqlalchemy import func, select

from netmuster.extensions.server import Row, Transaction
from netmuster.services.nova.server.devices import is_novas
from netmuster.services.nova.server.tables import events

PLUGGED, UNPLUGGED, DELETED, CHANGED = (
    "network-vif-plugged",
    "network-vif-unplugged",
    "network-vif-deleted",
    "network-changed",
)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_LAST = select(func.max(events.c.position))
_INACTIVE = "inactive_bindings"


def on_port_status(tx: Transaction, before: Row, after: Row) -> None:
    if after["status"] in ("ACTIVE", "ERROR"):
        _record(tx, after, PLUGGED, "completed" if after["status"] == "ACTIVE" else "failed")
    elif before["status"] == "ACTIVE":
        _record(tx, before, UNPLUGGED)


def on_port_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before and after is None:
        _record(tx, before, DELETED)
    elif before and after:
        is_rebound = before["host_id"] != after["host_id"]
        # A live migration waits for this before it moves the guest.
        if _wired(after) - _wired(before) and not is_rebound:
            _record(tx, after, PLUGGED)
        if is_rebound or before[_INACTIVE] == after[_INACTIVE]:
            _record(tx, after, CHANGED)


def on_floating_ip_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    had, has = ((row["port_id"], row["fixed_ip_address"]) if row else (None, None) for row in (before, after))
    for port_id in dict.fromkeys(filter(None, (had[0], has[0]))) if had != has else ():
        _record(tx, tx.get(tx.table("port"), port_id), CHANGED)


def _wired(port: Row) -> set[str]:
    return {binding["host_id"] for binding in port[_INACTIVE] or () if binding["is_wired"]}


def _record(tx: Transaction, port: Row, name: str, status: str = "completed") -> None:
    if not (is_novas(port) and _UUID.fullmatch(port["device_id"])):
        return
    event = {"server_uuid": port["device_id"], "name": name, "tag": port["id"], "status": status}
    # This one only has Nova read everything again, so the last says it all.
    for earlier in tx.find(events, **event) if name == CHANGED else ():
        tx.delete(events, earlier)
    tx.insert(events, event | {"position": (tx.values(_LAST)[0] or 0) + 1})
