"""From wanted state to what each network needs on this host. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass

from netmuster.agent.overlay.conversion import Conversion
from netmuster.model.names import VXLAN_PORT
from netmuster.model.state import WantedState
from netmuster.model.tunnel_setup import TunnelSetup
from netmuster.model.wanted import VXLAN_OVERHEAD, Endpoint, Member, Network, TunnelProtocol

Tunnel = tuple[TunnelProtocol, int]  # With the VNI or the key.


@dataclass(frozen=True, slots=True)
class Segment:
    network: Network
    local_address: str
    remote: Mapping[str, str]  # By MAC, the tunnel address of the host that has it.
    sends: Mapping[str, TunnelProtocol]  # By tunnel address, how to reach each peer. Broadcast goes to all of these.
    receives: frozenset[TunnelProtocol]  # The tunnels to have, with every peer.
    vxlan_port: int = VXLAN_PORT
    overhead: int = VXLAN_OVERHEAD

    @property
    def peers(self) -> frozenset[str]:
        return frozenset(self.sends)

    @property
    def tunnels(self) -> set[Tunnel]:
        return {(protocol, self.network.segment or 0) for protocol in self.receives}

    def peers_over(self, protocol: TunnelProtocol) -> set[str]:
        return {peer for peer, chosen in self.sends.items() if chosen == protocol}


def plan_segments(wanted: WantedState) -> dict[str, Segment]:
    members, networks, conversion = wanted.all(Member), wanted.all(Network), Conversion.of(wanted)
    # A setup that is not understood may ask for encryption.
    if conversion is None or any(kind == TunnelSetup.kind for kind, _ in wanted.unusable):
        return {}
    setup = TunnelSetup.of(wanted)
    hosts: dict[str, dict[str, str]] = {id: {} for id in networks}
    listeners: dict[str, set[str]] = {id: set() for id in networks}
    for endpoint in wanted.all(Endpoint).values():
        if endpoint.host_id != wanted.host_id and endpoint.host_id in members:
            listeners[endpoint.network_id].add(endpoint.host_id)
            if endpoint.mac:
                hosts[endpoint.network_id][endpoint.mac] = endpoint.host_id

    def plan(network: Network) -> Segment:
        local_address = members[wanted.host_id].address
        if network.type != "vxlan":
            return Segment(network, local_address, {}, {}, frozenset())
        peers = listeners[network.id]
        return Segment(
            network,
            local_address,
            remote={mac: members[host].address for mac, host in hosts[network.id].items()},
            sends={members[peer].address: conversion.protocol_to(peer) for peer in peers},
            receives=conversion.protocols_with(peers),
            vxlan_port=setup.vxlan_port,
            overhead=setup.overhead,
        )

    return {id: plan(network) for id, network in networks.items()}
