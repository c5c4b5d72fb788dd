"""Builds the leaves that service ports are seated on, each with its trunk."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from netmuster.agent.linux import bridges
from netmuster.agent.linux.devices import Setting
from netmuster.agent.linux.leaves import Leaf
from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.linux.namespace import disable_ipv6
from netmuster.agent.linux.programs import batch
from netmuster.agent.overlay.seating import Seating
from netmuster.extensions.agent.role import Builder
from netmuster.model.errors import NetmusterError
from netmuster.model.names import SEALED
from netmuster.model.state import WantedState
from netmuster.model.wanted import Network


@dataclass(frozen=True, slots=True)
class Tree:
    network: Network
    leaves: tuple[Leaf, ...]  # Each after its parent.


class LeafBridges(Builder[Tree]):
    """A network's leaves are built together, as one hangs on another. They are found and removed each by its name."""

    noun = "leaf bridges of network"

    def __init__(self, machine: LinuxMachine, seating: Seating) -> None:
        self._bridges, self._devices, self._seating = machine.bridges, machine.devices, seating
        self._wanted: Collection[Leaf] = ()

    def plan(self, wanted: WantedState) -> Mapping[str, Tree]:
        trees = {}
        for id, ports in wanted.derived(self._seating.crowds).items():
            if seated := set(filter(None, map(self._bridges.leaves.get, ports))):
                needed = {each for leaf in seated for each in leaf.path}
                trees[id] = Tree(wanted.all(Network)[id], tuple(sorted(needed)))
        self._wanted = {leaf for tree in trees.values() for leaf in tree.leaves}
        return trees

    def found(self) -> Iterable[str]:
        """Only those that are not wanted. A trunk may have outlived its leaf."""
        ours = (it.name for it in self._devices.others.values() if "." in it.name and it.is_ours)
        return {leaf.name for leaf in map(Leaf.named, ours) if leaf and leaf not in self._wanted}

    def remove(self, ids: Collection[str]) -> None:
        doomed = [leaf for leaf in map(Leaf.named, ids) if leaf]
        self._devices.delete([name for it in doomed for name in (it.name, it.trunk) if name in self._devices.all])
        for leaf in doomed:
            self._bridges.leaf_faults.pop(leaf, None)

    def ensure(self, id: str, spec: Tree) -> None:
        faults = self._bridges.leaf_faults
        for leaf in spec.leaves:
            try:
                batch("ip", list(self._making(spec.network, leaf)))
                disable_ipv6(leaf.name, leaf.trunk, leaf.own_end)
                batch("ip", list(self._joining(spec.network, leaf)))
                faults.pop(leaf, None)
            except NetmusterError as error:
                faults[leaf] = str(error)
        if failed := [leaf for leaf in spec.leaves if leaf in faults]:
            raise NetmusterError(faults[failed[0]])

    def is_intact(self, id: str, spec: Tree) -> bool:
        return not any(any(self._joining(spec.network, leaf)) for leaf in spec.leaves)

    def _making(self, network: Network, leaf: Leaf) -> Iterator[str]:
        if leaf.name not in self._devices.all:
            yield bridges.making(leaf.name, network)
        if leaf.trunk not in self._devices.all:
            yield f"link add name {leaf.trunk} group {SEALED} type veth peer name {leaf.own_end} group {SEALED}"

    def _joining(self, network: Network, leaf: Leaf) -> Iterator[str]:
        settings = {
            leaf.name: Setting(None, network.mtu),
            leaf.own_end: Setting(leaf.name, network.mtu),
            leaf.trunk: Setting(leaf.parent.name, network.mtu) if leaf.parent else self._bridges.on_root(network),
        }
        for name, setting in settings.items():
            yield from setting.commands(name, self._devices.all.get(name))
