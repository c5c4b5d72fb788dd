"""The default external network."""

from netmuster.extensions.server import Conflict, ExtraFields, InvalidInput, NotAllowed, Row, Transaction, writable
from netmuster.services.auto_allocation.server.tables import default_networks


class DefaultField(ExtraFields):
    resource = "network"
    # Not `by=ADMIN`, which would refuse a member who sends the value that it has, as clients do.
    attributes = (writable("is_default", bool),)

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        default = tx.first(default_networks)
        for row in rows:
            row["is_default"] = bool(default and default["id"] == row["id"])

    def save(self, tx: Transaction, row: Row, given: Row, is_new: bool) -> None:
        if "is_default" not in given:
            return
        default = tx.first(default_networks)
        if given["is_default"] == bool(default and default["id"] == row["id"]):
            return
        if not tx.caller.is_admin:
            raise NotAllowed("Setting is_default needs the admin role.")
        if not given["is_default"]:
            tx.delete(default_networks, {"id": row["id"]})
        elif not row["router:external"]:
            raise InvalidInput("Only an external network can be the default.")
        elif default:
            raise Conflict("DefaultExternalNetworkExists", f"Network {default['id']} is the default already.")
        else:
            tx.insert(default_networks, {"id": row["id"]})
        if not is_new:
            tx.touch(tx.table("network"), row["id"])


def projects_relying_on(tx: Transaction, network: Row) -> list[str]:
    """Any project may yet ask for a topology. An update that clears `router:external` ends the default instead."""
    return ["*"] if network["router:external"] and tx.find(default_networks, id=network["id"]) else []


def on_network_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    """One that is deleted, or ceases to be external, is the default no more."""
    if before and before["router:external"] and not (after and after["router:external"]):
        for default in tx.find(default_networks, id=before["id"]):
            tx.delete(default_networks, default)
