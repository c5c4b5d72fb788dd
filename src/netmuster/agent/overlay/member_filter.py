"""The host's own nftables rules: our tunnels' packets come from peers only, and no guest reaches the host or a VLAN."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

from netmuster.agent.linux.devices import Device, Devices
from netmuster.agent.linux.frames import CLAIM_TYPE
from netmuster.agent.linux.nft import Tables
from netmuster.agent.overlay import bridge_filter, gre
from netmuster.agent.overlay.plan import Tunnel, plan_segments
from netmuster.agent.overlay.vxlan import VNI
from netmuster.extensions.agent.nft import NftChain, NftSet, NftTable
from netmuster.extensions.agent.step import WHOLE_HOST, Step
from netmuster.model.names import VXLAN_PORT
from netmuster.model.settings import LinuxBridge
from netmuster.model.state import WantedState


@dataclass(frozen=True, slots=True)
class Rules:
    peers: frozenset[str]
    uplinks: frozenset[str]
    tunnels: frozenset[Tunnel]


class MemberFilter(Step[Rules]):
    """It covers a tunnel from before its device is made until that is gone, and lets other programs' tunnels be."""

    noun = "member filter"

    def __init__(self, mappings: LinuxBridge, tables: Tables, devices: Devices) -> None:
        self._interfaces = mappings.physical_interface_mappings
        self._tables = tables
        self._devices = devices
        self._seen: Mapping[str, Device] | None = None
        self.covered: frozenset[Tunnel] | None = None  # None while it is not loaded.
        self._loaded: frozenset[Tunnel] = frozenset()
        self._in_the_making: dict[str, set[Tunnel]] = {}  # By network.

    @contextmanager
    def keeping(self, id: str, tunnels: set[Tunnel]) -> Iterator[None]:
        """Around a network's build. What is covered when it begins stays so, even if the network is dropped."""
        self._in_the_making[id] = tunnels
        try:
            yield
        finally:
            del self._in_the_making[id]

    def plan(self, wanted: WantedState) -> Mapping[str, Rules]:
        segments = wanted.derived(plan_segments).values()
        peers = frozenset(peer for segment in segments for peer in segment.peers)
        tunnels = frozenset(tunnel for segment in segments for tunnel in segment.tunnels)
        return {WHOLE_HOST: Rules(peers, frozenset(self._interfaces.values()), tunnels)}

    def ensure(self, id: str, spec: Rules) -> None:
        # In this order, so that a build either is refused, is known of, or has ended and left its devices to be seen.
        self.covered = self.covered and self.covered & spec.tunnels
        in_the_making = self._loaded.intersection(chain(*self._in_the_making.values()))
        self._devices.refresh()
        self._seen, tunnels = self._devices.others, self._to_cover(spec) | in_the_making
        try:
            self._tables.keep(bridge_filter.TABLE, bridge_filter.table(spec.uplinks))
            self._tables.keep("inet netmuster", _tunnel_table(spec.peers, tunnels))
        except Exception:
            self.covered = None
            raise
        self.covered = self._loaded = tunnels

    def is_intact(self, id: str, spec: Rules) -> bool:
        if self._seen is not self._devices.others:
            if self.covered != self._to_cover(spec):
                return False
            self._seen = self._devices.others
        return True

    def _to_cover(self, spec: Rules) -> frozenset[Tunnel]:
        built, foreign = set[Tunnel](), set[Tunnel]()
        for device in self._devices.others.values():
            if device.vxlan and device.vxlan[0] == VXLAN_PORT:
                (built if device.is_ours else foreign).add(("vxlan", device.vxlan[1]))
            elif device.kind == "gretap" and device.is_ours:
                built.add(("gre", gre.key_of(device)))
        return spec.tunnels - foreign | built


def _tunnel_table(peers: frozenset[str], tunnels: frozenset[Tunnel]) -> NftTable:
    vnis, keys = ([str(number) for it, number in tunnels if it == protocol] for protocol in ("vxlan", "gre"))
    sets = {
        "peers": NftSet("type ipv4_addr", peers),
        "vnis": NftSet("typeof @th,96,24", vnis),
        "keys": NftSet("typeof @th,32,32", keys),
    }
    rules = [
        # A successor may have come to the network after this host last heard from the server.
        f"udp dport {VXLAN_PORT} @th,224,16 {CLAIM_TYPE} accept",
        "ip saddr @peers accept",
        f"meta nfproto ipv4 {VNI} @vnis counter drop",
        *(f"{key} @keys counter drop" for key in gre.KEYS),
    ]
    return NftTable(sets, chains=_hooked({"input": rules}))


def _hooked(by_hook: Mapping[str, list[str]]) -> dict[str, NftChain]:
    return {hook: NftChain(rules, f"type filter hook {hook} priority filter - 10") for hook, rules in by_hook.items()}
