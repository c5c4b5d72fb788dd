"""Runs a dnsmasq for each network, and a DHCPv6 server if it needs one, in the namespace `qdhcp-ID`."""

import hashlib
import signal
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, ClassVar

import msgspec

from netmuster.extensions import (
    Attachment,
    Dnsmasq,
    Health,
    Interface,
    InterfaceKind,
    Machine,
    Namespace,
    NamespaceRole,
    Settings,
    Status,
    Subnet,
    WantedState,
    with_usable_routes,
)
from netmuster.services.dhcp.agent import dnsmasq
from netmuster.services.dhcp.agent.dhcpv6.control import Dhcpv6Server
from netmuster.services.dhcp.agent.dnsmasq import Roster
from netmuster.services.dhcp.agent.service import Service
from netmuster.services.dhcp.model import (
    DHCP_AGENT,
    DHCP_INTERFACE,
    DHCP_NAMESPACE,
    DHCP_OWNER,
    DhcpAddition,
    Lease,
    Naming,
)
from netmuster.services.dhcp.settings import DhcpSettings

_PORT_KIND = InterfaceKind(DHCP_INTERFACE)
# An address that a feature puts on the loopback is not for the wire, which may be the operator's own.
_SYSCTLS = {"ipv4/conf/all/arp_ignore": "1", "ipv4/conf/all/arp_announce": "2"}


