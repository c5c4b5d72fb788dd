"""What the cluster's own rows publish. Membership is the root: without it a host follows nothing."""

from collections.abc import Iterator

from netmuster.extensions.server.notifications import notifications
from netmuster.extensions.server.publisher import Publisher
from netmuster.extensions.server.publishing import (
    Encoded,
    Include,
    Item,
    host_topic,
    member_topic,
    root_topic,
    work_topic,
)
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.wanted import Generation, Member, Tunnels, TunnelZone
from netmuster.server.networks.tunnel_setup import keys_of, setup_of
from netmuster.server.store import tables

ZONE = "zone"


def _zone(tx: Transaction, row: Row) -> Iterator[Item]:
    yield Item(ZONE, TunnelZone(row["id"], row["type"].lower()))


def _setup(tx: Transaction, row: Row) -> Iterator[Item]:
    yield Item(ZONE, setup_of(row))


def _keys(tx: Transaction, row: Row) -> Iterator[Item]:
    yield Item(member_topic(row["id"]), keys_of(row))


def _membership(tx: Transaction, row: Row) -> Iterator[Item | Include]:
    host_id = row["host_id"]
    yield Item(member_topic(host_id), Member(host_id, row["ip_address"]))
    for topic in (ZONE, member_topic(host_id), host_topic(host_id)):
        yield Include(root_topic(host_id), topic)


def _tunnels(tx: Transaction, row: Row) -> Iterator[Item]:
    yield Item(member_topic(row["id"]), Tunnels(row["id"], row["ready"], tuple(row["in_use"])))


def _binding(tx: Transaction, row: Row) -> Iterator[Include]:
    hosts = filter(None, (row["host_id"], row.get("standby_host_id")))
    return (Include(host_topic(host_id), work_topic(row["resource_id"])) for host_id in hosts)


def _notification(tx: Transaction, row: Row) -> Iterator[Encoded | Include]:
    yield Encoded(row["topic"], (row["kind"], row["resource_id"]), row["value"].encode())
    yield from (Include(row["topic"], topic) for topic in row["along_with"])


def _generation(tx: Transaction, row: Row) -> Iterator[Item]:
    if row["ended_at"] is not None:
        yield Item(ZONE, Generation(row["id"]))


MEMBERS = Publisher("tunnel_zone_host", tables.tunnel_zone_hosts, _membership)
PUBLISHERS = (
    MEMBERS,
    Publisher("tunnel_zone", tables.tunnel_zones, _zone),
    Publisher("host_tunnels", tables.nsdb_host_tunnels, _tunnels),
    Publisher("tunnel_setup", tables.tunnel_setups, _setup),
    Publisher("tunnel_keys", tables.nsdb_tunnel_keys, _keys),
    Publisher("binding", tables.bindings, _binding),
    Publisher("notification", notifications, _notification),
    Publisher("generation", tables.generations, _generation),
)
