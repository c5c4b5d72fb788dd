"""Which hosts are told what of a port."""

from collections.abc import Iterator

from msgspec.structs import replace

from netmuster.extensions.server.publishing import (
    Include,
    Item,
    host_topic,
    member_topic,
    network_topic,
    port_topic,
    root_topic,
)
from netmuster.extensions.server.transaction import Row
from netmuster.model.grants import Grant, Heir, mark_of
from netmuster.model.wanted import Endpoint, FixedIp, Port, Release
from netmuster.server.networks import inactive_bindings, port_security
from netmuster.server.networks.port_binding import tenure_of


def publish_port(row: Row) -> Iterator[Item | Include]:
    id, network_id, mac, host_id = row["id"], row["network_id"], row["mac_address"], row["host_id"]
    fixed_ips, tenure, network = (
        tuple(FixedIp(**ip) for ip in row["fixed_ips"]),
        tenure_of(row),
        network_topic(network_id),
    )
    # In the root, since a host that has been evicted must confirm too.
    yield from (Item(root_topic(each.host_id), Release(each.token, id)) for each in tenure.claims)
    if host_id is None:
        return

    port = Port(
        id=id,
        network_id=network_id,
        project_id=row["project_id"],
        mac=mac,
        fixed_ips=fixed_ips,
        up=row["admin_state_up"],
        device_owner=row["device_owner"],
        work_id=row["work_id"],
        epoch=row["epoch"],
        requires=tuple(row["required_extensions"]),
        token=tenure.owner.token if tenure.owner else "",
        claims=tuple(each.token for each in tenure.claims),
        sources=port_security.sources(row),
    )
    yield from port_security.confinement(row)
    holders = {host_id: port}
    for binding in () if port.is_service else inactive_bindings.of(row):
        holders[binding["host_id"]] = replace(port, standby_for=host_id)
    if standby := tenure.standby:
        holders[standby.host_id] = replace(port, standby_for=host_id, token=standby.token, claims=())
        yield Item(network, Heir(id, standby.host_id, mark_of(standby.token)))
        if tenure.has_grant:
            yield Item(host_topic(standby.host_id), Grant(id, (*port.claims, port.token)))
    for holder, value in holders.items():
        yield Item(host_topic(holder), value)
        yield from (Include(host_topic(holder), topic) for topic in (port_topic(id), network))

    for peer in {*holders, *(each.host_id for each in tenure.claims)}:
        endpoint = (
            Endpoint(id, network_id, mac, peer) if peer == host_id else Endpoint(f"{id}@{peer}", network_id, None, peer)
        )
        yield Item(network, endpoint)
        yield Include(network, member_topic(peer))
