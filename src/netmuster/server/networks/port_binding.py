"""Which host a port is on. Clients name the host; from then on the port follows its id, through any rename."""

import secrets

import msgspec

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.tenure import Tenure
from netmuster.server.networks import inactive_bindings
from netmuster.server.store import events
from netmuster.server.store.tables import nsdb_hosts, ports

HOST_NAME = "binding:host_id"


def bound_to_name(tx: Transaction, port: Row, name: str) -> Row:
    """The changes that bind a port to the host of that name, now or when it joins."""
    if name == port.get(HOST_NAME):
        return {}
    host = tx.first(nsdb_hosts, name=name) if name else None
    host_id = host["id"] if host else None
    inactive = inactive_bindings.without(port if name else {}, host_id)
    return {HOST_NAME: name, "host_id": host_id, **inactive, **_to_be_applied(port)}


def move(tx: Transaction, port: Row, host_id: str | None, **changes: object) -> Row:
    """Put a service port on a host, or on none."""
    name = tx.get(nsdb_hosts, host_id)["name"] if host_id else ""
    return set_tenure(tx, port, tenure_of(port).handed_to(host_id, new_token), bound_to_name(tx, port, name) | changes)


def back(tx: Transaction, port: Row, standby_host_id: str | None, has_grant: bool = True) -> None:
    """Give a service port a standby, or none."""
    tenure = tenure_of(port).handed_to(port["host_id"], new_token)
    set_tenure(tx, port, tenure.backed_by(standby_host_id, new_token, has_grant))


def tenure_of(port: Row) -> Tenure:
    return msgspec.convert(port.get("tenure") or {}, Tenure)


def set_tenure(tx: Transaction, port: Row, tenure: Tenure, changes: Row | None = None) -> Row:
    changes, earlier = dict(changes or {}), tenure_of(port)
    if tenure != earlier:
        changes["tenure"] = msgspec.json.decode(msgspec.json.encode(tenure))
    if tenure.standby != earlier.standby:
        changes |= {"standby_ready": False, "standby_failure": None}
    return tx.update(ports, port, changes) if changes else port


def new_token() -> str:
    return secrets.token_hex(16)


def record_migration(tx: Transaction, before: Row | None, after: Row | None) -> None:
    """Watches ports. A service port's move is recorded as its work's."""
    if not (before and after) or after["work_id"]:
        return
    source, target = before["host_id"], after["host_id"]
    if source and target and source != target:
        why = "its binding there became active" if inactive_bindings.on_host(before, target) else "it was bound there"
        events.record_move(tx, "port", after, source, target, why)


def on_host_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before and after and before["name"] == after["name"]:
        return
    if before:
        for port in tx.find(ports, host_id=before["id"]):
            tx.update(ports, port, {HOST_NAME: after["name"]} if after else {"host_id": None, **_to_be_applied(port)})
    if after:
        for port in tx.find(ports, **{HOST_NAME: after["name"]}):
            tx.update(ports, port, {"host_id": after["id"]})


def on_membership_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    """Watches memberships: an evicted host's ports are cut off."""
    if before and after is None:
        for port in tx.find(ports, host_id=before["host_id"]):
            tx.update(ports, port, _to_be_applied(port))


def _to_be_applied(port: Row) -> Row:
    return {"status": "DOWN", "status_description": None, "epoch": port.get("epoch", 0) + 1}
