"""Further hosts on which a guest's port is wired, while its traffic goes to the one that it is bound to."""

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.link import Status
from netmuster.model.wanted import HAS_RESUMED
from netmuster.server.store.tables import nsdb_hosts, ports

KEY, PROFILE = "inactive_bindings", "binding:profile"


def of(port: Row) -> list[Row]:
    """Each has `host_id`, `profile` and `is_wired`."""
    return port.get(KEY) or []


def on_host(port: Row, host_id: str | None) -> Row | None:
    return next((each for each in of(port) if each["host_id"] == host_id), None)


def with_one(port: Row, binding: Row) -> Row:
    """The change that adds it, or replaces the one on its host."""
    others = without(port, binding["host_id"])[KEY] or []
    return {KEY: sorted([*others, binding], key=lambda each: each["host_id"])}


def without(port: Row, host_id: str | None) -> Row:
    return {KEY: [each for each in of(port) if each["host_id"] != host_id] or None}


def activate(tx: Transaction, port: Row, binding: Row) -> Row:
    """The binding that was active becomes inactive."""
    changes = without(port, binding["host_id"])
    if port["host_id"]:
        former = {"host_id": port["host_id"], "profile": port[PROFILE], "is_wired": port["status"] == "ACTIVE"}
        changes = with_one(changes, former)
    changes |= {
        "host_id": binding["host_id"],
        "binding:host_id": tx.get(nsdb_hosts, binding["host_id"])["name"],
        PROFILE: binding["profile"],
        "epoch": port["epoch"] + 1,
    }
    if not binding["is_wired"]:
        changes |= {"status": "DOWN", "status_description": None}
    return tx.update(ports, port, changes)


def take_status(tx: Transaction, port: Row, binding: Row, status: Status) -> None:
    """A guest that runs there already need not wait until whoever moved it says so."""
    binding = binding | {"is_wired": status.state == "ACTIVE"}
    port = tx.update(ports, port, with_one(port, binding))
    if binding["is_wired"] and (status.data or {}).get(HAS_RESUMED):
        activate(tx, port, binding)


def on_host_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before and after is None:
        for port in tx.rows(ports.select().where(ports.c.inactive_bindings.is_not(None))):
            tx.update(ports, port, without(port, before["id"]))
