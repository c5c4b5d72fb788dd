"""What the cluster's own rows publish. Membership is the root: without it a host follows nothing."""

from collections.abc import Iterator

from netmuster.extensions.server.publishing import (
    Encoded,
    Include,
    Item,
    host_topic,
    member_topic,
    root_topic,
    work_topic,
)
from netmuster.extensions.server.transaction import Row
from netmuster.model.wanted import Member, Tunnels, TunnelZone, Watch

ZONE = "zone"


def publish_zone(row: Row) -> Iterator[Item]:
    yield Item(ZONE, TunnelZone(row["id"], row["type"].lower()))


def publish_membership(row: Row) -> Iterator[Item | Include]:
    host_id = row["host_id"]
    yield Item(member_topic(host_id), Member(host_id, row["ip_address"]))
    for topic in (ZONE, member_topic(host_id), host_topic(host_id)):
        yield Include(root_topic(host_id), topic)


def publish_tunnels(row: Row) -> Iterator[Item]:
    yield Item(member_topic(row["id"]), Tunnels(row["id"], row["ready"], tuple(row["in_use"])))


def publish_binding(row: Row) -> Iterator[Include]:
    hosts = filter(None, (row["host_id"], row.get("standby_host_id")))
    return (Include(host_topic(host_id), work_topic(row["resource_id"])) for host_id in hosts)


def publish_watch(row: Row) -> Iterator[Item]:
    yield Item(host_topic(row["id"]), Watch(row["id"], row["hosts"], row["mtu"]))


def publish_notification(row: Row) -> Iterator[Encoded | Include]:
    yield Encoded(row["topic"], (row["kind"], row["resource_id"]), row["value"].encode())
    yield from (Include(row["topic"], topic) for topic in row["along_with"])
