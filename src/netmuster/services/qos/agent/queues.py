"""Finds a place for our queues on a device, and leaves the operator's own queues and filters as they are.

A device has one root queue, and none for what arrives. Where ours cannot be that root, a filter takes the packets on a
detour through an ifb, which has the queue, and which then puts them back where they were.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from netmuster.extensions import NetmusterError
from netmuster.services.qos.agent.commands import HANDLE

Direction = Literal["ingress", "egress"]  # As the host sees it.

_HOOK = "ffff:"  # The handle of `ingress` and of `clsact`, which hold filters. A device can have one of the two.
_ALIAS, _LODGER = "netmuster-qos-", "/lodger"
_OUTGOING = "ifbq"
# The operator's filters for what leaves come first, since they are skipped when a packet comes back from an ifb.
_PREFERENCES = {"ingress": 0x6E6D, "egress": 0xFFFF}


@dataclass(frozen=True, slots=True)
class _Detour:
    ifb: str
    is_lodger: bool  # The queue that holds its filter was there before it.


class Queues:
    """All that it knows is in the kernel, so it takes over what an earlier run made."""

    def __init__(self, run: Callable[..., str]) -> None:
        self._run = run
        self._detours: dict[tuple[str, Direction], _Detour] = {}
        for link in json.loads(run("ip", "-json", "link", "show", "type", "ifb")):
            if (alias := link.get("ifalias", "")).startswith(_ALIAS):
                device, ifb = alias.removeprefix(_ALIAS).removesuffix(_LODGER), link["ifname"]
                direction: Direction = "egress" if ifb.startswith(_OUTGOING) else "ingress"
                self._detours[device, direction] = _Detour(ifb, alias.endswith(_LODGER))

    @property
    def diverted(self) -> set[str]:
        return {device for device, _ in self._detours}

    def in_force(self) -> dict[tuple[str, Direction], str]:
        """The kind of each of our queues, by the traffic that passes it."""
        found = self._qdiscs()
        hooked = {each["dev"] for each in found if each["handle"] == _HOOK}
        roots = {each["dev"]: each["kind"] for each in found if each["handle"] == HANDLE}
        beside = {way: roots.pop(it.ifb) for way, it in self._detours.items() if it.ifb in roots}
        direct: dict[tuple[str, Direction], str] = {(device, "egress"): kind for device, kind in roots.items()}
        return direct | {way: kind for way, kind in beside.items() if way[0] in hooked}

    def outlet(self, device: str) -> tuple[str, bool]:
        """The device whose root is to queue what leaves this one, and whether that root is ours already."""
        handles = self._handles(device)
        # The queues that the kernel gives by default have no handle, and come back by themselves.
        if (device, "egress") in self._detours or not (HANDLE in handles or handles <= {"0:", _HOOK}):
            index = Path("/sys/class/net", device, "ifindex").read_text().strip()
            known = self._detours.get((device, "egress"))
            self.divert(device, "egress", ifb := known.ifb if known else f"{_OUTGOING}{index}")
            return ifb, HANDLE in self._handles(ifb)
        return device, HANDLE in handles

    def vacate(self, device: str, direction: Direction) -> None:
        """The device may be gone already."""
        if detour := self._detours.get((device, direction)):
            if exists(device) and self._hook(device):
                self.tc(_deletions(device, direction, self._redirects(device, direction, detour.ifb, "*")))
                if not (detour.is_lodger or self._filters(device, "ingress") or self._filters(device, "egress")):
                    self.tc([f"qdisc del dev {device} handle {_HOOK} parent ffff:fff1"])
            self._batch("ip", [f"link del dev {detour.ifb}"] if exists(detour.ifb) else [])
            del self._detours[device, direction]
        elif direction == "egress" and exists(device) and HANDLE in self._handles(device):
            self.tc([f"qdisc del dev {device} root"])

    def vacate_all(self, is_spent: Callable[[str], bool]) -> None:
        for device, direction in self._detours.keys() | self.in_force().keys():
            if is_spent(device):
                self.vacate(device, direction)

    def divert(self, device: str, direction: Direction, ifb: str) -> None:
        for way in [way for way, it in self._detours.items() if it.ifb == ifb and way[0] != device]:
            self.vacate(*way)
        hook = self._hook(device)
        own = [it for (name, _), it in self._detours.items() if name == device]
        is_lodger = hook is not None and all(it.is_lodger for it in own)
        if direction == "egress" and hook == "ingress":
            if is_lodger:
                raise NetmusterError(
                    f"To shape {device} beside its own root queue takes a clsact queue, and its ingress queue is in "
                    "the way. Replace that by clsact, which takes the same filters."
                )
            self.vacate(device, "ingress")  # The caller diverts that again.
            hook = self._hook(device)

        alias = f"{_ALIAS}{device}{_LODGER if is_lodger else ''}"
        made = [] if exists(ifb) else [f"link add name {ifb} txqueuelen 1000 type ifb"]
        self._batch("ip", [*made, f"link set dev {ifb} alias {alias} addrgenmode none arp off"])
        self._detours[device, direction] = _Detour(ifb, is_lodger)
        self._batch("ip", [f"link set dev {ifb} up"])
        if hook is None:
            self.tc([f"qdisc add dev {device} {'clsact' if direction == 'egress' else 'ingress'}"])
        if not self._redirects(device, direction, ifb):
            everything = f"pref {_PREFERENCES[direction]} protocol all u32 match u32 0 0"
            redirect = f"filter add dev {device} {direction} {everything} action mirred egress redirect dev {ifb}"
            self.tc([*_deletions(device, direction, self._redirects(device, direction, "*")), redirect])

    def tc(self, lines: Iterable[str]) -> None:
        self._batch("tc", lines)

    def _redirects(self, device: str, direction: Direction, *targets: str) -> set[int]:
        """The preferences of the filters that lead to these. "*" is a device that was deleted."""
        return {
            each["pref"]
            for each in self._filters(device, direction)
            for action in each.get("options", {}).get("actions", ())
            if action.get("mirred_action") == "redirect" and action.get("to_dev") in targets
        }

    def _filters(self, device: str, direction: Direction) -> list[dict[str, Any]]:
        return list(json.loads(self._run("tc", "-json", "filter", "show", "dev", device, direction)))

    def _hook(self, device: str) -> str | None:
        return next((each["kind"] for each in self._qdiscs("dev", device) if each["handle"] == _HOOK), None)

    def _handles(self, device: str) -> set[str]:
        return {each["handle"] for each in self._qdiscs("dev", device)}

    def _qdiscs(self, *where: str) -> list[dict[str, str]]:
        return list(json.loads(self._run("tc", "-json", "qdisc", "show", *where)))

    def _batch(self, program: str, lines: Iterable[str]) -> None:
        if script := "".join(f"{line}\n" for line in lines):
            self._run(program, "-batch", "-", input=script)


def exists(device: str) -> bool:
    return Path("/sys/class/net", device).exists()


def _deletions(device: str, direction: Direction, preferences: Iterable[int]) -> list[str]:
    return [f"filter del dev {device} {direction} pref {preference}" for preference in preferences]
