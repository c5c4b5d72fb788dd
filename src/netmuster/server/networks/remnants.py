"""What a port has given up stays its host's until that host confirms it: its addresses, its MAC and its segment.

A host that is out of touch goes on answering for all of them. Where they were a service port's, a new service port can
have them at once, as it inherits the claim that silences the old one.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace
from sqlalchemy import bindparam, select

from netmuster.extensions.server.collection import ExtraFields, grouped
from netmuster.extensions.server.publisher import Publisher
from netmuster.extensions.server.publishing import Item, root_topic
from netmuster.extensions.server.service_ports import is_service_port
from netmuster.extensions.server.transaction import Row, Transaction, timestamp
from netmuster.model.errors import Conflict
from netmuster.model.tenure import EARLIER_MACHINE, Stay, Tenure
from netmuster.model.wanted import Release
from netmuster.server.networks import inactive_bindings
from netmuster.server.networks.port_binding import set_tenure, tenure_of
from netmuster.server.store.tables import networks, nsdb_hosts, ports, remnants

UNCONFIRMED = "a host has yet to confirm that it has let go of it"

_RETIRED_SECONDS = 30 * 86400
_ON_SEGMENT = (
    select(remnants, nsdb_hosts.c.alive)  # Null once the host is retired.
    .outerjoin(nsdb_hosts, nsdb_hosts.c.id == remnants.c.host_id)
    .where(remnants.c.segment == bindparam("segment"))
)
_ADDRESSES = select(remnants.c.host_id, remnants.c.addresses)


@dataclass(slots=True)
class OnSegment:
    all: list[Row]
    by_value: defaultdict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))  # An address or a MAC.

    def of(self, value: str) -> list[Row]:
        return self.by_value.get(value, [])


def _by_segment(tx: Transaction) -> dict[str, OnSegment]:
    return {}


def _release(tx: Transaction, row: Row) -> Iterator[Item]:
    yield Item(root_topic(row["host_id"]), Release(row["id"], row["port_id"]))


PUBLISHER = Publisher("remnant", remnants, _release)


class Withheld(ExtraFields):
    resource = "host"
    attributes = ()

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        held = grouped(tx, _ADDRESSES, [row["id"] for row in rows if not row["alive"]])
        for row in rows:
            if addresses := sorted({address for each in held[row["id"]] for address in each}):
                row["warnings"].append(
                    f"Addresses that are held back until it returns or is retired: {len(addresses)}, "
                    f"such as {addresses[0]}."
                )


def on_segment(tx: Transaction, segment: str) -> OnSegment:
    """Read once for all the ports of a bulk request."""
    known = tx.memo(_by_segment)
    if segment not in known:
        found = known[segment] = OnSegment(tx.rows(_ON_SEGMENT, segment=segment))
        for remnant in found.all:
            for value in filter(None, (remnant["mac_address"], *remnant["addresses"])):
                found.by_value[value].append(remnant)
    return known[segment]


def unconfirmed(found: Iterable[Row]) -> list[Row]:
    """Those that keep a new network from their segment. A retired host will never confirm."""
    return [each for each in found if each["alive"] is not None]


def in_the_way(tx: Transaction, found: Iterable[Row], port: Row) -> list[Row]:
    """Those that keep this port from what they hold."""
    others = (each for each in unconfirmed(found) if each["port_id"] != port["id"])
    return [each for each in others if not (each["token"] and _can_claim(tx, port))]


def refuse_for(obstacles: Collection[Row], type: str, what: str) -> None:
    if obstacles:
        refusal = Conflict(type, f"{what} is no longer in use, but {UNCONFIRMED}.")
        refusal.is_passing = are_passing(obstacles)
        raise refusal


def are_passing(obstacles: Iterable[Row]) -> bool:
    return all(each["alive"] for each in obstacles)


def on_port_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    had, has = _addresses(before), _addresses(after)
    if before and is_service_port(before):
        _on_service_port_change(tx, before if after else tx.get(ports, before["id"]), after, had - has)
    elif before:
        for host_id in _wired_on(before):
            if (has_left := host_id not in _wired_on(after)) or had - has:
                _record(tx, before, host_id, had if has_left else had - has, with_mac=has_left)
    if after and _can_claim(tx, after):
        inherit_claims(tx, after, has - had if before and is_service_port(before) else has)


def leave(tx: Transaction, port: Row, addresses: Collection[str], with_mac: bool = False) -> None:
    """A service port gives these up: on its host, on a standby that could take it, and on hosts yet to let it go."""
    tenure = tenure_of(port)
    for host_id in filter(None, (port["host_id"], tenure.standby and tenure.has_grant and tenure.standby.host_id)):
        _record(tx, port, str(host_id), addresses, with_mac)
    for stay in (each for each in tenure.claims if each.host_id != EARLIER_MACHINE):
        _record(tx, port, stay.host_id, addresses, with_mac, stay.token)


def inherit_claims(tx: Transaction, port: Row, addresses: Collection[str]) -> None:
    if not addresses:
        return
    found = on_segment(tx, segment_of(tx, port))
    holders = {(it["port_id"], it["host_id"]) for each in addresses for it in found.of(each) if it["token"]}
    # All that each may hold for that port, since it may not have heard of its last token.
    held = (it for it in (found.all if holders else ()) if it["token"] and (it["port_id"], it["host_id"]) in holders)
    if stays := [Stay(it["host_id"], it["token"]) for it in held]:
        tenure = tenure_of(port := tx.get(ports, port["id"]))
        set_tenure(tx, port, replace(tenure, claims=tuple(dict.fromkeys((*tenure.claims, *stays)))))


def forget_reading(tx: Transaction, before: Row | None, after: Row | None) -> None:
    """Watches remnants."""
    tx.forget(_by_segment)


def release(tx: Transaction, remnant: Row) -> None:
    tx.when_gone(remnant, lambda: forget_reading(tx, remnant, None))
    tx.delete(remnants, remnant)


def prune(tx: Transaction) -> None:
    """What a retired host had is given out last for a while, in case the machine is still running."""
    is_old = remnants.c.created_at < timestamp(tx.now - _RETIRED_SECONDS)
    for remnant in tx.rows(remnants.select().where(is_old, remnants.c.host_id.not_in(select(nsdb_hosts.c.id)))):
        release(tx, remnant)


def segment_of(tx: Transaction, port: Row) -> str:
    return str(tx.get(networks, port["network_id"])["segment"])


def _can_claim(tx: Transaction, port: Row) -> bool:
    return is_service_port(port) and not tx.registry.service_ports.kind_of(port).holds_address_for


def _on_service_port_change(tx: Transaction, before: Row, after: Row | None, given_up: Collection[str]) -> None:
    if after is None or given_up:
        leave(tx, before, given_up, with_mac=after is None)
    if after is None or after["tenure"] != before["tenure"]:
        _note_ended_stays(tx, before, tenure_of(after or {}))


def _note_ended_stays(tx: Transaction, port: Row, tenure: Tenure) -> None:
    """What was given up in a stay that has ended can be claimed, unless its host goes on serving the port."""
    earlier, serving = tenure_of(port), tenure.owner and tenure.owner.host_id
    for stay in (it for it in (earlier.owner, earlier.standby) if it and it != tenure.standby):
        for remnant in tx.find(remnants, port_id=port["id"], host_id=stay.host_id) if stay.host_id != serving else ():
            tx.update(remnants, remnant, {"token": remnant["token"] or stay.token})


def _record(
    tx: Transaction, port: Row, host_id: str, addresses: Collection[str], with_mac: bool, token: str | None = None
) -> None:
    held = {"addresses": sorted(addresses), "mac_address": port["mac_address"] if with_mac else None}
    where = {"host_id": host_id, "port_id": port["id"], "segment": segment_of(tx, port)}
    tx.insert(remnants, held | where | {"token": token})


def _wired_on(port: Row | None) -> list[str]:
    return [it["host_id"] for it in (port, *inactive_bindings.of(port))] if port and port["host_id"] else []


def _addresses(port: Row | None) -> set[str]:
    return {ip["ip_address"] for ip in port["fixed_ips"]} if port else set()
