"""The addresses of the fleet's own machines. A port on a physical network that had one would draw their traffic."""

import socket
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlsplit

import psutil
from sqlalchemy import bindparam, select

from netmuster.extensions.server import statements
from netmuster.extensions.server.collection import ExtraFields, grouped
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import Conflict
from netmuster.server.networks.segments import PHYSICAL_NETWORK
from netmuster.server.store.tables import host_addresses, ip_allocations, networks, ports, servers, tunnel_zone_hosts

_LONGEST = 45
_RECORD = host_addresses.insert()
_OF_SERVERS = select(servers.c.addresses)
_HOLDERS = select(host_addresses.c.host_id).where(host_addresses.c.ip_address == bindparam("address"))
_OF_MEMBERS = select(tunnel_zone_hosts.c.id).where(
    (tunnel_zone_hosts.c.ip_address == bindparam("address")) | tunnel_zone_hosts.c.host_id.in_(_HOLDERS)
)
_ALLOCATED = (
    select(*ip_allocations.c["ip_address", "port_id"], *ports.c["device_owner", "work_id"])
    .select_from(ip_allocations.join(ports).join(networks))
    .where(networks.c[PHYSICAL_NETWORK].is_not(None))
)
_CLASHES = _ALLOCATED.join(
    host_addresses, host_addresses.c.ip_address == ip_allocations.c.ip_address
).with_only_columns(host_addresses.c.host_id, *_ALLOCATED.selected_columns)


def of_this_server(urls: Iterable[str]) -> list[str]:
    """Its machine's, and those that its URLs stand for, such as a load balancer's."""
    nics = psutil.net_if_addrs().values()
    found = {each.address for nic in nics for each in nic if each.family in (socket.AF_INET, socket.AF_INET6)}
    for url in urls:
        with suppress(OSError):  # The name may be known only where the hosts are.
            found.update(str(place[0]) for *_, place in socket.getaddrinfo(urlsplit(url).hostname, None))
    return sorted(found)


def is_ours(tx: Transaction, address: str) -> bool:
    return address in tx.memo(_of_servers) or bool(tx.rows(_OF_MEMBERS, address=address))


def _of_servers(tx: Transaction) -> set[str]:
    return {each for addresses in tx.values(_OF_SERVERS) for each in addresses}


def on_host_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if after is None or (before and before["interfaces"] == after["interfaces"]):
        return
    held = {each for interface in after["interfaces"] for each in interface["ip_addresses"] if len(each) <= _LONGEST}
    tx.execute(host_addresses.delete().where(host_addresses.c.host_id == after["id"]))
    if rows := [{"ip_address": address, "host_id": after["id"]} for address in held]:
        statements.run_for_each(tx.connection, _RECORD, rows)


def on_membership_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if after and (found := tx.rows(_ALLOCATED.where(ip_allocations.c.ip_address == after["ip_address"]))):
        raise Conflict("TunnelAddressInUse", f"{_clash(tx, **found[0])} Delete that, or give the host another address.")


class Clashes(ExtraFields):
    """A host can be given an address that a port has already. Which of the two must give way is for the operator."""

    resource = "host"
    attributes = ()

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        clashes = grouped(tx, _CLASHES, [row["id"] for row in rows if row["member"]])
        for row in (each for each in rows if clashes[each["id"]]):
            row["problems"] += [_clash(tx, *each) for each in clashes[row["id"]][:5]]
            row["healthy"] = False


def _clash(tx: Transaction, ip_address: str, port_id: str, device_owner: str, work_id: str | None) -> str:
    kind = tx.registry.service_ports.kind_of({"device_owner": device_owner, "work_id": work_id})
    holder = f"the {kind.holds_address_for} {work_id}" if kind.holds_address_for else f"port {port_id}"
    return f"The host's address {ip_address} is also that of {holder}, on a physical network."
