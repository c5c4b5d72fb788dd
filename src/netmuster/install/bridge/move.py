"""Moves a NIC's addresses to a new bridge, and back if the machine is not reached as it was."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from netmuster.agent.firewalls.survey import legacy_tables
from netmuster.agent.linux.devices import Device, read_devices
from netmuster.agent.linux.programs import run
from netmuster.client.waiting import TimedOut, wait_for
from netmuster.install.bridge.firewall import check_firewall
from netmuster.install.bridge.ifupdown import Ifupdown
from netmuster.install.bridge.manager import Bridging, Manager, Refused
from netmuster.install.bridge.networkd import Networkd
from netmuster.install.bridge.reach import Reach
from netmuster.install.system import read, write
from netmuster.model.errors import NetmusterError
from netmuster.model.files import keep_copy

_MANAGERS: tuple[type[Ifupdown] | type[Networkd], ...] = (Ifupdown, Networkd)
# Not beside the originals, where ifupdown would read the copies too.
BACKUPS = Path("/var/backups/netmuster")


@dataclass(frozen=True)
class Move:
    it: Bridging
    manager: Manager
    files: dict[Path, str]
    reach: Reach

    def carry_out(self, timeout: float) -> None:
        originals = {path: (read(path), path.stat().st_mode & 0o777) for path in self.files if path.exists()}
        for path, (text, mode) in originals.items():
            keep_copy(backup := BACKUPS / path.relative_to("/"), "bridge")
            write(backup, text, mode)
        try:
            self.manager.leave_nic()
            for path, text in self.files.items():
                write(path, text, originals.get(path, ("", 0o644))[1])
            self.manager.enter_bridge()
            self._await(self.it.bridge, timeout, lambda: None)
        except Exception as error:
            raise NetmusterError(f"{error} {self._undo(originals, timeout)}") from None
        finally:
            os.sync()

    def _undo(self, originals: Mapping[Path, tuple[str, int]], timeout: float) -> str:
        """Each step is tried, whatever became of the one before."""
        nic = self.it.nic
        with suppress(NetmusterError):
            self.manager.leave_bridge()
        for path in reversed(self.files):
            with suppress(OSError):  # On a disk that cannot be written, it has not changed either.
                write(path, *originals[path]) if path in originals else path.unlink()
        with suppress(NetmusterError):
            self.manager.enter_nic()
        try:
            self._await(nic, timeout, lambda: self.reach.put_back(nic))
        except NetmusterError as error:
            with suppress(NetmusterError):
                self.reach.put_back(nic, awaits_leases=False)
            return f"The files are as they were, but: {error} A reboot sets {nic} up from them."
        return f"So all is undone, and {nic} is as it was."

    def _await(self, device: str, timeout: float, help: Callable[[], None]) -> None:
        missing: list[str] = []

        def is_whole() -> bool:
            help()
            missing[:] = self.reach.missing_from(device)
            if device != self.it.nic and not Path("/sys/class/net", device, "brif", self.it.nic).exists():
                missing.append(f"port {self.it.nic}")
            return not missing

        try:
            wait_for(is_whole, device, timeout)
        except TimedOut:
            raise NetmusterError(f"After {timeout:g} s, {device} has no {', no '.join(missing)}.") from None


def plan(nic: str, bridge: str) -> Move | None:
    """None if it is done already. This changes nothing."""
    devices = read_devices()
    if nic in devices and devices[nic].master == bridge and devices[bridge].kind == "bridge":
        if not any(each.manages(bridge) for each in _MANAGERS):
            raise Refused(
                f"{nic} is in {bridge}, which neither ifupdown nor systemd-networkd has set up.",
                "If you made it by hand, reboot and run this again.",
            )
        return None
    check_devices(nic, bridge, devices)
    _check_surroundings(nic, bridge)
    managers = [each for each in _MANAGERS if each.manages(nic)]
    if len(managers) != 1:
        which = "Both ifupdown and systemd-networkd have" if managers else "Neither ifupdown nor systemd-networkd has"
        raise Refused(f"{which} set {nic} up.")
    it = Bridging(nic, bridge, devices[nic].mac, devices[nic].mtu)
    manager = managers[0](it)
    return Move(it, manager, manager.files(), Reach.through(nic))


def check_devices(nic: str, bridge: str, devices: Mapping[str, Device]) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,14}", bridge):
        raise Refused(f"{bridge!r} cannot name a bridge.", "Use up to 15 letters, digits, - and _, as br0 does.")
    if nic not in devices:
        nics = ", ".join(name for name, it in devices.items() if not it.kind and name != "lo")
        raise Refused(f"There is no device {nic!r}.", f"This machine's NICs are: {nics or 'none'}.")
    device = devices[nic]
    if device.kind == "bridge":
        raise Refused(f"{nic} is a bridge already.", f"Give `install agent` --bridge PHYSNET:{nic}.")
    if device.master:
        raise Refused(f"{nic} is part of {device.master}.", "If that is a bridge, give it to `install agent`.")
    if bridge in devices:
        raise Refused(f"There is a device {bridge} already.", "Choose another --name.")
    if device.kind or nic == "lo":
        raise Refused(f"{nic} is a {device.kind or 'loopback'} device, and not a plain NIC.")
    if not device.routable_addresses:
        raise Refused(
            f"{nic} has no address, so it needs no bridge.", f"Give `install agent` --interface PHYSNET:{nic}."
        )


def _check_surroundings(nic: str, bridge: str) -> None:
    folder = Path("/sys/class/net", nic)
    if (folder / "wireless").exists() or int((folder / "type").read_text()) != 1:
        raise Refused(f"{nic} is not wired Ethernet, so it cannot be in a bridge.", "Use another NIC.")
    if upper := next(folder.glob("upper_*"), None):
        raise Refused(f"{upper.name.removeprefix('upper_')} is built on {nic}.")
    rules = run("nft", "--stateless", "list", "ruleset")
    for family in sorted({table.partition(" ")[0] for table in legacy_tables()}):
        rules += run(f"{family}tables-legacy-save")
    check_firewall(nic, bridge, rules)
