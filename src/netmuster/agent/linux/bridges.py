"""Which bridge carries a network on this host."""

from collections.abc import Iterator, Mapping

from netmuster.agent.linux import leaves
from netmuster.agent.linux.devices import Device, Devices, Setting
from netmuster.agent.linux.leaves import Leaf
from netmuster.extensions.agent.machine import Attachment
from netmuster.model.errors import NetmusterError
from netmuster.model.names import OPEN, SEALED, stem
from netmuster.model.settings import LinuxBridge
from netmuster.model.wanted import Network

PREFIX = leaves.PREFIX
MOST_PORTS = 1023


class Bridges:
    def __init__(self, mappings: LinuxBridge, devices: Devices) -> None:
        self.mappings = mappings
        self._devices = devices
        self._measured: tuple[Mapping[str, Device], dict[str, int]] = ({}, {})
        self.faults: dict[str, str] = {}  # By network, why it carries no traffic. Its ports then say so too.
        self.leaves: Mapping[str, Leaf] = {}  # By device, for the service ports that belong on one.
        self.leaf_faults: dict[Leaf, str] = {}

    def borrowed(self, network: Network) -> str | None:
        """The operator's own bridge, where the network is simply that."""
        return self.mappings.bridge_mappings.get(network.physical_network or "") if network.type == "flat" else None

    def name(self, network: Network) -> str:
        return self.borrowed(network) or PREFIX + stem(network.id)

    def setting_for(self, attachment: Attachment, device: str = "") -> Setting:
        """For the host's end of a port. A service's is named, as it may belong on a leaf."""
        on_root = self.on_root(attachment.network, attachment.is_up)
        if (leaf := self.leaves.get(device)) is None:
            return on_root
        if self.leaf_faults and (fault := next(filter(None, map(self.leaf_faults.get, leaf.path)), None)):
            raise NetmusterError(f"Its bridge {leaf.name} is not built: {fault}")
        return Setting(leaf.name, attachment.network.mtu, attachment.is_up, SEALED)

    def on_root(self, network: Network, is_up: bool = True) -> Setting:
        """For a device on the network's own bridge."""
        if fault := self.faults.get(network.id):
            raise NetmusterError(f"Its network is not built: {fault}")
        if bridge := self.borrowed(network):
            return Setting(bridge, self._mtu_on(bridge, network), is_up, OPEN)
        return Setting(self.name(network), network.mtu, is_up, SEALED)

    def way_to(self, device: Device) -> Iterator[Device]:
        """Of each bridge from the network's own to a port's, the port that leads there."""
        yield device
        if leaf := Leaf.named(device.master):
            trunks = (self._devices.all.get(each.trunk) for each in leaf.path)
            yield from (trunk for trunk in trunks if trunk and trunk.master)

    def _mtu_on(self, bridge: str, network: Network) -> int:
        """For our ports on the operator's bridge, which takes the lowest MTU among its ports. Guests keep their own."""
        if lowest := self._lowest_mtus().get(bridge):
            return max(lowest, network.mtu)
        own = self._devices.all[bridge].mtu if bridge in self._devices.all else network.mtu
        if own < network.mtu:  # With no other port to hold it down, it would rise.
            raise NetmusterError(f"The network's MTU is {network.mtu}, but {bridge} has only {own}.")
        return own

    def _lowest_mtus(self) -> dict[str, int]:
        """By bridge, among the ports that are not ours."""
        if (devices := self._devices.all) is not self._measured[0]:
            theirs = sorted(
                ((it.mtu, it.master) for it in devices.values() if it.master and not it.is_ours), reverse=True
            )
            self._measured = devices, {bridge: mtu for mtu, bridge in theirs}
        return self._measured[1]


def making(name: str, network: Network) -> str:
    """For `ip`."""
    # Left alone, a bridge takes the lowest MAC among its ports, and changes it as they come and go.
    mac = bytes.fromhex("02" + network.id.replace("-", "")[:10]).hex(":")
    return f"link add name {name} group {SEALED} address {mac} type bridge forward_delay 0 mcast_snooping 0"
