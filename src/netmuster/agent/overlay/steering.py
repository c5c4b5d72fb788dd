"""Routes what hosts' tunnels, probes and messages send to a peer into WireGuard, and leaves all else as it is.

Behind each peer's route is one that says "unreachable". So nothing leaves in the clear when the device has gone, even
with no agent and no nftables rules.
"""

import socket
import struct
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from netmuster.agent.linux.programs import batch, run
from netmuster.extensions.agent.machine import Machine
from netmuster.model.names import PEER_PORT, PROBE_TOS

TABLE = 4787
_OURS = f"table {TABLE} protocol kernel"  # systemd-networkd deletes other programs' rules and routes, but for these.
_FIRST_PRIORITY = 100
_ROUTE_AND_RULE_EVENTS = 0x40 | 0x80
_DELETIONS = (25, 33)  # RTM_DELROUTE, RTM_DELRULE
_LOOSENED = "rp_filter"
_UNREACHABLE, _REDIRECT, _TIME_EXCEEDED, _BAD_PARAMETER = 3, 5, 11, 12

Routes = Mapping[str, str | None]  # By each peer that is not in the clear, the device. None: it cannot be reached.


class _Rule(msgspec.Struct, frozen=True):
    priority: int
    dport: int = 0


class _Route(msgspec.Struct, frozen=True):
    dst: str
    type: str = "unicast"
    dev: str | None = None
    prefsrc: str | None = None


class Steering:
    """The routes as they were when this was made."""

    def __init__(self, source: str) -> None:
        self._source = source
        # The kernel refuses to list a table that has never had a route, and this one changes nothing.
        listed = batch("ip", [f"route replace throw default {_OURS}", f"route show table {TABLE}"])
        routes = msgspec.json.decode(listed, type=list[_Route])
        self.sealed = {it.dst for it in routes if it.type == "unreachable"}
        self._unicast = {it.dst: it for it in routes if it.type == "unicast"}

    def device_to(self, peer: str) -> str | None:
        return self._unicast[peer].dev if peer in self._unicast else None

    def change_to(self, routes: Routes, vxlan_ports: Collection[int]) -> None:
        batch("ip", [*self._route_commands(routes), *_rule_commands(_selectors(vxlan_ports))])

    def _route_commands(self, routes: Routes) -> Iterator[str]:
        for peer, device in routes.items():
            if device and self._unicast.get(peer) != _Route(peer, dev=device, prefsrc=self._source):
                yield f"route replace {peer} dev {device} src {self._source} {_OURS}"
            if peer not in self.sealed:
                yield f"route replace unreachable {peer} metric 1 {_OURS}"
        yield from (f"route del unreachable {peer} metric 1 {_OURS}" for peer in self.sealed - routes.keys())
        for peer, route in self._unicast.items():
            if not routes.get(peer):
                yield f"route del {peer} dev {route.dev} table {TABLE}"


def is_in_place() -> bool:
    return bool(_rules())


def remove() -> None:
    if commands := list(_rule_commands({})):
        batch("ip", [*commands, f"route replace throw default {_OURS}", f"route flush table {TABLE}"])


def _selectors(vxlan_ports: Collection[int]) -> dict[_Rule, str]:
    by_port = {_Rule(_FIRST_PRIORITY, port): f"ipproto 17 dport {port}" for port in (*vxlan_ports, PEER_PORT)}
    # The kernel's answer to a ping has the ping's type of service.
    return by_port | {
        _Rule(_FIRST_PRIORITY + 1): "ipproto 47",
        _Rule(_FIRST_PRIORITY + 2): f"ipproto 1 tos {PROBE_TOS:#x}",
        # An ICMP error quotes what was decrypted. To a rule, its type and code are the two bytes of a port.
        _Rule(_FIRST_PRIORITY + 3): f"ipproto 1 dport {_UNREACHABLE << 8}-{_REDIRECT << 8 | 0xFF}",
        _Rule(_FIRST_PRIORITY + 4): f"ipproto 1 dport {_TIME_EXCEEDED << 8}-{_BAD_PARAMETER << 8 | 0xFF}",
    }


def _rules() -> set[_Rule]:
    return set(msgspec.json.decode(run("ip", "-json", "rule", "show", "table", str(TABLE)) or "[]", type=list[_Rule]))


def _rule_commands(wanted: Mapping[_Rule, str]) -> Iterator[str]:
    found = _rules()
    yield from (f"rule add priority {it.priority} {wanted[it]} {_OURS}" for it in wanted.keys() - found)
    for rule in found - wanted.keys():
        yield f"rule del priority {rule.priority} {f'dport {rule.dport} ' * bool(rule.dport)}table {TABLE}"


def loosen_rp_filter(machine: Machine, device: str | None) -> None:
    """For one device, or None to put it back.

    The two ends of a pair do not leave the clear at the same instant, and a strict filter would drop the later one.
    """
    if note := machine.recall(_LOOSENED):
        loosened, value = msgspec.json.decode(note, type=tuple[str, str])
        if loosened == device:
            return
        with suppress(FileNotFoundError):
            _rp_filter(loosened).write_text(value)
        machine.remember(_LOOSENED, None)
    if device and max(int(value := _rp_filter(device).read_text()), int(_rp_filter("all").read_text())) == 1:
        machine.remember(_LOOSENED, msgspec.json.encode([device, value]))
        _rp_filter(device).write_text("2")


def _rp_filter(device: str) -> Path:
    return Path("/proc/sys/net/ipv4/conf", device, "rp_filter")


class Deletions:
    """Hears of routes and rules that are deleted, by anybody."""

    def __init__(self) -> None:
        self._events = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.NETLINK_ROUTE)
        self._events.bind((0, _ROUTE_AND_RULE_EVENTS))

    def take(self) -> bool:
        """Whether there have been any since the last call."""
        has_news = False
        while True:
            try:
                has_news |= struct.unpack("=4xH", self._events.recv(6))[0] in _DELETIONS
            except BlockingIOError:
                return has_news
            except OSError:  # There were too many for the kernel to say.
                return True
