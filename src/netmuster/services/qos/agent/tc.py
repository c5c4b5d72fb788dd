"""The built-in driver: queues by tc, and marks by nftables."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from netmuster.extensions import TUNNELLED, L2AgentExtensionAPI, NetmusterError, PortInfo
from netmuster.services.qos.agent import commands
from netmuster.services.qos.agent.commands import HANDLE, IFB_ALIAS, Uplink
from netmuster.services.qos.agent.driver import QosDriver
from netmuster.services.qos.model import QosPolicy

_NO_RULES = QosPolicy("")


class TcDriver(QosDriver):
    def initialize(self, api: L2AgentExtensionAPI) -> None:
        self._api = api
        ifbs = self._ifbs()
        # What an earlier run shaped. Ports that never had a limit then cost no process.
        self._limited = {*self._roots("tbf"), *ifbs.values()}
        self._shared: dict[str, Uplink | None] = dict.fromkeys(self._roots("htb"))
        self._batch("ip", (f"link del dev {ifb}" for ifb, device in ifbs.items() if not _exists(device)))

    def limit(self, port: PortInfo, policy: QosPolicy | None) -> None:
        policy, device, ifb = policy or _NO_RULES, port.device, _ifb(port)
        if not (policy.ingress_limit or policy.egress_limit or device in self._limited):
            return
        self._limited.add(device)
        mtu, has_ifb = port.data["mtu"], _exists(ifb)
        if policy.egress_limit:
            self._batch("ip", commands.provide_ifb(ifb, device, mtu, has_ifb))
        if _exists(device):
            found = {each["kind"] for each in self._qdiscs("dev", device) if each["handle"] in (HANDLE, "ffff:")}
            self._batch("tc", commands.limits(device, ifb, mtu, policy, found))
        if has_ifb and not policy.egress_limit:
            self._batch("ip", [f"link del dev {ifb}"])
        if not (policy.ingress_limit or policy.egress_limit):
            self._limited.remove(device)

    def damaged(self, ports: Sequence[tuple[PortInfo, QosPolicy]]) -> Sequence[PortInfo]:
        if not (self._limited or self._shared):
            return ()
        found = {(each["dev"], each["handle"]) for each in self._qdiscs()}
        self._shared = {nic: uplink for nic, uplink in self._shared.items() if (nic, HANDLE) in found}
        return [
            port
            for port, policy in ports
            if (policy.ingress_limit and (port.device, HANDLE) not in found)
            or (policy.egress_limit and not {(port.device, "ffff:"), (_ifb(port), HANDLE)} <= found)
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
            for nic in port.data["nics"]:
                uplinks.setdefault(nic, Uplink(self._capacity(port, nic), {})).minimums[classes[port.device]] = minimum
        if uplinks != self._shared:
            self._batch("tc", self._share(uplinks))
            self._shared = dict(uplinks)

    def clean_up(self) -> None:
        ifbs = self._ifbs()
        redirected = (
            each["dev"] for each in self._qdiscs() if each["kind"] == "ingress" and each["dev"] in ifbs.values()
        )
        self._batch("tc", (f"qdisc del dev {device} ingress" for device in redirected))
        self._batch("tc", (f"qdisc del dev {device} root" for device in self._roots("tbf") | self._roots("htb")))
        self._batch("ip", (f"link del dev {ifb}" for ifb in ifbs))

    def _share(self, uplinks: dict[str, Uplink]) -> Iterator[str]:
        found = self._roots("htb")
        yield from (f"qdisc del dev {nic} root" for nic in found - uplinks.keys())
        for nic, uplink in uplinks.items():
            yield from commands.share(nic, uplink, is_new=nic not in found)

    def _capacity(self, port: PortInfo, nic: str) -> int:
        declared, uplink = self._api.settings.linux_bridge.resource_provider_bandwidths, port.data["uplink"]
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

    def _qdiscs(self, *where: str) -> list[dict[str, str]]:
        return list(json.loads(self._api.run("tc", "-json", "qdisc", "show", *where)))

    def _roots(self, kind: str) -> set[str]:
        return {each["dev"] for each in self._qdiscs() if (each["kind"], each["handle"]) == (kind, HANDLE)}

    def _ifbs(self) -> dict[str, str]:
        """Ours, each with the device that it serves."""
        links = json.loads(self._api.run("ip", "-json", "link", "show", "type", "ifb"))
        aliases = {link["ifname"]: link["ifalias"] for link in links if "ifalias" in link}
        return {name: alias.removeprefix(IFB_ALIAS) for name, alias in aliases.items() if alias.startswith(IFB_ALIAS)}

    def _batch(self, program: str, lines: Iterable[str]) -> None:
        if script := "".join(f"{line}\n" for line in lines):
            self._api.run(program, "-batch", "-", input=script)


def _ifb(port: PortInfo) -> str:
    return f"ifb{port.id[:11]}"


def _exists(device: str) -> bool:
    return Path("/sys/class/net", device).exists()
