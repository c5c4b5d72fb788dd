"""Builds each router in the namespace `qrouter-ID`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from msgspec.structs import replace

from netmuster.extensions import (
    Confinement,
    Dnsmasq,
    Health,
    Interface,
    InterfaceKind,
    L3AgentExtensionManager,
    NamespaceRole,
    RouterInfo,
    Status,
    WantedState,
)
from netmuster.services.dhcp.model import Lease
from netmuster.services.port_forwarding.model import ForwardedAddress
from netmuster.services.routers.agent import advertisements, connections, nat, neighbours
from netmuster.services.routers.agent.plan import (
    GATEWAY,
    INTERNAL,
    RouterPlan,
    anycast_gateways,
    floating_addresses,
    plan_routers,
)
from netmuster.services.routers.agent.translation import Translation
from netmuster.services.routers.model import (
    ADDRESS_SCOPES,
    GATEWAY_OWNER,
    INTERFACE_OWNER,
    L3_AGENT,
    ROUTER_NAMESPACE,
    FloatingIp,
    Router,
)
from netmuster.services.subnet_pools.model import SubnetScope

_SYSCTLS = {
    "ipv4/ip_forward": "1",
    "ipv6/conf/all/forwarding": "1",
    # Two subnets of one network give two interfaces on one wire, and each must answer for itself alone.
    "ipv4/conf/all/arp_ignore": "1",
    "ipv4/conf/all/arp_announce": "2",
    "ipv4/conf/all/send_redirects": "0",
}
_SILENT = {"ipv4/conf/all/arp_ignore": "8"}


class L3Role(NamespaceRole[RouterPlan]):
    noun = "router"
    kind = L3_AGENT
    consumes = (Router, FloatingIp, ForwardedAddress, SubnetScope, Confinement, Lease)
    programs = ("conntrack", "dnsmasq")
    oldest_programs: ClassVar[Mapping[str, str]] = {"conntrack --version": "1.4.7"}
    prefix = ROUTER_NAMESPACE
    ports: ClassVar[Mapping[str, InterfaceKind]] = {GATEWAY_OWNER: GATEWAY, INTERFACE_OWNER: INTERNAL}
    neighbours = Lease
    extension_manager = L3AgentExtensionManager
    built_in_extensions = (ADDRESS_SCOPES,)

    def plan(self, wanted: WantedState) -> Mapping[str, RouterPlan]:
        return plan_routers(wanted)

    def further_addresses(self, wanted: WantedState) -> Mapping[str, Sequence[str]]:
        return wanted.derived(floating_addresses)

    def ensure(self, id: str, spec: RouterPlan) -> None:
        namespace = self.machine.namespace(self.prefix + id)
        # Packets are still forwarded, but a neighbour that hears "I am no router" drops a route that was advertised.
        as_hosts = [each for each in spec.internal if each.attachment.confinement]
        if spec.gateway and anycast_gateways(spec.gateway):  # Or it would keep what guests send to that address.
            as_hosts.append(spec.gateway)
        no_router = {f"ipv6/conf/{each.name}/forwarding": "0" for each in as_hosts}
        # An interface with IPv6 sends several multicasts when its link rises.
        ipv6 = {f"ipv6/conf/{each.name}/disable_ipv6": str(int(not _has_ipv6(each))) for each in spec.interfaces}
        sysctls = _SYSCTLS | ipv6 | no_router | ({} if spec.router.up else _SILENT)
        namespace.build(spec.interfaces, sysctls, nat.rules(spec))
        connections.forget_stale(namespace, Translation.of(spec))

        dnsmasq, configuration = self._dnsmasq(id), advertisements.configuration(spec)
        if configuration is None or not namespace.holds("dnsmasq.conf", configuration):
            dnsmasq.daemon.stop()
        elif dnsmasq.health() is Health.HUNG:
            dnsmasq.daemon.kill()
        if configuration and dnsmasq.daemon.pid is None:
            namespace.write("dnsmasq.conf", configuration)
            dnsmasq.start()

    def is_intact(self, id: str, spec: RouterPlan) -> bool:
        namespace = self.machine.namespace(self.prefix + id)
        return namespace.is_intact() and not (
            advertisements.advertised(spec) and self._dnsmasq(id).health().needs_start
        )

    def observe(self, id: str, spec: RouterPlan) -> Iterator[Status]:
        advertising = {interface.attachment.port.id for interface, _ in advertisements.advertised(spec)}
        is_silent = advertising and self._dnsmasq(id).health() in (Health.SILENT, Health.HUNG)
        for status in self.statuses(spec):
            yield (
                replace(status, state="ERROR", reason=Dnsmasq.SILENCE)
                if is_silent and status.id in advertising
                else status
            )

    def _dnsmasq(self, id: str) -> Dnsmasq:
        return Dnsmasq(self.machine, self.machine.namespace(self.prefix + id), advertisements.DNS_PORT)

    def describe(self, id: str, spec: RouterPlan) -> RouterInfo:
        namespace = self.machine.namespace(self.prefix + id)
        return RouterInfo(spec.data(), namespace.incarnation, namespace)

    def hand_over(self, id: str, is_last: bool) -> Mapping[str, str]:
        namespace = self.machine.namespace(self.prefix + id)
        return connections.dump(namespace, is_last) | ({} if is_last else neighbours.dump(namespace))

    def take_over(self, id: str, lines: Sequence[str]) -> None:
        connections.load(namespace := self.machine.namespace(self.prefix + id), lines)
        neighbours.load(namespace, lines)

    def is_standby(self, spec: RouterPlan) -> bool:
        return spec.is_standby

    def removable(self, ids: set[str]) -> set[str]:
        if self.extensions is None:
            return ids
        leaving = [RouterInfo({"id": id}, None, self.machine.namespace(self.prefix + id)) for id in ids]
        return self.extensions.release(leaving)

    def statuses(self, spec: RouterPlan) -> Iterator[Status]:
        router = spec.router
        yield Status(
            "router",
            router.id,
            router.epoch,
            "ACTIVE" if router.up else "DOWN",
            None if router.up else "It is disabled.",
        )
        yield from (each.attachment.status for each in spec.interfaces)
        is_reachable = router.up and spec.gateway is not None and spec.gateway.attachment.is_up
        for each in spec.floating_ips:
            is_active = is_reachable and spec.reaches(each.fixed_address)
            yield Status("floatingip", each.id, each.epoch, "ACTIVE" if is_active else "DOWN")
        for forwarded in spec.forwarded:
            is_active = is_reachable and all(map(spec.reaches, {it.fixed_address for it in forwarded.forwardings}))
            yield Status("floatingip", forwarded.id, forwarded.epoch, "ACTIVE" if is_active else "DOWN")

    def configurations(self, specs: Mapping[str, RouterPlan]) -> dict[str, Any]:
        return {
            "agent_mode": "legacy",
            "router_id": "",
            "gateway_external_network_id": "",
            "handle_internal_only_routers": True,
            "use_namespaces": True,
            "interface_driver": "netmuster.agent.linux.namespace",
            "routers": len(specs),
            "interfaces": sum(len(spec.internal) for spec in specs.values()),
            "ex_gw_ports": sum(spec.gateway is not None for spec in specs.values()),
            "floating_ips": sum(len(spec.floating_ips) + len(spec.forwarded) for spec in specs.values()),
        }


def _has_ipv6(interface: Interface) -> bool:
    return any(":" in each for each in (*interface.attachment.addresses, *interface.on_link))
