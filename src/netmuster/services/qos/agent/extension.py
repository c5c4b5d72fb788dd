"""Works out each port's policy, and hands it to the driver."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

from netmuster.extensions import (
    Connection,
    Context,
    Data,
    Drivers,
    L2AgentExtension,
    PortInfo,
    Section,
    consumes,
)
from netmuster.services.qos.agent.driver import QosDriver
from netmuster.services.qos.model import QosBinding, QosPolicy


class QosSettings(Section):
    driver: str = "tc"
    """Host: what enforces QoS."""


class QosExtension(L2AgentExtension):
    sections: ClassVar[Mapping[str, type[Section]]] = {"qos": QosSettings}
    drivers = Drivers("netmuster.qos.drivers", QosDriver, "qos")
    driver: QosDriver

    def initialize(self, connection: Connection, driver_type: str) -> None:
        self._connection = connection
        self._present: dict[str, PortInfo] = {}

    def handle_port(self, context: Context, data: Data) -> None:
        self._present[data["id"]] = port = PortInfo(data)
        self._apply([port])

    def delete_port(self, context: Context, data: Data) -> None:
        self._present.pop(data["id"], None)
        self.driver.limit(PortInfo(data), None)
        self._apply([])

    @consumes(QosPolicy)
    def handle_policy(self, context: Context, id: str, policy: QosPolicy | None) -> None:
        self._apply(port for port in self._present.values() if self._policy_id(port) == id)

    @consumes(QosBinding)
    def handle_binding(self, context: Context, id: str, binding: QosBinding | None) -> None:
        self._apply(port for port in self._present.values() if id in (port.id, port.network_id))

    def repair(self, context: Context) -> None:
        self._apply(self.driver.damaged(self._with_policies(self._present.values())))

    def _with_policies(self, ports: Iterable[PortInfo]) -> list[tuple[PortInfo, QosPolicy]]:
        if not self._connection.values(QosBinding):
            return []
        return [(port, policy) for port in ports if (policy := self._policy(port))]

    def _apply(self, changed: Iterable[PortInfo]) -> None:
        for port in changed:
            self.driver.limit(port, self._policy(port))
        # Also the ports not yet handled, or a restart would take their marks away for a moment.
        self.driver.classify(self._with_policies(self.api.get_ports()))

    def _policy_id(self, port: PortInfo) -> str:
        bindings = self._connection.values(QosBinding)
        binding = bindings.get(port.id) or bindings.get(port.network_id)
        return binding.policy_id if binding else ""

    def _policy(self, port: PortInfo) -> QosPolicy | None:
        return self._connection.values(QosPolicy).get(self._policy_id(port))
