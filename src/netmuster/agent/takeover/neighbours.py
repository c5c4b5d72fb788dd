"""When a guest's address changes hands, the roles' namespaces forget what they knew of its last holder."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from netmuster.agent.linux import netns, programs
from netmuster.agent.linux.machine import LinuxMachine
from netmuster.extensions.agent.machine import Namespace
from netmuster.extensions.agent.role import NamespaceRole, Role
from netmuster.extensions.agent.step import Step
from netmuster.model.state import WantedState

Holders = Mapping[str, tuple[str, str]]  # By address, the id and the MAC of its port.
_RECORD = "neighbours.json"


class Neighbours(Step[Sequence[Holders]]):
    """Apart from the roles, so that a new guest does not have each namespace on its network built again."""

    noun = "neighbours of"

    def __init__(self, machine: LinuxMachine, roles: Sequence[Role[Any]]) -> None:
        self._machine = machine
        self._roles = [role for role in roles if isinstance(role, NamespaceRole) and role.neighbours]
        self.types = {role.neighbours for role in self._roles if role.neighbours}
        self._owners = {owner for role in self._roles for owner in role.ports}

    def plan(self, wanted: WantedState) -> Mapping[str, Sequence[Holders]]:
        ports = [port for port in wanted.service_ports() if port.device_owner in self._owners]
        by_subnet = wanted.derived(self._holders_by_subnet) if ports else {}
        by_work = defaultdict[str, list[Holders]](list)
        for port in ports:
            by_work[port.work_id or ""] += [by_subnet.get(ip.subnet_id, {}) for ip in port.fixed_ips]
        return dict(by_work)

    def _holders_by_subnet(self, wanted: WantedState) -> Mapping[str, Holders]:
        by_subnet = defaultdict[str, dict[str, tuple[str, str]]](dict)
        neighbours: list[Any] = [each for type in self.types for each in wanted.all(type).values()]
        for neighbour in neighbours:
            for ip in neighbour.fixed_ips:
                by_subnet[ip.subnet_id][ip.ip_address] = neighbour.id, neighbour.mac
        return by_subnet

    def ensure(self, id: str, spec: Sequence[Holders]) -> None:
        holders = {address: holder for each in spec for address, holder in each.items()}
        for name in filter(netns.exists, (role.prefix + id for role in self._roles)):
            _follow(self._machine.namespace(name), holders)


def _follow(namespace: Namespace, holders: Holders) -> None:
    record = namespace.folder / _RECORD
    earlier = msgspec.json.decode(record.read_bytes(), type=dict[str, tuple[str, str]]) if record.exists() else holders
    if left := {address for address, (id, _) in earlier.items() if address not in holders or holders[address][0] != id}:
        # Or what is sent to the last holder's connections would reach the next.
        namespace.forget_connections(lambda flow: flow.source in left or flow.new_destination in left)
    if changed := {address for address, _ in earlier.items() ^ holders.items()}:
        with netns.inside(namespace.name):
            known = msgspec.json.decode(programs.batch("ip", ["neighbour show"]))
            programs.batch("ip", [f"neighbour flush to {it['dst']}" for it in known if it["dst"] in changed])
    namespace.write(_RECORD, msgspec.json.encode(holders, order="sorted").decode())
