"""The l2 role: puts the devices of guests' ports on their networks' bridges."""

import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from netmuster.agent.linux import bridge_entries, guest_devices
from netmuster.agent.linux.devices import Device
from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.linux.namespace import disable_ipv6
from netmuster.agent.linux.programs import batch
from netmuster.agent.overlay import wireguard
from netmuster.agent.ports import attachments, port_security, quarantine
from netmuster.agent.ports.arrivals import Arrivals
from netmuster.agent.ports.resumptions import Resumptions
from netmuster.agent.ports.taps import Taps
from netmuster.extensions.agent.machine import Attachment
from netmuster.extensions.agent.manager import L2AgentExtensionManager
from netmuster.extensions.agent.nft import NftTable
from netmuster.extensions.agent.role import PortGuard, Role
from netmuster.extensions.agent.subjects import PortInfo
from netmuster.model.agents import L2_AGENT
from netmuster.model.changes import changed_keys
from netmuster.model.link import Status
from netmuster.model.names import stem
from netmuster.model.settings import Settings
from netmuster.model.state import WantedState
from netmuster.model.wanted import HAS_RESUMED, NO_DEVICE, Member, Network, Tunnels


class L2Role(Role[Attachment]):
    """Ports go by the first 11 characters of their ids here, as that is all that a tap's name holds."""

    noun = "port"
    kind = L2_AGENT
    extension_manager = L2AgentExtensionManager
    machine: LinuxMachine
    guards: Sequence[PortGuard[Any]] = ()

    _is_member = False
    _tunnel_address = ""
    _tunnels: Tunnels | None = None

    def __init__(self, machine: LinuxMachine, settings: Settings) -> None:
        super().__init__(machine, settings)
        self._encrypted_by: dict[str, list[str]] = {}  # As extensions were last told.
        self._built: dict[str, int] = {}  # The index of each port's device, when it was last ensured.
        self._specs: Mapping[str, Attachment] = {}
        self._leaving: dict[str, Attachment] = {}  # They keep their rules until they are off their bridges.
        self._strays: set[str] = set()  # They may have a device or rules, and no spec.
        self._seen: Mapping[str, Device] = {}
        self._surroundings: object = None
        self._security = port_security.PortSecurity()
        self._table: NftTable | None = None
        self._guarded_specs: Mapping[str, Attachment] = {}
        self._guarded_devices: Mapping[str, Device] = {}
        self._guarding = threading.Lock()
        self._arrivals, self._resumptions = Arrivals(), Resumptions(lambda: machine.wake())
        self._taps = Taps(machine.state_dir, machine.has_just_booted)

    def plan(self, wanted: WantedState) -> Mapping[str, Attachment]:
        self._is_member = wanted.host_id in wanted.all(Member)
        self._tunnel_address = wanted.all(Member)[wanted.host_id].address if self._is_member else ""
        self._tunnels = wanted.all(Tunnels).get(wanted.host_id)
        specs = dict(wanted.derived(attachments.by_stem))
        for port in wanted.service_ports():
            specs.pop(stem(port.id), None)
        gone = [id for id in changed_keys(self._specs, specs) if id not in specs]
        for id in gone:
            if self._built.pop(id, None):
                self._leaving[id] = self._specs[id]
            self._stop_drawing_traffic(id)
        if gone and self._is_member:  # An evicted host's ports, and those that are shut, will be back.
            for id in set(gone) - quarantine.shut_ports(wanted):
                self._taps.forget(id)
        self._specs = specs
        self._strays.update(gone)
        return specs

    def found(self) -> Iterable[str]:
        """Only those that have no spec, as the agent needs no word of the rest."""
        devices, guarded = self._devices(), self._security.guarded
        strays = {id for id in self._strays if id not in self._specs}
        for id in self._leaving.keys() - {id for id in strays if id in devices}:
            self._leaving.pop(id, None)
        self._strays = {id for id in strays if id in devices or id in guarded}
        left = (id for id in self._strays if id not in devices or devices[id].is_ours)  # Of some only rules are left.
        return [*left, *self._nameless_taps()]

    def suspects(self) -> Collection[str] | None:
        earlier, self._seen = self._seen, self._devices()
        self._strays.update(changed := changed_keys(earlier, self._seen))
        surroundings = self.machine.devices.others, dict(self.machine.bridges.faults)
        if surroundings != self._surroundings:
            self._surroundings = surroundings
            return None
        return [*changed, *self._arrivals.due(), *self._resumptions.heard()]

    def ensure(self, id: str, spec: Attachment) -> None:
        setting = self.machine.bridges.setting_for(spec)
        if self._is_tap_back(id):
            self._taps.bring_back(id, spec.port.id, self.machine.devices.all)
            self.machine.devices.refresh()
        device = self._devices().get(id)
        self._guard()  # Before it is on the bridge, and after it has gone.
        if device:
            self._taps.note(id, device)
            for guard in self.guards if spec.is_up else ():
                guard.admit(spec.port)
            disable_ipv6(device.name)
            batch("ip", list(setting.port_commands(device.name, device)))
            self._encrypted_by[id] = self._wireguard(spec.network)
            self._built[id] = device.index  # Before it is up, so that it keeps its rules if its port goes meanwhile.
            self.machine.interlock.settle(device.name, spec)
            self._draw_traffic(id, spec, device, is_plugged_anew=not setting.holds_for(device))
        else:
            self._built.pop(id, None)
            self._resumptions.forget(id)

    def _draw_traffic(self, id: str, spec: Attachment, device: Device, is_plugged_anew: bool) -> None:
        if spec.port.standby_for:
            self._arrivals.expect(id)
            self._resumptions.watch(id, device, spec.port.epoch)
            return
        self._resumptions.forget(id)
        # Such a bridge soon forgets what it learns, and would flood to a quiet guest.
        if spec.network.type == "vxlan":
            bridge_entries.pin(spec.port.mac, device)
        self._arrivals.announce(id, spec, self.machine.bridges.name(spec.network), is_plugged_anew)

    def _stop_drawing_traffic(self, id: str) -> None:
        self._arrivals.forget(id)
        self._resumptions.forget(id)

    def is_intact(self, id: str, spec: Attachment) -> bool:
        setting, device = self.machine.bridges.setting_for(spec), self._devices().get(id)
        if self._built.get(id) != (device and device.index):  # Plugged, unplugged or made anew: news for extensions.
            return False
        if device is None:
            return not self._is_tap_back(id)
        is_described = self._encrypted_by.get(id) == self._wireguard(spec.network)
        return is_described and setting.holds_for(device) and not self._arrivals.is_due(id)

    def describe(self, id: str, spec: Attachment) -> PortInfo | None:
        device = self._devices().get(id)
        return PortInfo(spec.data(device.name) | self._way_out(spec.network), device.index) if device else None

    def remove(self, ids: Collection[str]) -> None:
        # An evicted host keeps its guests' devices, so that they work again once it is admitted again.
        devices = list(filter(None, map({**self._nameless_taps(), **self._devices()}.get, ids)))
        spent = [
            device.name for device in devices if self._is_member and guest_devices.made_as(device) == guest_devices.VETH
        ]
        batch(
            "ip",
            [
                f"link set dev {device.name} nomaster down group default"
                for device in devices
                if device.name not in spent
            ],
        )
        self.machine.devices.delete(spent)
        for id in ids:
            self._leaving.pop(id, None)
            self._encrypted_by.pop(id, None)
            self._stop_drawing_traffic(id)  # Again, as an `ensure` may have been running when the port went.
        self._guard()

    def statuses(self, spec: Attachment) -> Iterable[Status]:
        return (spec.status,)

    def observe(self, id: str, spec: Attachment) -> Iterable[Status]:
        if id in self._resumptions.heard():
            return (replace(spec.status, data={HAS_RESUMED: True}),)
        if id in self._devices():
            return self.statuses(spec)
        return (Status("port", spec.port.id, spec.port.epoch, "DOWN", NO_DEVICE),)

    def configurations(self, specs: Mapping[str, Attachment]) -> dict[str, Any]:
        mappings = self.settings.linux_bridge
        return {
            "devices": len(specs),
            "interface_mappings": mappings.physical_interface_mappings,
            "bridge_mappings": mappings.bridge_mappings,
            "tunnel_types": list(self._tunnels.in_use) if self._tunnels else [],
            "l2_population": True,
        }

    def _guard(self) -> None:
        """One table serves every port, so whichever comes first after a change writes it for all."""
        with self._guarding:
            specs = self._specs  # First, since a port that leaves is among the leaving before it is out of these.
            specs, devices = {**self._leaving, **specs} if self._leaving else specs, self._devices()
            changed = {*changed_keys(self._guarded_specs, specs), *changed_keys(self._guarded_devices, devices)}
            if changed:
                plugged = ((id, specs[id].port.sources) for id in changed if id in specs and id in devices)
                come = {id: (devices[id].name, sources) for id, sources in plugged if sources is not None}
                self._table = self._security.change(changed, come)
            self._guarded_specs, self._guarded_devices = specs, devices
            self.machine.keep_table(port_security.TABLE, self._table)

    def _way_out(self, network: Network) -> dict[str, Any]:
        """The device that the network leaves the host by, and the NICs behind that if it is a bridge."""
        devices, mapped = self.machine.devices, self.settings.linux_bridge.devices.get(network.physical_network or "")
        device = devices.holding(self._tunnel_address) if network.type == "vxlan" else devices.all.get(mapped or "")
        nics = [it.name for it in devices.behind(device)] if device else []
        return {"uplink": device and device.name, "nics": nics, "wireguard": self._wireguard(network)}

    def _wireguard(self, network: Network) -> list[str]:
        """The devices that encrypt the network's traffic, before it gets to those."""
        return [name for name in wireguard.DEVICES if name in self.machine.devices.others and network.type == "vxlan"]

    def _nameless_taps(self) -> dict[str, Device]:
        """Those that have lost their aliases while on our bridges, and so belong to no port."""
        others = (it for it in self.machine.devices.others.values() if it.name not in wireguard.DEVICES)
        return {f"tap {it.name}": it for it in others if it.kind == "tun" and it.is_ours and not it.alias}

    def _is_tap_back(self, id: str) -> bool:
        return id not in self._devices() and self._taps.is_back(id, self.machine.devices.all)

    def _devices(self) -> Mapping[str, Device]:
        return self.machine.devices.by_port
