"""Ends a claim or a remnant once its host has confirmed that it has let go, or has been retired."""

from sqlalchemy import Text, cast

from netmuster.extensions.server.transaction import Transaction, timestamp
from netmuster.model.link import Status
from netmuster.server.networks.port_binding import new_token, set_tenure, tenure_of
from netmuster.server.networks.remnants import release
from netmuster.server.store.tables import networks, nsdb_hosts, ports, remnants, subnets

_LAST_CALL_SECONDS = 60


def take_release(tx: Transaction, host_id: str, status: Status) -> None:
    if status.state != "ACTIVE":
        return
    if remnant := tx.first(remnants, id=status.id, host_id=host_id):
        release(tx, remnant)
        for network in tx.find(networks, segment=remnant["segment"]):
            _give_dhcp_its_turn(tx, network["id"])
    elif port := tx.first(ports, id=str((status.data or {}).get("port_id"))):
        set_tenure(tx, port, tenure_of(port).released(host_id, status.id))


def claim_from_earlier_machine(tx: Transaction, host_id: str) -> None:
    """A host that is on another machine may have rebooted, or its state folder was copied from one that serves on."""
    for port in tx.rows(ports.select().where(ports.c.host_id == host_id, ports.c.work_id.is_not(None))):
        set_tenure(tx, port, tenure_of(port).renewed(new_token))


def drop_retired(tx: Transaction) -> None:
    """Not at once: a host that is retired while its agent is down still serves, and must hear the claim first."""
    claimed = ports.select().where(ports.c.work_id.is_not(None), cast(ports.c.tenure, Text).contains("claims"))
    for port in tx.rows(claimed.where(ports.c.updated_at < timestamp(tx.now - _LAST_CALL_SECONDS))):
        tenure = tenure_of(port)
        for retired in (each.host_id for each in tenure.claims if not tx.find(nsdb_hosts, id=each.host_id)):
            tenure = tenure.released(retired)
        set_tenure(tx, port, tenure)


def _give_dhcp_its_turn(tx: Transaction, network_id: str) -> None:
    """A replica may have been waiting for the address."""
    served = len(tx.find(subnets, network_id=network_id, enable_dhcp=True))
    if any(len(port["fixed_ips"]) < served for port in tx.find(ports, work_id=network_id)):
        tx.registry.scheduler.settle(tx, "network", network_id)
