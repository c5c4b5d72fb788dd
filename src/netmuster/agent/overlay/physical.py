"""What a physical network is mapped to, and its VLANs. Bridging the wrong device would cut the host off."""

from collections.abc import Iterator, Mapping

from netmuster.agent.linux.devices import Device, Devices
from netmuster.agent.overlay.wanted_device import WantedDevice
from netmuster.model.errors import NetmusterError
from netmuster.model.names import stem
from netmuster.model.settings import LinuxBridge
from netmuster.model.wanted import Network


def check_mappings(mappings: LinuxBridge, devices: Mapping[str, Device]) -> None:
    """Those whose devices exist. Any other may only be late, as at boot."""
    for physical_network, name in mappings.devices.items():
        if name in devices:
            mapped_device(mappings, physical_network, devices)


def mapped_device(mappings: LinuxBridge, physical_network: str, devices: Mapping[str, Device]) -> Device:
    name = mappings.devices.get(physical_network)
    if name is None:
        raise NetmusterError(
            f"This host does not map the physical network {physical_network}. "
            "Add it to physical_interface_mappings or bridge_mappings in [linux_bridge]."
        )
    if name not in devices:
        raise NetmusterError(
            f"The physical network {physical_network} is mapped to {name}, which does not exist. "
            "Create it, or correct the mapping in [linux_bridge]."
        )
    device, remedy = devices[name], f"name that bridge in bridge_mappings, as {physical_network}:BRIDGE"
    if physical_network in mappings.bridge_mappings:
        if device.kind != "bridge":
            raise NetmusterError(
                f"{name} is not a bridge. Map {physical_network} to it in physical_interface_mappings."
            )
    else:
        if device.kind == "bridge":
            raise NetmusterError(f"{name} is a bridge. Map {physical_network} to it in bridge_mappings.")
        if device.routable_addresses:
            raise NetmusterError(
                f"{name} has the address {min(device.routable_addresses)}, which bridging it would cut off. "
                f"Put {name} in a bridge that holds the address, and {remedy}."
            )
        if device.master and not devices[device.master].is_ours:
            raise NetmusterError(f"{name} is already part of {device.master}. If that is a bridge, {remedy}.")
    return device


def vlan_name(network: Network) -> str:
    return f"vlan{stem(network.id)}"


def vlan_device(network: Network, uplink: Device) -> WantedDevice:
    """It takes its tagged frames before a flat network's bridge sees them, so the two can share an uplink."""
    return WantedDevice(vlan_name(network), f"link {uplink.name} type vlan id {network.segment}", "learning on")


class Uplinks:
    def __init__(self, mappings: LinuxBridge, devices: Devices) -> None:
        self._mappings, self._devices = mappings, devices
        self.had_nics: set[str] = set()  # A bridge that never had one may be meant for this host alone.

    def dead(self) -> Iterator[str]:
        """The physical networks that this host is cut off from."""
        for physical_network, name in sorted(self._mappings.devices.items()):
            device = self._devices.all.get(name)
            nics = self._devices.behind(device) if device else []
            if nics:
                self.had_nics.add(name)
            is_missing = device is None or (device.kind == "bridge" and not device.is_up)
            if is_missing or (name in self.had_nics and not any(nic.has_carrier for nic in nics)):
                yield physical_network

    def of_bridges(self) -> frozenset[str]:
        """The ports by which the operator's bridges leave the host, and not those of the operator's own guests."""
        found: list[Device] = []
        for bridge in filter(None, map(self._devices.all.get, self._mappings.bridge_mappings.values())):
            nics = sorted(self._devices.behind(bridge), key=lambda it: it.index)
            found += [it for it in nics if it.kind != "veth"] or nics[:1]  # A host that is a container has only a veth.
        return frozenset(it.name for it in found)
