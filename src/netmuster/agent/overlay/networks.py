"""Builds each network on this host: a bridge, joined to the other hosts by tunnels or to a physical network."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from netmuster.agent.linux import bridges, drivers
from netmuster.agent.linux.devices import Device, Setting
from netmuster.agent.linux.leaves import Leaf
from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.linux.namespace import disable_ipv6
from netmuster.agent.linux.programs import ProgramFailed, batch
from netmuster.agent.overlay import gre, vxlan
from netmuster.agent.overlay.encryption import Encryption
from netmuster.agent.overlay.forwarding import Entries, forwarding_commands, step_commands
from netmuster.agent.overlay.member_filter import MemberFilter
from netmuster.agent.overlay.physical import mapped_device, vlan_device, vlan_name
from netmuster.agent.overlay.plan import Segment, plan_segments
from netmuster.agent.overlay.protocols import Protocols
from netmuster.agent.overlay.wanted_device import KINDS, WantedDevice
from netmuster.extensions.agent.role import Builder
from netmuster.model.changes import changed_keys
from netmuster.model.errors import NetmusterError
from netmuster.model.state import WantedState
from netmuster.model.tunnel_setup import TunnelSetup
from netmuster.model.wanted import (
    Endpoint,
    Member,
    Network,
    Port,
    Subnet,
    TunnelProtocol,
    Tunnels,
    TunnelZone,
)

_TUNNELS = {"vxlan": vxlan.devices, "gre": gre.devices}
_READ_EVERY_SECONDS = 30  # A network that keeps changing is never audited.


class Networks(Builder[Segment]):
    noun = "network"
    consumes = (TunnelZone, TunnelSetup, Member, Tunnels, Network, Subnet, Endpoint, Port)

    def __init__(
        self, machine: LinuxMachine, member_filter: MemberFilter, protocols: Protocols, encryption: Encryption
    ) -> None:
        self._encryption = encryption
        self._devices = machine.devices
        self._bridges = machine.bridges
        self._filter = member_filter
        self._protocols = protocols
        self._entries = Entries()
        self._planned: Mapping[str, Segment] = {}
        self._steps: dict[str, tuple[Segment | None, Segment | None]] = {}  # Each network's last change.
        self._built: dict[str, tuple[Segment, float]] = {}  # With when its entries were last read.

    def plan(self, wanted: WantedState) -> Mapping[str, Segment]:
        self._entries.forget()
        earlier, self._planned = self._planned, wanted.derived(plan_segments)
        for id in changed_keys(earlier, self._planned):
            self._steps[id] = earlier.get(id), self._planned.get(id)
            if id not in self._planned:
                del self._steps[id]
        return self._planned

    def found(self) -> Iterable[str]:
        return self._own_bridges().keys() | self._bridges.faults.keys()

    def remove(self, ids: Collection[str]) -> None:
        doomed = {name for id, name in self._own_bridges().items() if id in ids}
        self._devices.delete([*doomed, *self._devices_on(doomed)])
        self._entries.drop(doomed)
        for id in ids:
            self._bridges.faults.pop(id, None)
            self._protocols.unbuilt.discard(id)
            self._built.pop(id, None)

    def ensure(self, id: str, spec: Segment) -> None:
        built, read_at = self._built.pop(id, (None, 0.0))
        if not (built and time.monotonic() < read_at + _READ_EVERY_SECONDS and self._step(id, built, spec)):
            with self._filter.keeping(id, spec.tunnels):
                self._build(id, spec)
            read_at = time.monotonic()
        self._built[id] = spec, read_at

    def _step(self, id: str, built: Segment, spec: Segment) -> bool:
        """Where only remote ports have changed, their entries can be written without reading all the others.

        Not if a plan was passed over, since the switch has written entries for that one too.
        """
        is_next = self._steps.get(id) == (built, spec) and replace(built, remote=spec.remote) == spec
        with suppress(NetmusterError):
            if is_next and self.is_intact(id, spec):
                batch("bridge", list(step_commands(built, spec, self._devices.all)))
                return True
        return False

    def _build(self, id: str, spec: Segment) -> None:
        if spec.receives:
            self._protocols.unbuilt.add(id)
        try:
            self._require_filter(spec)
            self._build_bridge(spec.network)
            refusals = self._build_tunnels(spec) if spec.receives else {}
        except NetmusterError as error:
            self._bridges.faults[id] = str(error)
            raise
        self._bridges.faults.pop(id, None)
        if refusals:  # A problem for the host, but none for the ports, whose traffic goes another way.
            raise NetmusterError(" ".join(refusals.values()))
        self._protocols.unbuilt.discard(id)

    def is_intact(self, id: str, spec: Segment) -> bool:
        tunnels = chain.from_iterable(self._tunnels(spec).values())
        return not any(self._bridge_commands(spec.network)) and not any(self._device_commands(spec.network, tunnels))

    def _require_filter(self, segment: Segment) -> None:
        if (covered := self._filter.covered) is not None and segment.tunnels <= covered:
            return
        for device in self._devices.others.values():
            if device.vxlan == (segment.vxlan_port, segment.network.segment) and not device.is_ours:
                raise NetmusterError(f"{device.name}, which netmuster did not make, has the VNI {device.vxlan[1]}.")
        raise NetmusterError("The member filter is not in place.")

    def _own_bridges(self) -> dict[str, str]:
        """By network id. One that was cut short before it got its alias goes by its name."""
        devices = self._devices.others.values()
        return {
            device.alias or device.name: device.name
            for device in devices
            if device.is_ours and device.name.startswith(bridges.PREFIX) and not Leaf.named(device.name)
        }

    def _devices_on(self, bridges: Collection[str]) -> set[str]:
        devices = self._devices.others.values()
        return {
            device.name for device in devices if device.master in bridges and device.is_ours and device.kind in KINDS
        }

    def _build_bridge(self, network: Network) -> None:
        if network.type == "vlan":
            drivers.require("vlan")
        batch("ip", list(self._bridge_commands(network)))
        if not self._bridges.borrowed(network):
            disable_ipv6(self._bridges.name(network), vlan_name(network))

    def _bridge_commands(self, network: Network) -> Iterator[str]:
        bridge, uplink = self._bridges.name(network), self._uplink(network)
        if self._bridges.borrowed(network):
            return
        device = self._devices.all.get(bridge)
        if device is None:
            # Once a claim has closed a local port, its entry must lapse, so that guests here find the new owner.
            yield bridges.making(bridge, network) + (" ageing_time 100" if network.type == "vxlan" else "")
            yield f"link set dev {bridge} alias {network.id}"
        yield from Setting(None, network.mtu).commands(bridge, device)
        if uplink and network.type == "vlan":
            if not uplink.is_up:
                yield f"link set dev {uplink.name} up"
            yield from self._device_commands(network, [vlan_device(network, uplink)])
        elif uplink and not (uplink.master == bridge and uplink.is_up):
            yield f"link set dev {uplink.name} master {bridge} up"

    def _uplink(self, network: Network) -> Device | None:
        if network.physical_network is None:
            return None
        uplink = mapped_device(self._bridges.mappings, network.physical_network, self._devices.all)
        if uplink.mtu < network.mtu and not self._bridges.borrowed(network):
            raise NetmusterError(f"The network's MTU is {network.mtu}, but {uplink.name} has only {uplink.mtu}.")
        return uplink

    def _build_tunnels(self, segment: Segment) -> dict[TunnelProtocol, str]:
        """Returns why the kernel refused any that the network can do without for now."""
        bridge, tunnels, refusals = self._bridges.name(segment.network), self._tunnels(segment), {}
        if not tunnels:
            raise NetmusterError("This host's kernel lacks the tunnel protocol.")
        built: set[str] = set()
        for protocol, devices in tunnels.items():
            if commands := list(self._device_commands(segment.network, devices)):
                self._entries.mark_changed(bridge)
            try:
                batch("ip", commands)
                built.update(device.name for device in devices)
            except ProgramFailed as error:
                refusals[protocol] = str(error)
        disable_ipv6(*built)
        entries = [] if built.isdisjoint(self._devices.all) else self._entries.of(bridge, built)
        batch("bridge", forwarding_commands(segment, built, entries, self._devices.all))
        self._devices.delete(self._devices_on([bridge]) - {each.name for each in chain(*tunnels.values())})
        if refusals.keys() == tunnels.keys() or refusals.keys() & segment.sends.values():
            raise NetmusterError(" ".join(refusals.values()))
        return refusals

    def _tunnels(self, segment: Segment) -> dict[TunnelProtocol, list[WantedDevice]]:
        if not (protocols := segment.receives - self._protocols.missing):
            return {}
        if self._encryption.outage:
            raise NetmusterError(self._encryption.outage)
        mtu = segment.network.mtu
        underlay = self._devices.holding(segment.local_address)
        if underlay and underlay.mtu < mtu + segment.overhead:
            raise NetmusterError(
                f"The network's MTU of {mtu} needs {mtu + segment.overhead} on {underlay.name}, "
                f"which has {underlay.mtu}. Lower the network's MTU, or global_physnet_mtu for new ones."
            )
        # An address that the host lacks may be its outside one, behind NAT. The kernel then picks the source.
        source = segment.local_address if underlay else None
        return {protocol: list(_TUNNELS[protocol](segment, source)) for protocol in sorted(protocols)}

    def _device_commands(self, network: Network, devices: Iterable[WantedDevice]) -> Iterator[str]:
        for device in devices:
            yield from device.commands(self._devices.all.get(device.name), self._bridges.name(network), network.mtu)
