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
from netmuster.model.changes import changed_keys
from netmuster.model.state import WantedState
from netmuster.model.wanted import Subnet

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
        self._recorded: dict[str, Sequence[Holders]] = {}  # What each record holds, to spare reading it.

    def plan(self, wanted: WantedState) -> Mapping[str, Sequence[Holders]]:
        ports = [port for port in wanted.service_ports() if port.device_owner in self._owners]
        by_type = [wanted.grouped(type, _holdings) for type in self.types] if ports else []
        subnets = wanted.grouped(Subnet, _by_network) if ports else {}
        by_work = defaultdict[str, list[Holders]](list)
        for port in ports:
            own = [ip.subnet_id for ip in port.fixed_ips]
            beside = sorted(set(subnets.get(port.network_id, ())).difference(own))
            # A network's other subnets may be on-link too. They come first, so that its own win where two overlap.
            by_work[port.work_id or ""][:0] = [each[id] for each in by_type for id in beside if id in each]
            by_work[port.work_id or ""] += [each.get(id, {}) for each in by_type for id in own]
        for id in set(self._recorded).difference(by_work):
            self._recorded.pop(id, None)
        return dict(by_work)

    def ensure(self, id: str, spec: Sequence[Holders]) -> None:
        recorded = self._recorded.pop(id, None)
        for name in filter(netns.exists, (role.prefix + id for role in self._roles)):
            namespace, holders = self._machine.namespace(name), _joined(spec)
            if is_new := not (record := namespace.folder / _RECORD).exists():
                earlier = holders
            elif recorded is None:
                earlier = msgspec.json.decode(record.read_bytes(), type=dict[str, tuple[str, str]])
            else:
                earlier = _joined(recorded)
            if _forget(namespace, earlier, holders) or is_new:
                namespace.write(_RECORD, msgspec.json.encode(holders).decode())
            self._recorded[id] = spec


def _by_network(subnet: Subnet) -> list[tuple[str, str, None]]:
    return [(subnet.network_id, subnet.id, None)]


def _holdings(neighbour: Any) -> list[tuple[str, str, tuple[str, str]]]:
    return [(ip.subnet_id, ip.ip_address, (neighbour.id, neighbour.mac)) for ip in neighbour.fixed_ips]


def _joined(parts: Sequence[Holders]) -> Holders:
    holders: dict[str, tuple[str, str]] = {}
    for part in parts:
        holders |= part
    return holders


def _forget(namespace: Namespace, earlier: Holders, holders: Holders) -> bool:
    """Returns whether any address has changed hands."""
    changed = set(changed_keys(earlier, holders))
    if left := {it for it in changed if it in earlier and (it not in holders or holders[it][0] != earlier[it][0])}:
        # Or what is sent to the last holder's connections would reach the next.
        namespace.forget_connections(lambda flow: flow.source in left or flow.new_destination in left)
    if changed:
        with netns.inside(namespace.name):
            known = msgspec.json.decode(programs.batch("ip", ["neighbour show"]))
            programs.batch("ip", [f"neighbour flush to {it['dst']}" for it in known if it["dst"] in changed])
    return bool(changed)
