"""The host's own nftables rules: our tunnels' packets come from peers only, and no guest reaches the host or a VLAN."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

from netmuster.agent.linux.devices import Device
from netmuster.agent.linux.frames import CLAIM_TYPE
from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.overlay import bridge_filter, gre, vxlan
from netmuster.agent.overlay.paths import allows_clear
from netmuster.agent.overlay.plan import Tunnel, plan_segments
from netmuster.extensions.agent.nft import NftChain, NftSet, NftTable
from netmuster.extensions.agent.step import WHOLE_HOST, Step
from netmuster.model.names import ENCRYPTED, PEER_PORT, PROBE_TOS
from netmuster.model.settings import LinuxBridge
from netmuster.model.state import WantedState
from netmuster.model.tunnel_setup import TunnelSetup
from netmuster.model.wanted import Member

_TABLE = "inet netmuster"
_QUOTING = "icmp type { destination-unreachable, redirect, time-exceeded, parameter-problem }"


@dataclass(frozen=True, slots=True)
class Rules:
    peers: frozenset[str]
    uplinks: frozenset[str]
    tunnels: frozenset[Tunnel]
    vxlan_port: int
    encrypted_with: frozenset[str] | None  # The other members that it knows of. None while it may use the clear.


class MemberFilter(Step[Rules]):
    """It covers a tunnel from before its device is made until that is gone, and lets other programs' tunnels be."""

    noun = "member filter"

    def __init__(self, mappings: LinuxBridge, machine: LinuxMachine) -> None:
        self._interfaces = mappings.physical_interface_mappings
        self._tables, self._sentry, self._devices = machine.tables, machine.sentry, machine.devices
        self._ports: frozenset[int] = frozenset()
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
        uplinks, port = frozenset(self._interfaces.values()), TunnelSetup.of(wanted).vxlan_port
        others = (it.address for it in wanted.all(Member).values() if it.id != wanted.host_id)
        return {WHOLE_HOST: Rules(peers, uplinks, tunnels, port, None if allows_clear(wanted) else frozenset(others))}

    def ensure(self, id: str, spec: Rules) -> None:
        # In this order, so that a build either is refused, is known of, or has ended and left its devices to be seen.
        self.covered = self.covered and self.covered & spec.tunnels
        in_the_making = self._loaded.intersection(chain(*self._in_the_making.values()))
        self._devices.refresh()
        self._seen, tunnels = self._devices.others, self._to_cover(spec) | in_the_making
        self._ports = vxlan.ports(spec.vxlan_port, self._seen.values())
        try:
            self._tables.keep(bridge_filter.TABLE, bridge_filter.table(spec.uplinks))
            self._tables.keep(_TABLE, _tunnel_table(spec, self._ports, tunnels))
            self._sentry.keep_stopgap(_TABLE, None if spec.encrypted_with is None else _stopgap(self._ports, tunnels))
        except Exception:
            self.covered = None
            raise
        self.covered = self._loaded = tunnels

    def is_intact(self, id: str, spec: Rules) -> bool:
        if self._seen is not self._devices.others:
            if (self.covered, self._ports) != (
                self._to_cover(spec),
                vxlan.ports(spec.vxlan_port, self._devices.others.values()),
            ):
                return False
            self._seen = self._devices.others
        return True

    def _to_cover(self, spec: Rules) -> frozenset[Tunnel]:
        built, foreign = set[Tunnel](), set[Tunnel]()
        for device in self._devices.others.values():
            if device.vxlan and (device.is_ours or device.vxlan[0] == spec.vxlan_port):
                (built if device.is_ours else foreign).add(("vxlan", device.vxlan[1]))
            elif device.kind == "gretap" and device.is_ours:
                built.add(("gre", gre.key_of(device)))
        return spec.tunnels - foreign | built


def _tunnel_table(spec: Rules, ports: frozenset[int], tunnels: frozenset[Tunnel]) -> NftTable:
    vnis, keys = _numbers(tunnels)
    sets = {
        "peers": NftSet("type ipv4_addr", spec.peers),
        "vnis": NftSet("typeof @th,96,24", vnis),
        "keys": NftSet("typeof @th,32,32", keys),
    }
    ours = list(_matches(ports, "@vnis", "@keys"))
    rules: dict[str, list[str]] = {"input": []}
    if spec.encrypted_with is not None:
        sets["members"] = NftSet("type ipv4_addr", spec.encrypted_with)
        rules = _against_the_clear(ours)
        probe = f"icmp type {{ echo-request, echo-reply }} ip dscp {PROBE_TOS >> 2}"
        rules["input"].append(f"iifgroup != {ENCRYPTED} {probe} ip saddr @members drop")
        rules["output"] += [f"oifgroup != {ENCRYPTED} {it} ip daddr @members drop" for it in (probe, _QUOTING)]
    rules["input"] += [
        # A successor may have come to the network after this host last heard from the server.
        f"udp dport {_listed(ports)} @th,224,16 {CLAIM_TYPE} accept",
        "ip saddr @peers accept",
        *(f"{match} counter drop" for match in ours),
    ]
    return NftTable(sets, chains={hook: NftChain(lines, _hooked(hook)) for hook, lines in rules.items()})


def _stopgap(ports: frozenset[int], tunnels: frozenset[Tunnel]) -> str:
    rules = _against_the_clear(list(_matches(ports, *map(_listed, _numbers(tunnels)))))
    return "\n".join(f"chain {hook} {{ {_hooked(hook)}; {'; '.join(lines)}; }}" for hook, lines in rules.items())


def _against_the_clear(matches: Sequence[str]) -> dict[str, list[str]]:
    """By hook. Routes keep packets from leaving in the clear too, but a new peer's entries may be there first."""
    return {
        hook: [
            *(f"{way}group != {ENCRYPTED} {match} counter drop" for match in matches),
            f'{way}group != {ENCRYPTED} udp dport {PEER_PORT} {way}name != "lo" counter drop',
        ]
        for hook, way in (("input", "iif"), ("output", "oif"))
    }


def _matches(ports: frozenset[int], vnis: str, keys: str) -> Iterator[str]:
    """For the packets of our tunnels."""
    if vnis:
        yield f"meta nfproto ipv4 udp dport {_listed(ports)} {vxlan.VNI} {vnis}"
    if keys:
        yield from (f"{key} {keys}" for key in gre.KEYS)


def _numbers(tunnels: frozenset[Tunnel]) -> list[list[str]]:
    """The VNIs, and the keys."""
    return [[str(number) for it, number in tunnels if it == protocol] for protocol in ("vxlan", "gre")]


def _listed(items: Collection[object]) -> str:
    return f"{{ {', '.join(sorted(map(str, items)))} }}" if items else ""


def _hooked(hook: str) -> str:
    return f"type filter hook {hook} priority filter - 10"
