"""Ends a claim or a remnant once its host has confirmed that it has let go, or has been retired."""

from sqlalchemy import Text, cast, select

from netmuster.extensions.server.transaction import Transaction, timestamp
from netmuster.model.link import Status
from netmuster.server.networks.port_binding import new_token, set_tenure, tenure_of
from netmuster.server.networks.ports import IS_SERVICE_PORT
from netmuster.server.networks.remnants import release
from netmuster.server.store.tables import bindings, nsdb_hosts, ports, remnants

_LAST_CALL_SECONDS = 60


def take_release(tx: Transaction, host_id: str, status: Status) -> None:
    if status.state != "ACTIVE":
        return
    if remnant := tx.first(remnants, id=status.id, host_id=host_id):
        release(tx, remnant)
    elif port := tx.first(ports, id=str((status.data or {}).get("port_id"))):
        set_tenure(tx, port, tenure_of(port).released(host_id, status.id))


def claim_from_earlier_machine(tx: Transaction, host_id: str) -> None:
    """A host that is on another machine may have rebooted, or its state folder was copied from one that serves on."""
    backed = select(bindings.c.resource_id).where(bindings.c.standby_host_id == host_id)
    for port in tx.rows(
        ports.select().where(IS_SERVICE_PORT, (ports.c.host_id == host_id) | ports.c.work_id.in_(backed))
    ):
        tenure = tenure_of(port)
        if host_id in (stay.host_id for stay in (tenure.owner, tenure.standby) if stay):
            set_tenure(tx, port, tenure.renewed(new_token, host_id))


def replace_restored_tokens(tx: Transaction) -> None:
    """A successor that the database has lost may be out of touch, and its claims would close the restored stays."""
    for port in tx.rows(ports.select().where(IS_SERVICE_PORT)):
        set_tenure(tx, port, tenure_of(port).renewed(new_token))


def drop_retired(tx: Transaction) -> None:
    """Not at once: a host that is retired while its agent is down still serves, and must hear the claim first."""
    claimed = ports.select().where(IS_SERVICE_PORT, cast(ports.c.tenure, Text).contains("claims"))
    for port in tx.rows(claimed.where(ports.c.updated_at < timestamp(tx.now - _LAST_CALL_SECONDS))):
        tenure = tenure_of(port)
        for retired in (each.host_id for each in tenure.claims if not tx.find(nsdb_hosts, id=each.host_id)):
            tenure = tenure.released(retired)
        set_tenure(tx, port, tenure)
