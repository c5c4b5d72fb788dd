"""The networks on which hosts may make ports."""

from sqlalchemy import select

from netmuster.extensions.server import ADMIN, Conflict, ExtraFields, NotFound, Row, Transaction, grouped, writable
from netmuster.services.host_ports.server.tables import open_networks

_KEY = "hosts_may_attach"
_OPEN = select(open_networks.c.id)


class NetworkFields(ExtraFields):
    resource = "network"
    attributes = (writable(_KEY, bool, False, by=ADMIN),)

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        found = grouped(tx, _OPEN, [row["id"] for row in rows])
        for row in rows:
            row[_KEY] = row["id"] in found

    def save(self, tx: Transaction, row: Row, given: Row, is_new: bool) -> None:
        is_open = not is_new and bool(tx.find(open_networks, id=row["id"]))
        if given.get(_KEY, is_open) != is_open:
            (tx.delete if is_open else tx.insert)(open_networks, {"id": row["id"]})
            if not is_new:
                tx.touch(tx.table("network"), row["id"])


def on_network_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before and after is None:
        tx.delete(open_networks, before)


def find_open(tx: Transaction, name_or_id: str) -> Row:
    """A host does not learn whether any other exists."""
    named = tx.find(tx.table("network"), id=name_or_id) or tx.find(tx.table("network"), name=name_or_id)
    open_ids = grouped(tx, _OPEN, [network["id"] for network in named])
    if not (found := [network for network in named if network["id"] in open_ids]):
        raise NotFound("NetworkNotFound", f"No network with {_KEY} has the name or id {name_or_id!r}.")
    if len(found) > 1:
        raise NotFound("NetworkNotFound", f"{len(found)} networks with {_KEY} are named {name_or_id!r}. Give an id.")
    if not found[0]["admin_state_up"]:
        raise Conflict(f"Network {name_or_id} is disabled.")
    return found[0]
