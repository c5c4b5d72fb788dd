"""Ends a claim once its host has confirmed that it has let go, or has been retired."""

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.link import Status
from netmuster.server.resources.port_binding import set_tenure, tenure_of
from netmuster.server.store.tables import ports


def take_release(tx: Transaction, host_id: str, status: Status) -> None:
    port = tx.first(ports, id=str((status.data or {}).get("port_id")))
    if port and status.state == "ACTIVE":
        set_tenure(tx, port, tenure_of(port).released(host_id, status.id))


def follow_host(tx: Transaction, before: Row | None, after: Row | None) -> None:
    """Watches hosts."""
    if before and after is None:
        for port in tx.rows(ports.select().where(ports.c.tenure.is_not(None))):
            set_tenure(tx, port, tenure_of(port).released(before["id"]))
