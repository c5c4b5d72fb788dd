"""What `netmuster port plug` was told to plug into. It makes what is missing, so it must not take a slip for a wish."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

from netmuster.agent.linux import guest_devices, netns, programs
from netmuster.agent.linux.devices import read_devices
from netmuster.model.errors import NetmusterError


class Target:
    """A namespace, by its name or by a process, or else a tap."""

    def __init__(self, namespace: str | None, pid: int | None, tap: str | None) -> None:
        for name, longest in ((namespace, 200), (tap, 15)):
            if name is not None:
                guest_devices.check_name(name, longest)
        self.namespace: str | int | None = pid or namespace
        self.notes: list[str] = []
        self._tap = tap or ""

    def resolve(self, port_name: str) -> None:
        if isinstance(self.namespace, int):
            _check_process(self.namespace, f"There is no process with the id {self.namespace}.")
        elif self.namespace:
            self.namespace = _find_namespace(self.namespace, port_name)
        else:
            _check_tap(self._tap, port_name)

    @contextmanager
    def plugged(self, port_id: str, mac: str, mtu: int) -> Iterator[str]:
        """Yields the name of the guest's device. If the block fails, what was made is taken away again."""
        namespace, was_plugged = self.namespace, guest_devices.device_of(port_id) is not None
        is_new = isinstance(namespace, str) and not netns.exists(namespace)
        try:
            if namespace is None:
                guest_devices.plug_tap(port_id, self._tap)
            yield self._tap if namespace is None else guest_devices.plug_namespace(port_id, mac, mtu, namespace)
        except NetmusterError:
            if not was_plugged:
                guest_devices.unplug(port_id)
            if is_new and netns.exists(str(namespace)):
                programs.run("ip", "netns", "del", str(namespace))
            raise
        if is_new:
            self.notes.append(f"There was no network namespace {namespace}, so it has been made, with nothing in it.")


def _find_namespace(given: str, port_name: str) -> str | int:
    """Its name, or else the id of a process that is in it, as `ip link` reads them."""
    if netns.exists(given):
        return given
    if given.isdigit():
        _check_process(int(given), f"There is no network namespace named {given}, and no process with that id.")
        return int(given)
    names = (path.name for path in netns.NAMESPACES.glob("*"))
    _refuse_near_miss("network namespace", given, port_name, names, f"ip netns add {given}")
    return given


def _check_process(pid: int, if_missing: str) -> None:
    if not (theirs := netns.path_of(pid)).exists():
        raise NetmusterError(if_missing)
    if theirs.samefile(Path("/proc/self/ns/net")):
        raise NetmusterError(f"Process {pid} is in the host's own network namespace, and so is no guest.")


def _check_tap(given: str, port_name: str) -> None:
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
