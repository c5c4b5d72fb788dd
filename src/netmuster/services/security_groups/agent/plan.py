"""From wanted state to what the host's ports may pass. No I/O."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from netmuster.extensions import VXLAN_PORT, Bridge, Network, Port, Subnet, TunnelSetup, WantedState
from netmuster.services.security_groups.model import REQUIREMENT, Addresses, Direction, Group, PortGroups


@dataclass(frozen=True, slots=True)
class LocalPort:
    id: str
    project_id: str
    network_id: str
    bridge: Bridge
    macs: tuple[str, ...]
    addresses: tuple[str, ...]
    is_guarded: bool  # It must pass nothing until its rules are in.
    is_service: bool = False  # Its own role enforces any groups that it has.


class Nature(NamedTuple):
    """What matters of a group beside its rules. It seldom changes when they do."""

    is_stateful: bool
    open_ways: frozenset[tuple[Direction, int]]  # The directions and IP versions in which it allows everything.


@dataclass(frozen=True, slots=True)
class Plan:
    ports: Mapping[str, LocalPort]  # All of the host's, with groups or not.
    memberships: Mapping[str, PortGroups]
    groups: Mapping[str, Group]
    natures: Mapping[str, Nature]  # By group.
    addresses: Mapping[str, Mapping[str, str]]  # By `address_key`. An address may be there under several keys.
    cidrs: Mapping[str, Mapping[str, str]]  # By network and subnet, for IPv4.
    vxlan_port: int = VXLAN_PORT


NO_PLAN = Plan({}, {}, {}, {}, {}, {})


class Planner:
    def __init__(self, bridge_of: Callable[[Network], Bridge]) -> None:
        self._bridge_of = bridge_of

    def plan(self, wanted: WantedState) -> Plan:
        return Plan(
            wanted.each(Port, self._local),
            wanted.all(PortGroups),
            wanted.all(Group),
            wanted.each(Group, _nature),
            wanted.grouped(Addresses, _by_kind),
            wanted.grouped(Subnet, _by_network),
            TunnelSetup.of(wanted).vxlan_port,
        )

    def _local(self, port: Port, wanted: WantedState) -> LocalPort:
        return LocalPort(
            port.id,
            port.project_id,
            port.network_id,
            self._bridge_of(wanted.all(Network)[port.network_id]),
            tuple(port.sources or [port.mac]),
            tuple(ip.ip_address for ip in port.fixed_ips),
            REQUIREMENT in port.requires,
            port.is_service,
        )


def address_key(remote_id: str, version: int, are_ranges: bool) -> str:
    return f"{remote_id}-{'ranges' if are_ranges else 'addresses'}{version}"


def with_unknown_groups(wanted: WantedState) -> list[str]:
    """The ports that must be filtered, though the server has not said how, or not so that this host understands it."""
    memberships, groups = wanted.all(PortGroups), wanted.all(Group)
    ports, unknown = wanted.all(Port), {id for it in memberships.values() for id in it.group_ids} - groups.keys()
    doubtful = ports.keys() - memberships.keys()
    doubtful.update(id for id in (memberships if unknown else ()) if unknown.intersection(memberships[id].group_ids))
    return [id for id in doubtful if id in ports and REQUIREMENT in ports[id].requires]


def unguarded(loaded: Plan, wanted: Plan) -> Iterator[str]:
    """The ports for which the loaded rules allow something that the wanted ones do not."""
    shrunk = {key for key, held in loaded.addresses.items() if not held.keys() <= wanted.addresses.get(key, {}).keys()}

    def is_narrower(group: Group) -> bool:
        named = (
            address_key(it.remote_id, it.version, kind) for it in group.rules if it.remote_id for kind in (False, True)
        )
        now = wanted.groups.get(group.id)
        return now is None or not set(group.rules) <= set(now.rules) or not shrunk.isdisjoint(named)

    narrowed = {id for id, group in loaded.groups.items() if is_narrower(group)}
    for id in (id for id, port in wanted.ports.items() if port.is_guarded and id in wanted.memberships):
        earlier = loaded.memberships.get(id)
        if not (earlier and set(earlier.group_ids) <= set(wanted.memberships[id].group_ids) - narrowed):
            yield id


def _nature(group: Group, wanted: WantedState) -> Nature:
    wide = (it for it in group.rules if it.protocol is None and it.prefix is None and it.remote_id is None)
    return Nature(group.stateful, frozenset((it.direction, it.version) for it in wide))


def _by_kind(value: Addresses) -> Iterator[tuple[str, str, str]]:
    for address in set(value.addresses):
        yield address_key(value.remote_id, 6 if ":" in address else 4, "/" in address), f"{value.id} {address}", address


def _by_network(subnet: Subnet) -> list[tuple[str, str, str]]:
    return [(subnet.network_id, subnet.id, subnet.cidr)] if subnet.version == 4 else []
