"""When a guest's address changes hands, routers and pools forget what they knew of its last holder."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from netmuster.agent.linux import conntrack, netns, programs
from netmuster.agent.linux.machine import LinuxMachine
from netmuster.extensions.agent.machine import Namespace
from netmuster.extensions.agent.role import NamespaceRole, Role
from netmuster.extensions.agent.step import Step
from netmuster.model.state import WantedState
from netmuster.model.wanted import Port
from netmuster.services.dhcp.model import DHCP_OWNER, Lease

Holders = Mapping[str, tuple[str, str]]  # By address, the id and the MAC of its port.
_RECORD = "neighbours.json"


class Neighbours(Step[Sequence[Holders]]):
    """Apart from the roles, so that a new guest does not have each router of its network built again."""

    noun = "neighbours of"
    consumes = (Port, Lease)

    def __init__(self, machine: LinuxMachine, roles: Sequence[Role[Any]]) -> None:
        self._machine = machine
        self._prefixes = [role.prefix for role in roles if isinstance(role, NamespaceRole)]

    def plan(self, wanted: WantedState) -> Mapping[str, Sequence[Holders]]:
        by_subnet = defaultdict[str, dict[str, tuple[str, str]]](dict)
        for lease in wanted.all(Lease).values():
            for ip in lease.fixed_ips:
                by_subnet[ip.subnet_id][ip.ip_address] = lease.id, lease.mac
        by_work = defaultdict[str, list[Holders]](list)
        for port in wanted.all(Port).values():
            if port.work_id and port.device_owner != DHCP_OWNER:
                by_work[port.work_id] += [by_subnet[ip.subnet_id] for ip in port.fixed_ips]
        return dict(by_work)

    def ensure(self, id: str, spec: Sequence[Holders]) -> None:
        holders = {address: holder for each in spec for address, holder in each.items()}
        for name in filter(netns.exists, (prefix + id for prefix in self._prefixes)):
            _follow(self._machine.namespace(name), holders)


def _follow(namespace: Namespace, holders: Holders) -> None:
    record = namespace.folder / _RECORD
    earlier = msgspec.json.decode(record.read_bytes(), type=dict[str, tuple[str, str]]) if record.exists() else holders
    if left := {address for address, (id, _) in earlier.items() if address not in holders or holders[address][0] != id}:
        # Or what is sent to the last holder's connections would reach the next.
        conntrack.forget(namespace.name, lambda flow: flow.source in left or flow.new_destination in left)
    if changed := {address for address, _ in earlier.items() ^ holders.items()}:
        with netns.inside(namespace.name):
            known = msgspec.json.decode(programs.batch("ip", ["neighbour show"]))
            programs.batch("ip", [f"neighbour flush to {it['dst']}" for it in known if it["dst"] in changed])
    namespace.write(_RECORD, msgspec.json.encode(holders, order="sorted").decode())
