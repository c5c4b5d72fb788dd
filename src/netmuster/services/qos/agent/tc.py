"""The built-in driver: queues by tc, and marks by nftables."""

from collections.abc import Sequence
from pathlib import Path

from netmuster.extensions import L2AgentExtensionAPI, NetmusterError, PortInfo
from netmuster.services.placement.model import TUNNELLED, declared_bandwidths
from netmuster.services.qos.agent import commands
from netmuster.services.qos.agent.commands import Uplink
from netmuster.services.qos.agent.driver import QosDriver
from netmuster.services.qos.agent.queues import Queues, exists
from netmuster.services.qos.model import QosPolicy

_NO_RULES = QosPolicy("")
_BEFORE_ENCRYPTION = 0.94  # Of a NIC's capacity. WireGuard makes a full packet 5% longer.


class TcDriver(QosDriver):
    def initialize(self, api: L2AgentExtensionAPI) -> None:
        self._api = api
        self._queues = queues = Queues(api.run)
        queues.vacate_all(lambda device: not exists(device))
        found = queues.in_force()
        self._shared: dict[str, Uplink | None] = {nic: None for (nic, _), kind in found.items() if kind == "htb"}
        # What an earlier run shaped. Ports that never had a limit then cost no process.
        self._limited = {device for device, _ in found} | queues.diverted

    def limit(self, port: PortInfo, policy: QosPolicy | None) -> None:
        device, queues, mtu = port.device, self._queues, port.data["mtu"]
        policy = policy if policy and exists(device) else _NO_RULES
        if not (policy.ingress_limit or policy.egress_limit or device in self._limited):
            return
        self._limited.add(device)
        # What the guest receives leaves the host's end of its port, and the other way round.
        if policy.ingress_limit:
            outlet, _ = queues.outlet(device)
            queues.tc([commands.bucket(outlet, policy.ingress_limit, mtu)])
        else:
            queues.vacate(device, "egress")
        if policy.egress_limit:  # Queued: policing it on arrival would cost TCP thousands of retransmissions.
            queues.divert(device, "ingress", ifb := f"ifb{port.id[:11]}")
            queues.tc([commands.bucket(ifb, policy.egress_limit, mtu)])
        else:
            queues.vacate(device, "ingress")
        if not (policy.ingress_limit or policy.egress_limit):
            self._limited.remove(device)

    def damaged(self, ports: Sequence[tuple[PortInfo, QosPolicy]]) -> Sequence[PortInfo]:
        if not (self._limited or self._shared):
            return ()
        found = self._queues.in_force()
        self._shared = {nic: uplink if (nic, "egress") in found else None for nic, uplink in self._shared.items()}
        return [
            port
            for port, policy in ports
            if (policy.ingress_limit and (port.device, "egress") not in found)
            or (policy.egress_limit and (port.device, "ingress") not in found)
        ]

    def classify(self, ports: Sequence[tuple[PortInfo, QosPolicy]]) -> None:
        guaranteed = sorted(
            ((port, it.egress_minimum) for port, it in ports if it.egress_minimum), key=lambda it: it[0].id
        )
        classes = {port.device: commands.port_class(n) for n, (port, _) in enumerate(guaranteed)}
        marks = {port.device: policy.dscp_mark for port, policy in ports if policy.dscp_mark is not None}
        self._api.keep_rules(commands.marking_rules(marks, classes))

        uplinks: dict[str, Uplink] = {}
        for port, minimum in guaranteed:
            capacities = {nic: self._capacity(port, nic) for nic in port.data["nics"]}
            # Encryption wipes a packet's class, so the queue must form before it, and not on the NIC.
            if capacities:
                capacities |= dict.fromkeys(port.data["wireguard"], int(min(capacities.values()) * _BEFORE_ENCRYPTION))
            for nic, capacity in capacities.items():
                uplinks.setdefault(nic, Uplink(capacity, {})).minimums[classes[port.device]] = minimum
            for nic in port.data["nics"] if port.data["wireguard"] else ():
                uplinks[nic].encrypted += int(minimum / _BEFORE_ENCRYPTION)
        for nic in self._shared.keys() - uplinks.keys():
            self._queues.vacate(nic, "egress")
            del self._shared[nic]
        for nic, uplink in uplinks.items():
            if uplink != self._shared.get(nic):
                self._shared[nic] = None
                outlet, is_ours = self._queues.outlet(nic)
                self._queues.tc(commands.share(outlet, uplink, is_new=not is_ours))
                self._shared[nic] = uplink

    def clean_up(self) -> None:
        self._queues.vacate_all(lambda device: True)

    def _capacity(self, port: PortInfo, nic: str) -> int:
        declared, uplink = declared_bandwidths(self._api.settings), port.data["uplink"]
        name = TUNNELLED if port.data["network_type"] == "vxlan" and uplink not in declared else uplink
        if name in declared and (egress := declared[name].egress):
            return egress
        try:
            megabits = int(Path("/sys/class/net", nic, "speed").read_text())
        except OSError:
            megabits = 0
        if megabits <= 0:
            raise NetmusterError(
                f"A minimum needs the speed of {nic}. Give {name} in [linux_bridge] resource_provider_bandwidths."
            )
        return megabits * 1000
