"""Decides which bridge each service port is on: its network's own, or a leaf. A port that is in use never moves."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any

from netmuster.agent.linux import leaves
from netmuster.agent.linux.bridges import MOST_PORTS
from netmuster.agent.linux.leaves import Leaf
from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.linux.namespace import outer_name
from netmuster.extensions.agent.role import Role
from netmuster.extensions.agent.step import Step
from netmuster.model.state import WantedState
from netmuster.model.wanted import Network, Port

Seats = Mapping[str, Leaf | None]  # By device. None is the network's own bridge.


class Seating(Step[None]):
    """It only plans, and before all others, so that a port's rules can be in place before its device is."""

    noun = "place on a bridge"

    def __init__(self, machine: LinuxMachine, roles: Iterable[Role[Any]]) -> None:
        self._bridges, self._devices = machine.bridges, machine.devices
        kinds = (each for role in roles for each in role.ports.items())
        self._prefixes = {owner: kind.prefix for owner, kind in kinds if kind.has_known_addresses}
        self._seats: Mapping[str, Seats] = {}  # By network.

    def plan(self, wanted: WantedState) -> Mapping[str, None]:
        wanted.derived(self.crowds)
        return {}

    def ensure(self, id: str, spec: None) -> None:
        pass

    def crowds(self, wanted: WantedState) -> Mapping[str, Mapping[str, Port]]:
        """For `wanted.derived`. By network and device, the ports of the networks that have many here."""
        ports = defaultdict[str, dict[str, Port]](dict)
        for port in wanted.service_ports():
            if prefix := self._prefixes.get(port.device_owner):
                ports[port.network_id][outer_name(prefix, port.id)] = port
        seats = {id: self._seat(wanted.all(Network)[id], each) for id, each in ports.items()}
        if seats != self._seats:
            self._seats = seats
            self._bridges.leaves = {name: leaf for each in seats.values() for name, leaf in each.items() if leaf}
        return {id: each for id, each in ports.items() if len(each) > leaves.ON_THE_ROOT or any(seats[id].values())}

    def _seat(self, network: Network, ports: Mapping[str, Port]) -> Seats:
        earlier = self._seats.get(network.id, {})
        if earlier.keys() == ports.keys():
            return earlier
        seats = {name: leaf for name, leaf in earlier.items() if name in ports}
        seats |= self._as_found(network, {name: port for name, port in ports.items() if name not in seats})
        taken, label = Counter(seats.values()), leaves.label(network.id)
        # Those that serve go first, as they have more use for the short way.
        for name in sorted(ports.keys() - seats.keys(), key=lambda it: (bool(ports[it].standby_for), it)):
            roomy = (leaf for number in count() if taken[leaf := Leaf(label, number)] < leaves.ON_A_LEAF)
            seats[name] = seat = None if taken[None] < leaves.ON_THE_ROOT else next(roomy)
            taken[seat] += 1
        return seats

    def _as_found(self, network: Network, ports: Mapping[str, Port]) -> Seats:
        """Where an earlier run put them. Standbys leave a bridge that has too many, if it has room for trunks."""
        root, label, devices = self._bridges.name(network), leaves.label(network.id), self._devices.all
        masters = {name: devices[name].master for name in ports if name in devices}
        on_root = [name for name, master in masters.items() if master == root]
        is_crowded = len(on_root) > leaves.ON_THE_ROOT
        if is_crowded and sum(it.master == root for it in devices.values()) + leaves.ABREAST <= MOST_PORTS:
            on_root = [name for name in on_root if devices[name].is_up or not ports[name].standby_for]
        on_leaves = {name: leaf for name, it in masters.items() if (leaf := Leaf.named(it)) and leaf.network == label}
        return {**dict.fromkeys(on_root), **on_leaves}
