"""Which bridge carries a network on this host."""

from netmuster.agent.linux.links import OPEN, SEALED, Setting
from netmuster.extensions.agent.machine import Attachment
from netmuster.model.errors import NetmusterError
from netmuster.model.names import stem
from netmuster.model.settings import LinuxBridge
from netmuster.model.wanted import Network

PREFIX = "brq"


class Bridges:
    def __init__(self, mappings: LinuxBridge) -> None:
        self.mappings = mappings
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
        return Setting(self.name(network), network.mtu, attachment.is_up, OPEN if self.borrowed(network) else SEALED)
