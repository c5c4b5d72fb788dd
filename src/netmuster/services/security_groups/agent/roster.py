"""The ports that have groups, each with all that its rules depend on. No I/O."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from netmuster.extensions import GuestDevice, changed_keys, stem
from netmuster.services.security_groups.agent.plan import NO_PLAN, LocalPort, Plan

_ALL_WAYS = 4  # Two directions, and two IP versions.


class Kind(NamedTuple):
    """Ports that are alike in these share their chains."""

    network_id: str
    group_ids: tuple[str, ...]
    is_stateful: bool
    is_open: bool  # Its groups allow everything.


class Filtered(NamedTuple):
    port: LocalPort
    device: str
    kind: Kind


class Roster:
    """It follows changes, so that one more port costs little more among thousands. `ports` is replaced whole."""

    def __init__(self) -> None:
        self.ports: Mapping[str, Filtered] = {}
        self._plan, self._ids = NO_PLAN, dict[str, str]()
        self._devices: Mapping[str, GuestDevice] = {}

    def follow(self, plan: Plan, devices: Mapping[str, GuestDevice]) -> None:
        earlier = self._plan
        ids = {*changed_keys(earlier.ports, plan.ports), *changed_keys(earlier.memberships, plan.memberships)}
        ids.update(self._ids[short] for short in changed_keys(self._devices, devices) if short in self._ids)
        if groups := set(changed_keys(earlier.natures, plan.natures)):
            ids.update(id for id, each in plan.memberships.items() if not groups.isdisjoint(each.group_ids))
        self._plan, self._devices = plan, devices
        self._take({id: self._filtered(id) for id in ids}.items())

    def _take(self, entries: Iterable[tuple[str, Filtered | None]]) -> None:
        if changes := [(id, each) for id, each in entries if each != self.ports.get(id)]:
            ports = dict(self.ports)
            for id, each in changes:
                if each:
                    ports[id], self._ids[stem(id)] = each, id
                else:
                    del ports[id]
                    self._ids.pop(stem(id), None)
            self.ports = ports

    def _filtered(self, id: str) -> Filtered | None:
        port, membership = self._plan.ports.get(id), self._plan.memberships.get(id)
        if port is None or membership is None or port.is_service:
            return None
        natures = [self._plan.natures[it] for it in membership.group_ids if it in self._plan.natures]
        is_open = len({way for each in natures for way in each.open_ways}) == _ALL_WAYS
        kind = Kind(port.network_id, membership.group_ids, any(each.is_stateful for each in natures), is_open)
        # With no device it has its rules already, under the name that a hypervisor would give its tap.
        device = self._devices.get(stem(id))
        return Filtered(port, device.name if device else f"tap{stem(id)}", kind)
