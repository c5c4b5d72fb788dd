"""Keeps floods from the service ports of crowded networks. Without it each move would cost work for every port."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from netmuster.agent.linux import rtnetlink
from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.overlay.seating import Seating
from netmuster.agent.takeover.flood_rules import TABLE, FloodRules, Listener
from netmuster.agent.takeover.switch import FurtherAddresses
from netmuster.extensions.agent.step import WHOLE_HOST, Step
from netmuster.model.state import WantedState
from netmuster.model.wanted import Subnet


@dataclass(frozen=True, slots=True)
class Crowd:
    listeners: Mapping[str, Listener]  # By device.
    deep: frozenset[tuple[str, str]]  # The MAC of each port that serves, with each trunk from leaf to leaf on its way.


class Shelter(Step[Crowd]):
    noun = "flood filter"

    def __init__(self, machine: LinuxMachine, seating: Seating) -> None:
        self._machine, self._seating = machine, seating
        self._rules = FloodRules()
        self._deep: frozenset[tuple[str, str]] = frozenset()

    def plan(self, wanted: WantedState) -> Mapping[str, Crowd]:
        further = {id: it for each in wanted.contributions(FurtherAddresses) for id, it in each.by_port.items()}
        listeners, deep, subnets = {}, set[tuple[str, str]](), wanted.all(Subnet)
        for ports in wanted.derived(self._seating.crowds).values():
            for device, port in ports.items():
                leaf = self._machine.bridges.leaves.get(device)
                addresses = *(ip.ip_address for ip in port.fixed_ips), *further.get(port.id, ())
                own_subnets = tuple(subnets[ip.subnet_id] for ip in port.fixed_ips)
                listeners[device] = Listener(leaf, port.mac, addresses, own_subnets)
                if leaf and leaf.parent and not port.standby_for:
                    deep.update((port.mac, each.trunk) for each in leaf.path[1:])
        return {WHOLE_HOST: Crowd(listeners, frozenset(deep))}

    def ensure(self, id: str, spec: Crowd) -> None:
        # These leaves are sheltered from the announcements that would tell them where a port has gone.
        left, self._deep = self._deep - spec.deep, spec.deep
        with suppress(OSError):
            devices = self._machine.devices.all
            rtnetlink.send(rtnetlink.forget(mac, devices[trunk]) for mac, trunk in left if trunk in devices)
        self._machine.tables.keep(TABLE, self._rules.table(spec.listeners))
