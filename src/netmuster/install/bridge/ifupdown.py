"""ifupdown, which Debian's installer sets up. The NIC's stanzas become the bridge's."""

import glob
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from netmuster.agent.linux.programs import ProgramFailed, require, run
from netmuster.install.bridge.manager import Bridging, Refused
from netmuster.install.system import read

_INTERFACES = Path("/etc/network/interfaces")
_STATE = Path("/run/network/ifstate")
_LEASES = Path("/var/lib/dhcp")
_STANZA = re.compile(r"iface|mapping|auto|allow-.*|rename|source(-directory)?|no-auto-down|no-scripts")
_FOR_HARDWARE = re.compile(r"(link|ethernet|offload|hardware|driver|bridge|bond|ovs)[-_].*")


class Ifupdown:
    def __init__(self, bridging: Bridging) -> None:
        self._it = bridging
        self._scope = f"netmuster-ifup-{bridging.bridge}.scope"

    @staticmethod
    def manages(device: str) -> bool:
        return _STATE.exists() and f"{device}={device}" in _STATE.read_text().split()

    def files(self) -> dict[Path, str]:
        require(["brctl"])
        if run("systemctl", "show", "--value", "--property=UnitFileState", "networking.service").strip() != "enabled":
            raise Refused("networking.service is not enabled, so no boot would make the bridge.", "Enable it.")
        return leases(self._it, _LEASES) | rewritten(self._it, _INTERFACES)

    def leave_nic(self) -> None:
        run("ifdown", self._it.nic)
        run("ip", "address", "flush", "dev", self._it.nic)

    def enter_bridge(self) -> None:
        # In a scope, its DHCP client outlives this login, and can be ended while it still waits for a lease.
        run("systemd-run", "--quiet", "--collect", "--scope", f"--unit={self._scope}", "ifup", self._it.bridge)

    def leave_bridge(self) -> None:
        for command in (
            ("systemctl", "stop", self._scope),
            ("ifdown", "--force", "--ignore-errors", self._it.bridge),
            ("ip", "link", "delete", "dev", self._it.bridge),
        ):
            with suppress(ProgramFailed):  # It may not have come that far.
                run(*command)

    def enter_nic(self) -> None:
        run("ip", "link", "set", "dev", self._it.nic, "down", "addrgenmode", "eui64")  # bridge-utils turned that off.
        run("systemd-run", "--quiet", "--collect", "--scope", "ifup", "--force", self._it.nic)


def leases(it: Bridging, folder: Path) -> dict[Path, str]:
    """They hold the id by which the DHCP server knows this machine. With a new one it would get another address."""
    return {
        folder / f"{client}.{it.bridge}.leases": old.read_text().replace(f'"{it.nic}";', f'"{it.bridge}";')
        for client in ("dhclient", "dhclient6")
        if (old := folder / f"{client}.{it.nic}.leases").exists()
    }


def rewritten(it: Bridging, main: Path) -> dict[Path, str]:
    """Of `main` and the files that it takes in, those that change."""
    texts: dict[Path, str] = {}
    changed, is_nics, is_bridged = set(), False, False
    for path, line in _lines(main.resolve(), set()):
        words, new = _words(line), line
        if words and _STANZA.fullmatch(words[0]):
            is_nics = words[:2] == ["iface", it.nic]
        if words[:2] == ["iface", it.nic] and len(words) == 4:
            new = f"iface {it.bridge} {words[2]} {words[3]}\n"
            if not is_bridged:
                new, is_bridged = f"auto {it.bridge}\n{new}{_options(it)}", True
        elif words[:1] in (["auto"], ["allow-auto"], ["allow-hotplug"]) and it.nic in words:
            others = [word for word in words if word != it.nic]
            _check(it, path, others, is_nics)
            new = " ".join(others) + "\n" if others[1:] else ""
        else:
            _check(it, path, words, is_nics)
        texts[path] = texts.get(path, "") + new
        if new != line:
            changed.add(path)
    if not is_bridged:
        raise Refused(f"{main} has no stanza for {it.nic}.")
    for path in changed:
        if path.is_relative_to("/run") or "cloud-init" in path.name:
            raise Refused(f"{path} is written by another program, which would undo the bridge.")
    return {path: text for path, text in texts.items() if path in changed}


def _options(it: Bridging) -> str:
    options = [f"bridge_ports {it.nic}", f"bridge_hw {it.mac}", "bridge_stp off", "bridge_fd 0", "bridge_waitport 60"]
    if it.mtu != 1500:  # One that DHCP gives would now reach the bridge alone.
        options.append(f"post-up ip link set dev {it.nic} mtu {it.mtu}")
    return "".join(f"    {option}\n" for option in options)


def _check(it: Bridging, path: Path, words: list[str], is_nics: bool) -> None:
    """A line that stays as it is must mean the same afterwards."""
    line = " ".join(words)
    if not words or words[0].startswith("source"):
        return
    for name in (it.nic, it.bridge):
        if re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", line):
            raise Refused(f"{path} names {name} in `{line}`, which may not hold for a bridge.")
    if words[0] == "mapping" or (is_nics and _FOR_HARDWARE.fullmatch(words[0])):
        raise Refused(f"{path} has `{line}`, which may not hold for a bridge.")


def _lines(path: Path, seen: set[Path]) -> Iterator[tuple[Path, str]]:
    """In the order in which ifupdown reads them, each with its continuations."""
    if path in seen or not path.is_file():
        return
    seen.add(path)
    for line in re.findall(r"[ \t]*#.*\n?|(?:.*\\\n)*.+\n?|\n", read(path)):
        yield path, line
        keyword, *patterns = _words(line) or [""]
        for pattern in patterns if keyword in ("source", "source-directory") else ():
            found = sorted(map(Path, glob.glob(str(path.parent / pattern))))  # noqa: PTH207
            if keyword == "source-directory":
                found = [it for folder in found for it in sorted(folder.glob("*")) if re.fullmatch(r"[\w-]+", it.name)]
            for each in found:
                yield from _lines(each.resolve(), seen)


def _words(line: str) -> list[str]:
    return [] if line.lstrip().startswith("#") else line.replace("\\\n", "").split()
