"""Which bridge carries a network on this host."""

from collections.abc import Mapping

from netmuster.agent.linux.devices import Device, Devices, Setting
from netmuster.extensions.agent.machine import Attachment
from netmuster.model.errors import NetmusterError
from netmuster.model.names import OPEN, SEALED, stem
from netmuster.model.settings import LinuxBridge
from netmuster.model.wanted import Network

PREFIX = "brq"


class Bridges:
    def __init__(self, mappings: LinuxBridge, devices: Devices) -> None:
        self.mappings = mappings
        self._devices = devices
        self._measured: tuple[Mapping[str, Device], dict[str, int]] = ({}, {})
        self.faults: dict[str, str] = {}  # By network, why it carries no traffic. Its ports then say so too.

    def borrowed(self, network: Network) -> str | None:
        """The operator's own bridge, where the network is simply that."""
        return self.mappings.bridge_mappings.get(network.physical_network or "") if network.type == "flat" else None

    def name(self, network: Network) -> str:
        return self.borrowed(network) or PREFIX + stem(network.id)

    def setting_for(self, attachment: Attachment) -> Setting:
        """For the host's end of a port."""
        network = attachment.network
        if fault := self.faults.get(network.id):
            raise NetmusterError(f"Its network is not built: {fault}")
        if bridge := self.borrowed(network):
            return Setting(bridge, self._mtu_on(bridge, network), attachment.is_up, OPEN)
        return Setting(self.name(network), network.mtu, attachment.is_up, SEALED)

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
