"""systemd-networkd, by itself or under netplan. The bridge gets a copy of the NIC's file, and no file is edited.

netplan cannot take an address away in a later file, and cloud-init writes its own file anew. So ours are networkd's.
"""

import re
import socket
from pathlib import Path

from netmuster.agent.linux.programs import run
from netmuster.install.bridge.manager import Bridging, Refused

_FOLDER = Path("/etc/systemd/network")
_FIRST = "0-netmuster"  # A device takes the first file that matches it, by name, and this comes before "00".


class Networkd:
    def __init__(self, bridging: Bridging) -> None:
        self._it = bridging

    @staticmethod
    def manages(device: str) -> bool:
        is_seen = Path(f"/run/systemd/netif/links/{socket.if_nametoindex(device)}").exists()
        return is_seen and bool(re.search(r"State: .*\((?!unmanaged)", status := _status(device)) and _source(status))

    def files(self) -> dict[Path, str]:
        status = _status(self._it.nic)
        name = Path(_source(status)).name
        return written(self._it, status, run("systemd-analyze", "cat-config", f"systemd/network/{name}"))

    def leave_nic(self) -> None:
        pass

    def enter_bridge(self) -> None:
        run("networkctl", "reload")

    def leave_bridge(self) -> None:
        # A networkd that sees the NIC leave a bridge often loses its IPv6 routes. One that starts afresh does not.
        run("systemctl", "stop", "systemd-networkd.socket", "systemd-networkd.service")
        run("ip", "link", "set", "dev", self._it.nic, "down", "nomaster", "addrgenmode", "eui64")
        run("ip", "link", "delete", "dev", self._it.bridge)

    def enter_nic(self) -> None:
        run("systemctl", "start", "systemd-networkd.service")
        # It removes addresses that it did not add, so the ones that were added by hand must go back after it is done.
        run("/lib/systemd/systemd-networkd-wait-online", f"--interface={self._it.nic}", "--timeout=45")


def written(it: Bridging, status: str, configuration: str) -> dict[Path, str]:
    """From what `networkctl status` says of the NIC, and its file with the drop-ins."""
    source = _source(status)
    if Path(source).name <= f"{_FIRST}-{it.nic}.network":
        raise Refused(f"{source} would come before netmuster's files.", "Give it a name that starts with 10.")
    _, *sections = re.split(r"^(?=[ \t]*\[)", re.sub(r"(?m)^[ \t]*[#;].*\n?", "", configuration), flags=re.MULTILINE)
    kept = [section.strip() for section in sections if not section.lstrip().startswith("[Match]")]
    if any(section.startswith("[SR-IOV]") for section in kept):
        raise Refused(f"{source} has an [SR-IOV] section, which does not hold for a bridge.")
    # A DHCP server knows the machine by this number, which networkd would work out afresh for the bridge.
    if iaid := re.search(r"IAID: ?0x([0-9a-f]+)", status):
        kept += [f"[{section}]\nIAID={int(iaid[1], 16)}" for section in ("DHCPv4", "DHCPv6")]
    mtu = f"[Link]\nMTUBytes={it.mtu}\n\n" if it.mtu != 1500 else ""  # One that DHCP gives reaches the bridge alone.
    note = f"# {it.bridge} has taken over from {it.nic}, and {source} no longer applies to that. Edit this file."
    return {
        _FOLDER / f"{_FIRST}-{it.bridge}.netdev": (
            f"[NetDev]\nName={it.bridge}\nKind=bridge\nMACAddress={it.mac}\n\n[Bridge]\nSTP=no\n"
        ),
        _FOLDER / f"{_FIRST}-{it.bridge}.network": "\n\n".join([f"{note}\n[Match]\nName={it.bridge}", *kept]) + "\n",
        _FOLDER / f"{_FIRST}-{it.nic}.network": f"[Match]\nName={it.nic}\n\n{mtu}[Network]\nBridge={it.bridge}\n",
    }


def _status(device: str) -> str:
    return run("networkctl", "status", "--full", "--lines=0", device)


def _source(status: str) -> str:
    found = re.search(r"Network File: (/.*)", status)
    return found[1] if found else ""
