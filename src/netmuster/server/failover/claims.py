"""Ends a claim once its host has confirmed that it has let go, or has been retired."""

from sqlalchemy import Text, cast

from netmuster.extensions.server.transaction import Transaction, timestamp
from netmuster.model.link import Status
from netmuster.server.resources.port_binding import set_tenure, tenure_of
from netmuster.server.store.tables import nsdb_hosts, ports

_LAST_CALL_SECONDS = 60


def take_release(tx: Transaction, host_id: str, status: Status) -> None:
    port = tx.first(ports, id=str((status.data or {}).get("port_id")))
    if port and status.state == "ACTIVE":
        set_tenure(tx, port, tenure_of(port).released(host_id, status.id))


def drop_retired(tx: Transaction) -> None:
    """Not at once: a host that is retired while its agent is down still serves, and must hear the claim first."""
    claimed = ports.select().where(ports.c.work_id.is_not(None), cast(ports.c.tenure, Text).contains("claims"))
    for port in tx.rows(claimed.where(ports.c.updated_at < timestamp(tx.now - _LAST_CALL_SECONDS))):
        tenure = tenure_of(port)
        for retired in (each.host_id for each in tenure.claims if not tx.find(nsdb_hosts, id=each.host_id)):
            tenure = tenure.released(retired)
        set_tenure(tx, port, tenure)
