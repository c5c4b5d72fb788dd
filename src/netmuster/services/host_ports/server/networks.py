"""The networks on which hosts may make ports."""

from sqlalchemy import select

from netmuster.extensions.server import Conflict, ExtraFields, NotAllowed, NotFound, Row, Transaction, grouped, writable
from netmuster.services.host_ports.server.tables import open_networks

_KEY = "hosts_may_attach"
_OPEN = select(open_networks.c.id)


class NetworkFields(ExtraFields):
    resource = "network"
    attributes = (writable(_KEY, bool, False),)  # Not `by=ADMIN`: a member may send the value that it has.

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        found = grouped(tx, _OPEN, [row["id"] for row in rows])
        for row in rows:
            row[_KEY] = row["id"] in found

    def save(self, tx: Transaction, row: Row, given: Row, is_new: bool) -> None:
        earlier = None if is_new else tx.first(open_networks, id=row["id"])
        if _KEY not in given or not (earlier or given[_KEY]):
            return
        if not tx.caller.is_admin:
            if given[_KEY] != bool(earlier):
                raise NotAllowed(f"Setting {_KEY} needs the admin role.")
            return
        tx.delete(open_networks, row)
        if given[_KEY]:
            _open(tx, row)
        if not is_new and given[_KEY] != bool(earlier):
            tx.touch(tx.table("network"), row["id"])


def _open(tx: Transaction, network: Row) -> None:
    if network["name"] and (other := tx.first(open_networks, name=network["name"])):
        raise Conflict(f"Hosts know network {other['id']} as {network['name']!r}. Give this one another name first.")
    tx.insert(open_networks, {"id": network["id"], "name": network["name"]})


def on_network_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before and after is None:
        tx.delete(open_networks, before)


def find_open(tx: Transaction, name_or_id: str) -> Row:
    """A host does not learn whether any other exists."""
    if not (found := tx.first(open_networks, id=name_or_id) or tx.first(open_networks, name=name_or_id)):
        raise NotFound("NetworkNotFound", f"No network with {_KEY} has the name or id {name_or_id!r}.")
    if not (network := tx.get(tx.table("network"), found["id"]))["admin_state_up"]:
        raise Conflict(f"Network {name_or_id} is disabled.")
    return network
