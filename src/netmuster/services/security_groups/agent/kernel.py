"""Finds how this kernel can track what its bridges carry, and has it do so."""

import socket
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from netmuster.extensions import Machine, NetmusterError
from netmuster.services.security_groups.agent.tracking import BY_BR_NETFILTER, IN_THE_BRIDGE, Tracker

_SYSCTLS = Path("/proc/sys/net")
_FOR_ALL_BRIDGES = [_SYSCTLS / f"bridge/bridge-nf-call-{name}" for name in ("iptables", "ip6tables")]
_PROBE = 'table {} probe {{ chain c {{ ct direction reply {} "probe"; }}; }}'
_SHARES = 8


class Kernel:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._flagged: set[tuple[str, int]] = set()  # With the index, since a bridge that is made anew has no flags.

    @cached_property
    def tracker(self) -> Tracker:
        """A probe loads the modules that it needs."""
        for each in (IN_THE_BRIDGE, BY_BR_NETFILTER) if _FOR_ALL_BRIDGES[0].exists() else (IN_THE_BRIDGE,):
            with suppress(NetmusterError):
                self._machine.run("nft", "--check", "--file", "-", input=_PROBE.format(each.family, each.bridge))
                return each
        raise NetmusterError(
            "This kernel cannot track connections on a bridge. Install or load nf_conntrack_bridge and nft_meta_bridge."
        )

    def usual_budget(self) -> int:
        return int((_SYSCTLS / "netfilter/nf_conntrack_max").read_text()) // _SHARES

    def unflagged(self, bridges: Collection[str]) -> set[tuple[str, int]]:
        """Those whose packets br_netfilter has to be shown, and is not."""
        if not bridges or self.tracker is IN_THE_BRIDGE or all(int(it.read_text()) for it in _FOR_ALL_BRIDGES):
            return set()
        return {(name, index) for name in bridges if (index := _index_of(name))} - self._flagged

    def flag(self, bridges: set[tuple[str, int]]) -> None:
        for name, _ in bridges:
            self._set_flags(name, "1")
        self._flagged |= bridges

    def unflag(self, bridges: Collection[str]) -> None:
        for name in filter(_index_of, bridges):
            self._set_flags(name, "0")
        self._flagged = {each for each in self._flagged if each[0] not in bridges}

    def _set_flags(self, bridge: str, value: str) -> None:
        flags = "nf_call_iptables", value, "nf_call_ip6tables", value
        self._machine.run("ip", "link", "set", "dev", bridge, "type", "bridge", *flags)


def _index_of(device: str) -> int:
    with suppress(OSError):
        return socket.if_nametoindex(device)
    return 0
