"""What an entry of `netmuster.qos.drivers` needs, to enforce QoS policies on a host."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from netmuster.extensions import Driver, L2AgentExtensionAPI, PortInfo
from netmuster.services.qos.model import QosPolicy

__all__ = ["QosDriver", "QosPolicy"]


class QosDriver(Driver, ABC):
    """Built with no arguments. Each method is given what should be, and must get there from whatever is."""

    api: L2AgentExtensionAPI

    @abstractmethod
    def limit(self, port: PortInfo, policy: QosPolicy | None) -> None:
        """The rules that concern this port alone. With no policy, its device may be gone already."""

    def damaged(self, ports: Sequence[tuple[PortInfo, QosPolicy]]) -> Sequence[PortInfo]:
        """Those whose limits someone has undone. `limit` and `classify` follow."""
        return ()

    @abstractmethod
    def classify(self, ports: Sequence[tuple[PortInfo, QosPolicy]]) -> None:
        """Marks and minimums, for every port of the host that has a policy, since they share its uplinks."""

    @abstractmethod
    def clean_up(self) -> None:
        """Undo everything, also what an earlier run did."""
