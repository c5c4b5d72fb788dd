"""An address that a project has given up goes on counting for it, until its host has let go of it too."""

from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import exists, select

from netmuster.extensions.server import NotFound, Row, Transaction
from netmuster.services.quotas.server.addresses import quota_on
from netmuster.services.quotas.server.tables import held_addresses
from netmuster.services.routers.model import GATEWAY_OWNER


@dataclass(frozen=True, slots=True)
class HeldBack:
    count: int
    by_live_hosts: int  # Those that only such hosts have, and so should be free in a moment.


def on_remnant_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before and after is None:
        tx.execute(held_addresses.delete().where(held_addresses.c.remnant_id == before["id"]))
    elif after and before is None:
        _record(tx, after)


def held_back(tx: Transaction, name: str, project_id: str) -> HeldBack:
    """One that a port has is counted there, and a retired host holds nothing back."""
    subnets, in_use, held = tx.table("subnet"), tx.registry.allocations, held_addresses.c
    on_network = select(subnets.c.id).where(subnets.c.network_id == held.network_id).correlate(held_addresses)
    is_in_use = exists().where(in_use.c.subnet_id.in_(on_network), in_use.c.ip_address == held.address)
    rows = tx.rows(held_addresses.select().where(held.project_id == project_id, held.quota == name, ~is_in_use))
    is_alive = {}
    for id in {row["host_id"] for row in rows}:
        with suppress(NotFound):
            is_alive[id] = tx.load("host", id)["alive"]
    lasting, passing = set[tuple[str, str]](), set[tuple[str, str]]()
    for row in (each for each in rows if each["host_id"] in is_alive):
        if not is_alive[row["host_id"]]:
            lasting.add((row["network_id"], row["address"]))
        elif row["remnant_id"] not in tx.memo(_new_remnants):  # No host could confirm these while the request waits.
            passing.add((row["network_id"], row["address"]))
    return HeldBack(len(lasting | passing), len(passing - lasting))


def _record(tx: Transaction, remnant: Row) -> None:
    port = tx.get(tx.table("port"), remnant["port_id"])
    network = tx.get(tx.table("network"), port["network_id"])
    where = {"remnant_id": remnant["id"], "host_id": remnant["host_id"], "network_id": network["id"]}
    for address in (each for each in remnant["addresses"] if ":" not in each):
        if counted := _counted_as(tx, network, port, address):
            tx.memo(_new_remnants).add(remnant["id"])
            tx.insert(held_addresses, where | {"address": address, "quota": counted[0], "project_id": counted[1]})


def _counted_as(tx: Transaction, network: Row, port: Row, address: str) -> tuple[str, str] | None:
    """The quota, and the project. A gateway answers for its router's floating IPs too."""
    if port["work_id"] and port["device_owner"] == GATEWAY_OWNER:
        floating = tx.first(tx.table("floatingip"), floating_network_id=network["id"], floating_ip_address=address)
        owner = floating or tx.get(tx.table("router"), port["work_id"])
        return "floatingip" if floating else "router", owner["project_id"]
    if port["project_id"] not in ("", network["project_id"]):
        return quota_on(network), port["project_id"]
    return None


def _new_remnants(tx: Transaction) -> set[str]:
    return set()
