"""From wanted state to what each network needs on this host. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass

from netmuster.model.state import WantedState
from netmuster.model.wanted import Endpoint, Member, Network


@dataclass(frozen=True, slots=True)
class Segment:
    network: Network
    local_address: str
    remote: Mapping[str, str]  # By MAC, the tunnel address of the host that has it.

    @property
    def peers(self) -> frozenset[str]:
        return frozenset(self.remote.values())


def plan_segments(wanted: WantedState) -> dict[str, Segment]:
    members, networks = wanted.all(Member), wanted.all(Network)
    if wanted.host_id not in members:
        return {}
    remote: dict[str, dict[str, str]] = {id: {} for id in networks}
    for endpoint in wanted.all(Endpoint).values():
        is_tunnelled = networks[endpoint.network_id].type == "vxlan"
        if is_tunnelled and endpoint.host_id != wanted.host_id and endpoint.host_id in members:
            remote[endpoint.network_id][endpoint.mac] = members[endpoint.host_id].address
    return {id: Segment(network, members[wanted.host_id].address, remote[id]) for id, network in networks.items()}
