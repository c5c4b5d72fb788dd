"""The devices that join a network's bridge to the other hosts: its tunnels, or its VLAN."""

from collections.abc import Iterator
from dataclasses import dataclass

from netmuster.agent.linux.devices import Device, Setting
from netmuster.model.names import SEALED

KINDS = ("vxlan", "gretap", "vlan")
# A tunnel learns nothing. It passes nothing to another tunnel either, or each broadcast would circle the mesh.
TUNNEL_FLAGS = "learning off isolated on"


@dataclass(frozen=True, slots=True)
class WantedDevice:
    name: str
    type: str  # As `ip link add` takes it. It is kept in the alias, since little of it can be changed in place.
    port_flags: str

    def commands(self, device: Device | None, bridge: str, mtu: int) -> Iterator[str]:
        if device and device.is_ours and device.alias != self.type:
            yield f"link del dev {self.name}"
        if device is None or device.alias != self.type:
            device = None
            yield f"link add name {self.name} group {SEALED} master {bridge} {self.type}"
            yield f"link set dev {self.name} alias '{self.type}'"
        if not (setting := Setting(bridge, mtu)).holds_for(device):
            yield f"link set dev {self.name} down master {bridge}"
            yield f"link set dev {self.name} type bridge_slave {self.port_flags}"
            yield from setting.commands(self.name, device)
