"""The l2 role: puts the devices of guests' ports on their networks' bridges."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from netmuster.agent import guest_devices
from netmuster.agent.linux.links import Link
from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.linux.namespace import disable_ipv6
from netmuster.agent.linux.programs import batch
from netmuster.extensions.agent.machine import Attachment
from netmuster.extensions.agent.role import Role
from netmuster.model.agents import L2_AGENT
from netmuster.model.link import Status
from netmuster.model.state import WantedState
from netmuster.model.wanted import Member, Port, Tunnels


class L2Role(Role[Attachment]):
    """Ports go by the first 11 characters of their ids here, as that is all that a tap's name holds."""

    noun = "port"
    kind = L2_AGENT
    machine: LinuxMachine

    _is_member = False
    _tunnels: Tunnels | None = None
    _indexed: Mapping[str, Link] | None = None
    _by_port: Mapping[str, Link]

    def plan(self, wanted: WantedState) -> Mapping[str, Attachment]:
        self._is_member = wanted.host_id in wanted.all(Member)
        self._tunnels = wanted.all(Tunnels).get(wanted.host_id)
        return {id[:11]: Attachment.of(port, wanted) for id, port in wanted.all(Port).items() if port.work_id is None}

    def found(self) -> Iterable[str]:
        return (id for id, link in self._devices().items() if link.is_ours)

    def ensure(self, id: str, spec: Attachment) -> None:
        setting = self.machine.bridges.setting_for(spec)
        if link := self._devices().get(id):
            disable_ipv6(link.name)
            batch("ip", list(setting.commands(link.name, link)))

    def is_intact(self, id: str, spec: Attachment) -> bool:
        setting, link = self.machine.bridges.setting_for(spec), self._devices().get(id)
        return link is None or setting.holds_for(link)

    def remove(self, ids: Collection[str]) -> None:
        # An evicted host keeps its guests' devices, so that they work again once it is admitted again.
        links = [self._devices()[id] for id in ids]
        spent = [link.name for link in links if self._is_member and guest_devices.made_as(link) == guest_devices.VETH]
        batch(
            "ip", [f"link set dev {link.name} nomaster down group default" for link in links if link.name not in spent]
        )
        self.machine.links.delete(spent)

    def statuses(self, spec: Attachment) -> Iterable[Status]:
        return (spec.status,)

    def observe(self, id: str, spec: Attachment) -> Iterable[Status]:
        if id in self._devices():
            return self.statuses(spec)
        return (Status("port", spec.port.id, spec.port.epoch, "DOWN", "No device is plugged into it."),)

    def configurations(self, specs: Mapping[str, Attachment]) -> dict[str, Any]:
        mappings = self.settings.linux_bridge
        return {
            "devices": len(specs),
            "interface_mappings": mappings.physical_interface_mappings,
            "bridge_mappings": mappings.bridge_mappings,
            "tunnel_types": list(self._tunnels.in_use) if self._tunnels else [],
            "l2_population": True,
        }

    def _devices(self) -> Mapping[str, Link]:
        links = self.machine.links.all
        if links is not self._indexed:
            self._by_port = {id: link for link in links.values() if (id := guest_devices.short_id(link))}
            self._indexed = links
        return self._by_port
