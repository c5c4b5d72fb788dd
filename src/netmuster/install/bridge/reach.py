"""The addresses and routes by which a machine is reached through one device."""

import json
import socket
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from netmuster.agent.linux.programs import ProgramFailed, run

_DISCARD_PORT = 9


@dataclass(frozen=True)
class Reach:
    # Each as the words of an `ip ... replace`, less the device, with whether it may have been set by hand.
    parts: dict[str, bool]
    gateways: frozenset[str]  # Of its default routes.

    @classmethod
    def through(cls, device: str) -> Self:
        addresses = [each for link in _ip("address", "show", "dev", device) for each in link["addr_info"]]
        parts = {
            f"address {it['local']}/{it['prefixlen']}": not it.keys() & {"dynamic", "mngtmpaddr"}
            for it in addresses
            if it["scope"] == "global" and not it.keys() & {"temporary", "deprecated"}
        }
        gateways = set()
        for family, everything in (("-4", "0.0.0.0/0"), ("-6", "::/0")):
            for route in _ip(family, "route", "show", "table", "all"):
                for hop in route.get("nexthops", [route]):
                    if hop.get("dev") != device or route.get("protocol") == "kernel" or "type" in route:
                        continue
                    via = f" via {hop['gateway']}" if "gateway" in hop else ""
                    table = f" table {route['table']}" if "table" in route else ""
                    is_fixed = "protocol" not in route  # networkd marks its own, and would not take ours for them.
                    parts[f"route {route['dst'].replace('default', everything)}{via}{table}"] = is_fixed
                    if via and route["dst"] == "default":
                        gateways.add(hop["gateway"])
        return cls(parts, frozenset(gateways))

    def missing_from(self, device: str) -> list[str]:
        try:
            now = self.through(device)
        except ProgramFailed:
            return ["device"]
        missing = [part for part in self.parts if part not in now.parts]
        if missing or not self.gateways or any(answers(it, device) for it in sorted(self.gateways)):
            return missing  # One answer proves the way out. Another gateway may have been dead before.
        return [f"answer from {' or '.join(sorted(self.gateways))}"]

    def put_back(self, device: str, awaits_leases: bool = True) -> None:
        """What no network manager would: that which was added by hand.

        An IPv4 address that came before a leased one would take its place as the machine's source address.
        """
        now = self.through(device)
        lost = (part for part, is_fixed in self.parts.items() if not is_fixed and part not in now.parts)
        if awaits_leases and any(part.startswith("address") and ":" not in part for part in lost):
            return
        for part in (part for part, is_fixed in self.parts.items() if is_fixed and part not in now.parts):
            kind, *words = part.split()
            with suppress(ProgramFailed):  # The caller looks at what is still missing.
                run("ip", kind, "add", *words, "dev", device)


def answers(neighbour: str, device: str) -> bool:
    """By ARP or neighbour discovery, which no gateway filters. The datagram only has the kernel ask."""
    with (
        socket.socket(socket.AF_INET6 if ":" in neighbour else socket.AF_INET, socket.SOCK_DGRAM) as prompt,
        suppress(OSError),
    ):
        prompt.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device.encode())
        prompt.sendto(b"", (neighbour, _DISCARD_PORT))
    return any("lladdr" in entry for entry in _ip("neighbour", "show", neighbour, "dev", device))


def _ip(*words: str) -> Any:
    return json.loads(run("ip", "-json", *words))
