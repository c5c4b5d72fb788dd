"""Builds each network on this host: a bridge, joined to the other hosts by a tunnel or to a physical network."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from netmuster.agent.linux import bridges
from netmuster.agent.linux.links import SEALED, Link, Setting
from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.linux.namespace import disable_ipv6
from netmuster.agent.linux.programs import batch
from netmuster.agent.overlay import vxlan
from netmuster.agent.overlay.member_filter import MemberFilter
from netmuster.agent.overlay.physical import mapped_device
from netmuster.agent.overlay.plan import Segment, plan_segments
from netmuster.extensions.agent.role import Builder
from netmuster.model.errors import NetmusterError
from netmuster.model.state import WantedState
from netmuster.model.wanted import VXLAN_OVERHEAD, Endpoint, Member, Network, Port, Subnet, TunnelZone


class Networks(Builder[Segment]):
    noun = "network"
    consumes = (TunnelZone, Member, Network, Subnet, Endpoint, Port)

    def __init__(self, machine: LinuxMachine, member_filter: MemberFilter) -> None:
        self._links = machine.links
        self._bridges = machine.bridges
        self._filter = member_filter

    def plan(self, wanted: WantedState) -> Mapping[str, Segment]:
        return plan_segments(wanted)

    def found(self) -> Iterable[str]:
        return self._own_bridges().keys() | self._bridges.faults.keys()

    def remove(self, ids: Collection[str]) -> None:
        doomed = {name for id, name in self._own_bridges().items() if id in ids}
        tunnels = [link.name for link in self._links.all.values() if link.master in doomed and _is_tunnel(link)]
        self._links.delete([*doomed, *tunnels])
        for id in ids:
            self._bridges.faults.pop(id, None)

    def ensure(self, id: str, spec: Segment) -> None:
        try:
            if not self._filter.is_loaded:
                raise NetmusterError("The member filter is not in place.")
            commands = list(self._link_commands(spec))
            batch("ip", commands)
            if not self._bridges.borrowed(spec.network):
                disable_ipv6(self._bridges.name(spec.network))
            if spec.network.type == "vxlan":
                disable_ipv6(vxlan.device_name(spec))
                batch("bridge", list(vxlan.forwarding_commands(spec, vxlan.device_name(spec) not in self._links.all)))
        except NetmusterError as error:
            self._bridges.faults[id] = str(error)
            raise
        self._bridges.faults.pop(id, None)

    def is_intact(self, id: str, spec: Segment) -> bool:
        return not any(self._link_commands(spec))

    def _own_bridges(self) -> dict[str, str]:
        """By network id. One that was cut short before it got its alias goes by its name."""
        links = self._links.all.values()
        return {
            link.alias or link.name: link.name
            for link in links
            if link.is_ours and link.name.startswith(bridges.PREFIX)
        }

    def _link_commands(self, segment: Segment) -> Iterator[str]:
        network, bridge = segment.network, self._bridges.name(segment.network)
        uplink = self._uplink(network)
        if self._bridges.borrowed(network):
            return
        link = self._links.all.get(bridge)
        if link is None:
            # Left alone, a bridge takes the lowest MAC among its ports, and changes it as they come and go.
            mac = bytes.fromhex("02" + network.id.replace("-", "")[:10]).hex(":")
            yield f"link add name {bridge} group {SEALED} address {mac} type bridge forward_delay 0 mcast_snooping 0"
            yield f"link set dev {bridge} alias {network.id}"
        yield from Setting(None, network.mtu).commands(bridge, link)
        if uplink and not (uplink.master == bridge and uplink.is_up):
            yield f"link set dev {uplink.name} master {bridge} up"
        if network.type == "vxlan":
            yield from self._tunnel_commands(segment, bridge)

    def _uplink(self, network: Network) -> Link | None:
        if network.physical_network is None:
            return None
        uplink = mapped_device(self._bridges.mappings, network.physical_network, self._links.all)
        if uplink.mtu < network.mtu and not self._bridges.borrowed(network):
            raise NetmusterError(f"The network's MTU is {network.mtu}, but {uplink.name} has only {uplink.mtu}.")
        return uplink

    def _tunnel_commands(self, segment: Segment, bridge: str) -> Iterator[str]:
        name, mtu = vxlan.device_name(segment), segment.network.mtu
        underlay = self._links.holding(segment.local_address)
        if underlay and underlay.mtu < mtu + VXLAN_OVERHEAD:
            raise NetmusterError(
                f"The network's MTU of {mtu} needs {mtu + VXLAN_OVERHEAD} on {underlay.name}, "
                f"which has {underlay.mtu}. Lower the network's MTU, or global_physnet_mtu for new ones."
            )
        # An address that the host lacks may be its outside one, behind NAT. The kernel then picks the source.
        type = vxlan.device_type(segment, segment.local_address if underlay else None)
        link = self._links.all.get(name)
        if link and link.is_ours and link.alias != type:
            yield f"link del dev {name}"
        if link is None or link.alias != type:
            link = None
            yield f"link add name {name} group {SEALED} master {bridge} type {type}"
            yield f"link set dev {name} alias '{type}'"
        if not (setting := Setting(bridge, mtu)).holds_for(link):
            yield f"link set dev {name} master {bridge}"
            yield f"link set dev {name} type bridge_slave learning off isolated on"
            yield from setting.commands(name, link)


def _is_tunnel(link: Link) -> bool:
    return link.is_ours and link.kind == "vxlan"
