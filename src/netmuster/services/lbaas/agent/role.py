"""Runs a haproxy for each load balancer, and for each v1 pool that has a VIP, in the namespace `qlbaas-ID`."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar

import msgspec

from netmuster.extensions import (
    Confinement,
    Health,
    InterfaceKind,
    Machine,
    NamespaceRole,
    NetmusterError,
    Relay,
    Settings,
    Status,
    WantedState,
)
from netmuster.services.dhcp.model import Lease
from netmuster.services.lbaas.agent import octavia, pools
from netmuster.services.lbaas.agent.admission import admission
from netmuster.services.lbaas.agent.configuration import configuration
from netmuster.services.lbaas.agent.control import Reading
from netmuster.services.lbaas.agent.haproxy import SILENCE, Haproxy
from netmuster.services.lbaas.agent.moving import Move
from netmuster.services.lbaas.agent.plan import PORT_KIND, Balancer, Wiring
from netmuster.services.lbaas.agent.relay import with_rules_of_old_host
from netmuster.services.lbaas.model import (
    LBAAS_AGENT,
    MEMBER_SIDE_OWNER,
    OCTAVIA,
    PORT_OWNER,
    PROVIDER,
    VIP_OWNER,
)

# Two subnets of one network give two interfaces on one wire, and each must answer for itself alone.
_SYSCTLS = {"ipv4/ip_forward": "0", "ipv4/conf/all/arp_ignore": "1", "ipv4/conf/all/arp_announce": "2"}
_SKIPS_DEAD_LINKS = [f"{version}/conf/all/ignore_routes_with_linkdown" for version in ("ipv4", "ipv6")]
_READ_EVERY_SECONDS = 1
_LAST_BUILT_AS = "seat"  # The name of a file that released agents wrote too.
_NOTHING = Reading()


class LbaasRole(NamespaceRole[Balancer]):
    noun = "load balancer"
    kind = LBAAS_AGENT
    consumes = (*pools.VALUES, *octavia.VALUES, Confinement, Relay)
    programs = ("haproxy",)
    oldest_programs: ClassVar[Mapping[str, str]] = {"haproxy -v": "2.6"}
    prefix = "qlbaas-"
    ports: ClassVar[Mapping[str, InterfaceKind]] = dict.fromkeys([PORT_OWNER, VIP_OWNER, MEMBER_SIDE_OWNER], PORT_KIND)
    built_in_extensions = (OCTAVIA,)
    neighbours = Lease

    def __init__(self, machine: Machine, settings: Settings) -> None:
        super().__init__(machine, settings)
        self._haproxies: dict[str, Haproxy] = {}
        self._moves: dict[str, Move] = {}
        self._left_open: dict[str, int] = {}  # By one that has moved away.
        self._readings: dict[str, Reading] = {}
        self._read_at: dict[str, float] = {}

    def plan(self, wanted: WantedState) -> Mapping[str, Balancer]:
        wiring = Wiring(wanted)
        return {**pools.plan(wanted, wiring), **octavia.plan(wanted, wiring)}

    def ensure(self, id: str, spec: Balancer) -> None:
        namespace = self.machine.namespace(self.prefix + id)
        sysctls = _SYSCTLS | dict.fromkeys(_SKIPS_DEAD_LINKS, "1" if spec.twins else "0")
        rules = with_rules_of_old_host(admission(spec), spec)
        namespace.build([*spec.interfaces, *spec.twins.values()], sysctls, rules)
        self._move(id).follow(spec)
        haproxy = self._haproxy(id)
        # After a move its counts, sessions and members' health are of the past, and must not return with it.
        is_idle = spec.is_standby and (spec.relay is None or spec.relay.is_over)
        if not spec.is_serving or (is_idle and namespace.holds(_LAST_BUILT_AS, "owner")):
            haproxy.stop()
            self._readings.pop(id, None)
        namespace.write(_LAST_BUILT_AS, "standby" if is_idle else "owner")
        if spec.is_serving:
            haproxy.serve(configuration(spec, namespace.folder, self.machine.is_rootless))
            self._readings[id] = _until_read(spec, self._readings.get(id, _NOTHING))
        if spec.is_standby and not spec.has_left:  # It is never read, and replaced processes would wait for that.
            haproxy.let_go()
        self._read_at.pop(id, None)

    def is_intact(self, id: str, spec: Balancer) -> bool:
        namespace = self.machine.namespace(self.prefix + id)
        return namespace.is_intact() and self._haproxy(id).health.needs_start != spec.is_serving

    def remove(self, ids: Collection[str]) -> None:
        super().remove(ids)
        for id in ids:
            if haproxy := self._haproxies.pop(id, None):
                haproxy.let_go()
            for kept in (self._readings, self._read_at, self._moves, self._left_open):
                kept.pop(id, None)

    def hand_over(self, id: str, is_last: bool) -> Mapping[str, str]:
        return {line: line for line in self._move(id).pack(is_last)}

    def take_over(self, id: str, lines: Sequence[str]) -> None:
        if lines:
            self.machine.namespace(self.prefix + id).write(_LAST_BUILT_AS, "owner")  # The move may be abandoned.
            self._move(id).unpack(lines)

    def statuses(self, spec: Balancer) -> Iterator[Status]:
        yield from spec.statuses(_NOTHING)
        yield from _of_relay(spec, 0)

    def observe(self, id: str, spec: Balancer) -> Iterator[Status]:
        haproxy = self._haproxy(id)
        is_silent = spec.is_serving and haproxy.health in (Health.SILENT, Health.HUNG)
        is_due = time.monotonic() >= self._read_at.get(id, 0) + _READ_EVERY_SECONDS
        if spec.is_serving and not spec.is_standby and not is_silent and is_due:
            with suppress(OSError, NetmusterError):  # If it has died, the next cycle starts another.
                self._readings[id] = haproxy.read()
            self._read_at[id] = time.monotonic()
        elif spec.is_serving and spec.has_left and not is_silent and is_due:
            with suppress(OSError, NetmusterError):
                # haproxy's own count lacks what is still being sent, and processes from before the agent's start.
                sockets = haproxy.count_sockets(listeners=len(spec.addresses) * len(spec.ports))
                self._left_open[id] = max(haproxy.read().active_connections, (sockets + 1) // 2)
            self._read_at[id] = time.monotonic()
        if not spec.has_left:
            self._left_open.pop(id, None)
        yield from _of_relay(spec, self._left_open.get(id) if spec.is_serving else 0)
        for status in spec.statuses(self._readings.get(id, _NOTHING)):
            is_unserved = is_silent and status.kind in ("pool", "vip", "loadbalancer")
            yield msgspec.structs.replace(status, state="ERROR", reason=SILENCE) if is_unserved else status

    def _haproxy(self, id: str) -> Haproxy:
        if id not in self._haproxies:  # Two threads may find that, and must get the same one.
            self._haproxies.setdefault(id, Haproxy(self.machine.namespace(self.prefix + id)))
        return self._haproxies[id]

    def _move(self, id: str) -> Move:
        if id not in self._moves:
            self._moves.setdefault(id, Move(self.machine.namespace(self.prefix + id), self._haproxy(id)))
        return self._moves[id]

    def is_standby(self, spec: Balancer) -> bool:
        return spec.is_standby

    def configurations(self, specs: Mapping[str, Balancer]) -> dict[str, Any]:
        return {
            "device_driver": "netmuster.services.lbaas.agent.haproxy",
            "device_drivers": [PROVIDER],
            "interface_driver": "netmuster.agent.linux.namespace",
            "devices": len(specs),
            "instances": sum(spec.is_serving for spec in specs.values()),
            Relay.ABILITY: True,
        }


def _until_read(balancer: Balancer, last: Reading) -> Reading:
    """After a change nothing is known to be healthy, or to have ended."""
    members = (member.id for backend in balancer.backends if backend.checks for member in backend.members)
    return replace(last, unchecked=tuple(members), has_earlier_connections=True)


def _of_relay(balancer: Balancer, open_connections: int | None) -> Iterator[Status]:
    if balancer.relay and balancer.has_left and open_connections is not None:
        yield Status(Relay.kind, balancer.relay.id, 0, "ACTIVE", data={"open_connections": open_connections})
