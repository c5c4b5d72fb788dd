"""Checks how near the machine is to those of the kernel's limits that a busy host meets first."""

import ctypes
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from netmuster.agent.fitness.finding import Finding
from netmuster.agent.linux.devices import Device

_NEAR, _CLEAR = 0.8, 0.7  # Two shares, so that a host that hovers is not well and unwell in turn.
_SPARE_INOTIFY = 8
_REMEDY = "Raise it with `sysctl -w` and in /etc/sysctl.d, or to the advised value with `netmuster install agent`."


@dataclass(frozen=True, slots=True)
class Limit:
    sysctl: str
    advised: int  # As in deploy/90-netmuster.conf.
    nearness: str


NEIGHBOURS = {
    cache: Limit(
        f"net.ipv{version}.neigh.default.gc_thresh3",
        65536,
        f"The table of IPv{version} neighbours, which all namespaces share, is nearly full.",
    )
    for cache, version in (("arp_cache", 4), ("ndisc_cache", 6))
}
BACKLOG = Limit("net.core.netdev_max_backlog", 16384, "A bridge has nearly more ports than a broadcast can reach.")
CONNECTIONS = Limit("net.netfilter.nf_conntrack_max", 1048576, "The table of tracked connections is nearly full.")
INOTIFY = Limit("fs.inotify.max_user_instances", 8192, "Root has hardly an inotify instance left, which daemons need.")
ALL = (*NEIGHBOURS.values(), BACKLOG, CONNECTIONS, INOTIFY)


class Limits:
    """One that the kernel does not show, as in a container, is passed over."""

    def __init__(self, proc: Path = Path("/proc")) -> None:
        self._proc = proc
        self._near: set[Limit] = set()

    def near(self, devices: Mapping[str, Device]) -> list[Finding]:
        """Their words hold no count, since each change of them is sent to the server."""
        ceilings, earlier = self._ceilings(), self._near
        self._near = {
            limit
            for limit, used in self._uses(devices, ceilings)
            if ceilings.get(limit) and used >= ceilings[limit] * (_CLEAR if limit in earlier else _NEAR)
        }
        return [
            Finding("limits", "fault", f"{it.nearness} {it.sysctl} is {ceilings[it]}. {_REMEDY}")
            for it in ALL
            if it in self._near
        ]

    def low(self) -> Iterator[Finding]:
        if low := [f"{it.sysctl} is {value}" for it, value in self._ceilings().items() if 0 < value < it.advised]:
            remedy = "`netmuster install agent` raises them, as does deploy/90-netmuster.conf in /etc/sysctl.d."
            yield Finding("limits", "warning", f"A busy host needs more: {', '.join(low)}. {remedy}")

    def _ceilings(self) -> dict[Limit, int]:
        found = {}
        for limit in ALL:
            with suppress(FileNotFoundError):
                found[limit] = self._read(limit.sysctl)
        return found

    def _uses(self, devices: Mapping[str, Device], ceilings: Mapping[Limit, int]) -> Iterator[tuple[Limit, int]]:
        for cache, limit in NEIGHBOURS.items():
            with suppress(FileNotFoundError):
                yield limit, int((self._proc / "net/stat" / cache).read_text().splitlines()[1].split()[0], 16)
        yield BACKLOG, max(Counter(it.master for it in devices.values() if it.master).values(), default=0)
        with suppress(FileNotFoundError):
            yield CONNECTIONS, self._read("net.netfilter.nf_conntrack_count")
        yield INOTIFY, 0 if _has_spare_inotify() else ceilings.get(INOTIFY, 0)

    def _read(self, sysctl: str) -> int:
        return int((self._proc / "sys" / sysctl.replace(".", "/")).read_text())


def _has_spare_inotify() -> bool:
    """The kernel shows no count of them."""
    with ExitStack() as taken:
        for _ in range(_SPARE_INOTIFY):
            if (instance := ctypes.CDLL(None).inotify_init1(os.O_CLOEXEC)) < 0:
                return False
            taken.callback(os.close, instance)
    return True