class DhcpRole(NamespaceRole[Service]):
    noun = "DHCP of network"
    kind = DHCP_AGENT
    consumes = (Lease,)
    programs = ("dnsmasq",)
    oldest_programs: ClassVar[Mapping[str, str]] = {"dnsmasq --version": "2.81"}
    prefix = DHCP_NAMESPACE
    ports: ClassVar[Mapping[str, InterfaceKind]] = {DHCP_OWNER: _PORT_KIND}

    def __init__(self, machine: Machine, settings: Settings) -> None:
        super().__init__(machine, settings)
        # By network, as of the last `ensure` if that succeeded: its roster, and what "holders.json" has.
        self._known: dict[str, tuple[Roster, dict[str, str]]] = {}
        self._dhcpv6_servers: dict[str, Dhcpv6Server] = {}

    def plan(self, wanted: WantedState) -> Mapping[str, Service]:
        ports = {port.network_id: port for port in wanted.service_ports() if port.device_owner == DHCP_OWNER}
        if not ports:
            return {}
        subnets, leases = defaultdict[str, list[Subnet]](list), wanted.grouped(Lease, _by_network)
        for subnet in wanted.ordered(Subnet):
            if subnet.dhcp:
                subnets[subnet.network_id].append(subnet)
        additions = defaultdict[str, list[DhcpAddition]](list)
        for addition in wanted.contributions(DhcpAddition):
            additions[addition.network_id].append(addition)
        namings = {naming.network_id: naming for naming in wanted.contributions(Naming)}
        return {
            id: Service(
                Attachment.of(port, wanted), subnets[id], leases.get(id, {}), additions[id], namings.get(id, Naming())
            )
            for id, port in ports.items()
        }

    def ensure(self, id: str, spec: Service) -> None:
        namespace, settings = self.machine.namespace(self.prefix + id), self.settings.section("DEFAULT", DhcpSettings)
        interface = Interface(_PORT_KIND.prefix, spec.attachment, tuple(spec.attachment.default_routes()))
        namespace.build(with_usable_routes([interface]), _SYSCTLS, dnsmasq.RULES)
        self._ensure_dnsmasq(id, spec, namespace, settings)
        # After dnsmasq, since one that the last release started holds DHCPv6's port.
        self._dhcpv6(id).ensure(interface.name, spec, settings)

    def _ensure_dnsmasq(self, id: str, spec: Service, namespace: Namespace, settings: DhcpSettings) -> None:
        program = Dnsmasq(self.machine, namespace)
        daemon = program.daemon
        if program.health() is Health.HUNG:
            daemon.kill()
        roster, told = self._known.pop(id, None) or (None, _holders(namespace) if daemon.pid else {})
        if roster is None or (roster.subnets, roster.domain) != (spec.subnets, spec.naming.domain):
            roster = Roster(spec.subnets, spec.naming.domain)
        news = roster.update(spec.leases, spec.naming.labels)
        # An address stays tied to its old MAC while that lease lasts, and only a restart makes dnsmasq forget it.
        is_reassigned = any(told.get(address, mac) != mac for address, mac in news.items())
        configuration = dnsmasq.configuration(spec, settings, namespace.folder)
        # Likewise, it answers for a deleted port's name.
        has_lost_a_name = daemon.pid and not spec.leases.keys() >= _named(namespace)
        if is_reassigned or has_lost_a_name or not namespace.holds("dnsmasq.conf", configuration):
            daemon.stop()
        told = told | news if daemon.pid else roster.holders(spec.leases.values())

        namespace.write("dnsmasq.conf", configuration)
        namespace.write("holders.json", msgspec.json.encode(told).decode())
        namespace.write("named", " ".join(id for id in spec.naming.labels if id in spec.leases))
        files = roster.files(spec)
        had_tags = daemon.pid is not None and "set:" in (namespace.folder / "hosts").read_text()
        for name, text in files.items():
            namespace.write(name, text)
        digest = hashlib.sha256("\0".join(files.values()).encode()).hexdigest()
        if not namespace.holds("loaded", digest) and had_tags:
            daemon.stop()  # dnsmasq 2.90 crashes when it rereads a hosts file that had tags.
        if daemon.pid is None:
            program.start()
        elif not namespace.holds("loaded", digest):
            daemon.signal(signal.SIGHUP)
        namespace.write("loaded", digest)  # Last, so that a crash before the signal is made good.
        self._known[id] = roster, told

    def _dhcpv6(self, id: str) -> Dhcpv6Server:
        if id not in self._dhcpv6_servers:
            self._dhcpv6_servers[id] = Dhcpv6Server(self.machine, self.prefix + id)
        return self._dhcpv6_servers[id]

    def remove(self, ids: Collection[str]) -> None:
        for id in ids:
            self._known.pop(id, None)
            self._dhcpv6_servers.pop(id, None)
        super().remove(ids)

    def is_intact(self, id: str, spec: Service) -> bool:
        namespace = self.machine.namespace(self.prefix + id)
        return namespace.is_intact() and not any(health.needs_start for health, _ in self._healths(id))

    def _healths(self, id: str) -> Iterator[tuple[Health, str]]:
        """Of each daemon that should run, with what to report if it is silent."""
        yield Dnsmasq(self.machine, self.machine.namespace(self.prefix + id)).health(), Dnsmasq.SILENCE
        if (server := self._dhcpv6_servers.get(id)) and server.is_needed:
            yield server.health(), server.SILENCE

    def observe(self, id: str, spec: Service) -> Iterable[Status]:
        for health, reason in self._healths(id):
            if health in (Health.SILENT, Health.HUNG):
                return (msgspec.structs.replace(spec.attachment.status, state="ERROR", reason=reason),)
        return self.statuses(spec)

    def statuses(self, spec: Service) -> Iterable[Status]:
        status = spec.attachment.status
        unserved = [subnet.cidr for subnet in spec.subnets if subnet.id not in spec.attachment.subnets]
        if unserved and not self.is_standby(spec):  # A standby is ready all the same: no other host would do better.
            return (
                msgspec.structs.replace(status, state="ERROR", reason=f"{unserved[0]} has no address left for DHCP."),
            )
        return (status,)

    def is_standby(self, spec: Service) -> bool:
        return bool(spec.attachment.port.standby_for)

    def configurations(self, specs: Mapping[str, Service]) -> dict[str, Any]:
        return {
            "dhcp_driver": "netmuster.agent.dhcp.dnsmasq",
            "dhcp_lease_time": self.settings.section("DEFAULT", DhcpSettings).dhcp_lease_duration,
            "dhcp_lease_duration": self.settings.section("DEFAULT", DhcpSettings).dhcp_lease_duration,
            "use_namespaces": True,
            "networks": len(specs),
            "subnets": sum(len(spec.subnets) for spec in specs.values()),
            "ports": sum(len(spec.leases) for spec in specs.values()),
        }


def _by_network(lease: Lease) -> list[tuple[str, str, Lease]]:
    return [(lease.network_id, lease.id, lease)]


def _holders(namespace: Namespace) -> dict[str, str]:
    """Every address that the running dnsmasq has been told of, and for which MAC."""
    return msgspec.json.decode((namespace.folder / "holders.json").read_bytes(), type=dict[str, str])


def _named(namespace: Namespace) -> set[str]:
    """The ports whose own names the running dnsmasq has."""
    return set(file.read_text().split()) if (file := namespace.folder / "named").exists() else set()
