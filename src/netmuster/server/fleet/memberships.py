"""Agent memberships: the hosts of the one, hidden tunnel zone."""

from ipaddress import ip_address
from typing import Annotated

from pydantic import AfterValidator

from netmuster.extensions.server.attributes import REQUIRED, Attribute, fixed
from netmuster.extensions.server.collection import Computed
from netmuster.extensions.server.routes import Access
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.extensions.server.values import IpAddress, Text, Uuid
from netmuster.model.errors import Conflict, NotFound
from netmuster.server.fleet import encryption, tunnel_keys
from netmuster.server.store.tables import nsdb_hosts, tunnel_zone_hosts, tunnel_zones

ZONE_NAME = "DEFAULT"


def check_tunnel_address(text: str) -> str:
    address = ip_address(text)
    if address.version != 4 or address.is_multicast or address.is_unspecified or address.is_reserved:
        raise ValueError(f"'{text}' is not a unicast IPv4 address")
    return text


def apply_tunnel_settings(tx: Transaction) -> None:
    """At each start. The cluster gets a task even when nothing changed, so a start repairs its copy."""
    type = tx.settings.midonet.tunnel_protocol.upper()
    if zone := tx.first(tunnel_zones, name=ZONE_NAME):
        tx.note(tunnel_zones, zone["id"], type=type)
        tx.touch(tunnel_zones, zone["id"])
    else:
        zone = tx.insert(tunnel_zones, {"name": ZONE_NAME, "type": type})
    encryption.apply_settings(tx, zone["id"])


def admit(tx: Transaction, host_id: str, address: str) -> Row:
    if member := tx.first(tunnel_zone_hosts, host_id=host_id):
        name = tx.get(nsdb_hosts, host_id)["name"]
        message = f"The host {name} is already a member, by membership {member['id']}."
        raise Conflict("AgentMembershipExists", f"{message} To change its address, delete that or evict the host.")
    if member := tx.first(tunnel_zone_hosts, ip_address=address):
        holder = tx.get(nsdb_hosts, member["host_id"])["name"]
        raise Conflict("TunnelAddressInUse", f"{address} is already the tunnel address of the member {holder}.")
    tunnel_keys.check_may_be_member(tx, tx.get(nsdb_hosts, host_id))
    (zone,) = tx.find(tunnel_zones, name=ZONE_NAME)
    return tx.insert(tunnel_zone_hosts, {"host_id": host_id, "tunnel_zone_id": zone["id"], "ip_address": address})


class Memberships(Computed):
    name = "agent_membership"
    table = tunnel_zone_hosts  # For `tx.table`.
    operations = frozenset({"list", "show", "create", "delete"})
    read_access = write_access = Access.ADMIN
    attributes = (
        Attribute("id", Uuid),
        fixed("agent_id", Text, REQUIRED, recorded=True),
        fixed("ip_address", Annotated[IpAddress, AfterValidator(check_tunnel_address)], REQUIRED),
    )

    def everything(self, tx: Transaction) -> list[Row]:
        rows = tx.rows(tunnel_zone_hosts.select().order_by(tunnel_zone_hosts.c.id))
        self.present(tx, rows)
        return rows

    def load(self, tx: Transaction, id: str) -> Row:
        if row := tx.first(tunnel_zone_hosts, id=id):
            return row
        raise self.not_found(id)

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        for row in rows:
            row["agent_id"] = row["host_id"]

    def create(self, tx: Transaction, values: Row) -> Row:
        if not tx.find(nsdb_hosts, id=values["agent_id"]):
            raise NotFound("AgentNotFound", f"Agent {values['agent_id']} could not be found among the MidoNet agents.")
        return admit(tx, values["agent_id"], values["ip_address"])

    def delete(self, tx: Transaction, row: Row) -> None:
        tx.delete(tunnel_zone_hosts, row)
