"""What `netmuster port plug` was told to plug into. It makes what is missing, so it must not take a slip for a wish."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

from netmuster.agent.linux import guest_devices, netns
from netmuster.agent.linux.devices import read_devices
from netmuster.model.errors import NetmusterError


def find_namespace(given: str, port_name: str) -> str | int:
    """Its name, or else the id of a process that is in it, as `ip link` reads them."""
    if netns.exists(given):
        return given
    if given.isdigit():
        theirs = netns.path_of(process := int(given))
        if not theirs.exists():
            raise NetmusterError(f"There is no network namespace named {given}, and no process with that id.")
        if theirs.samefile(Path("/proc/self/ns/net")):
            raise NetmusterError(f"Process {given} is in the host's own network namespace, and so is no guest.")
        return process
    names = (path.name for path in netns.NAMESPACES.glob("*"))
    _refuse_near_miss("network namespace", given, port_name, names, f"ip netns add {given}")
    return given


def check_tap(given: str, port_name: str) -> None:
    if given not in (devices := read_devices()):
        free = (
            it.name for it in devices.values() if it.kind == "tun" and not (guest_devices.short_id(it) or it.master)
        )
        _refuse_near_miss("tap", given, port_name, free, f"ip tuntap add {given} mode tap")


def _refuse_near_miss(noun: str, given: str, port_name: str, names: Iterable[str], command: str) -> None:
    """The port's own name is no slip, and nor is web2 beside web1."""
    others = {name.lower(): name for name in names if _series(name) != _series(given)}
    if given != port_name and (close := get_close_matches(given.lower(), others, 1, 0.75)):
        raise NetmusterError(
            f"There is no {noun} {given}. Did you mean {others[close[0]]}? If not, make it first: `{command}`."
        )


def _series(name: str) -> str:
    return re.sub(r"\d+", "0", name)
