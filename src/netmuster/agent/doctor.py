"""Looks for what would keep an agent from working on this machine. It changes nothing."""

import http.client
import json
import os
import shutil
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from netmuster.agent.identity import Contact, tls_context
from netmuster.agent.linux import programs
from netmuster.agent.linux.links import Link, read_links
from netmuster.agent.linux.machine import require_privileges
from netmuster.agent.overlay.physical import check_mappings
from netmuster.agent.overlay.vxlan import UDP_PORT
from netmuster.model.errors import NetmusterError
from netmuster.model.settings import Settings

_MOST_SKEW_SECONDS = 30
_DROPS = ({"drop"}, {"reject"})
_NAT = "table inet t { chain c { type nat hook postrouting priority 100; ct state new snat ip to 192.0.2.1; }; }"
_FILTER = "table bridge t { set s { type ifname . ipv4_addr; flags interval; }; }"
_QUEUES = "ip link add name t type ifb && tc qdisc add dev t root htb && tc qdisc add dev t ingress"
# Each is tried in a namespace of its own: the modules that it takes, whether it is vital, and a script.
_FEATURES = {
    "bridges": ("bridge and veth", True, "ip link add name t type bridge && ip link add name u type veth"),
    "VXLAN": ("vxlan", True, "ip link add name t type vxlan id 1 dstport 4789"),
    "NAT": ("nft_nat and nft_ct", True, f"nft '{_NAT}'"),
    "bridge filters": ("nf_tables_bridge", True, f"nft '{_FILTER}'"),
    "QoS": ("ifb, sch_htb and sch_ingress", False, _QUEUES),
    "VLANs": ("8021q", False, "ip link add name u type veth && ip link add name t link u type vlan id 1"),
}
_GRE = ("ip_gre", True, "ip link add name t type gretap remote 192.0.2.1")


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    result: Literal["ok", "warning", "fault"]
    detail: str  # For a warning or a fault, it ends with the remedy.


def examine(settings: Settings, needed: Sequence[str], contact: Contact | None) -> Iterator[Finding]:
    try:
        programs.require(["ip", "bridge", "tc", "nft", *needed])
        yield Finding("programs", "ok", "All are installed.")
    except NetmusterError as error:
        yield Finding("programs", "fault", str(error))
    try:
        require_privileges()
        yield Finding("privileges", "ok", "It may change this machine's network.")
    except NetmusterError as error:
        yield Finding("privileges", "fault", str(error))
    source = yield from _server(contact)
    for name, check in (("kernel", _kernel(settings)), ("mtu", _devices(settings, source)), ("firewall", _firewall())):
        try:
            yield from check
        except NetmusterError as error:
            yield Finding(name, "warning", f"Not checked: {error} Mend the faults above first.")


def _kernel(settings: Settings) -> Iterator[Finding]:
    apart = ("--net",) if os.geteuid() == 0 else ("--user", "--map-root-user", "--net")
    programs.run("unshare", *apart, programs.locate("ip"), "link")
    features = _FEATURES | ({"GRE": _GRE} if settings.midonet.tunnel_protocol == "gre" else {})
    present = []
    for name, (modules, is_vital, script) in features.items():
        try:
            programs.run("unshare", *apart, "env", f"PATH={programs.SEARCH_PATH}", "sh", "-c", script)
            present.append(name)
        except programs.ProgramFailed:
            yield Finding("kernel", "fault" if is_vital else "warning", f"It has no {name}. Install or load {modules}.")
    yield Finding("kernel", "ok", f"It has {', '.join(present) or 'none of what is needed'}.")


def _server(contact: Contact | None) -> Generator[Finding, None, str | None]:
    """Returns the address from which this machine reaches it."""
    if contact is None:
        yield Finding("server", "warning", "This machine has not joined one. To try the way there, give --join TOKEN.")
        return None
    source = None
    for url in contact.urls:
        place = urlsplit(url)
        connection = http.client.HTTPConnection(place.netloc, timeout=3)
        if place.scheme == "https":
            connection = http.client.HTTPSConnection(place.netloc, timeout=3, context=tls_context(contact.ca))
        try:
            connection.request("GET", "/healthz")
            source = connection.sock.getsockname()[0]
            skew = time.time() - parsedate_to_datetime(connection.getresponse().headers["date"]).timestamp()
        except (OSError, ValueError, http.client.HTTPException) as error:
            remedy = f"Start the server, open TCP port {place.port} on its machine, or correct its --advertise."
            yield Finding("server", "fault", f"Cannot reach {url}: {error}. {remedy}")
            continue
        finally:
            connection.close()
        yield Finding("server", "ok", f"{url} answers.")
        if abs(skew) > _MOST_SKEW_SECONDS:
            yield Finding("clock", "warning", f"It is {skew:+.0f} s from the server's. Run `timedatectl set-ntp true`.")
        else:
            yield Finding("clock", "ok", "It agrees with the server's.")
    return source


def _devices(settings: Settings, source: str | None) -> Iterator[Finding]:
    links, needed = read_links(), settings.default.global_physnet_mtu
    try:
        check_mappings(settings.linux_bridge, links)
    except NetmusterError as error:
        yield Finding("mappings", "fault", str(error))
    if (device := _underlay(links.values(), str(settings.vxlan.local_ip or source))) is None:
        yield Finding("mtu", "warning", "No device has an IPv4 address for tunnels. Give one an address.")
    elif device.mtu < needed:
        remedy = f"Raise it, or set [DEFAULT] global_physnet_mtu = {device.mtu} on the server."
        yield Finding("mtu", "fault", f"{device.name} has an MTU of {device.mtu}, and tunnels need {needed}. {remedy}")
    else:
        yield Finding("mtu", "ok", f"{device.name} has {device.mtu}, and tunnels need {needed}.")


def _underlay(links: Iterable[Link], address: str) -> Link | None:
    usable = [link for link in links if link.name != "lo" and any("." in each for each in link.addresses)]
    return min(usable, key=lambda link: address not in link.bare_addresses, default=None)


def _firewall() -> Iterator[Finding]:
    """It reads the chains' policies, and looks for the exceptions by name. It cannot follow every rule."""
    listed = json.loads(programs.run("nft", "--json", "list", "ruleset"))["nftables"]
    text, closed = programs.run("nft", "list", "ruleset"), _closed_hooks(listed)
    if shutil.which("iptables-legacy-save", path=programs.SEARCH_PATH) and Path("/proc/net/ip_tables_names").exists():
        text += (legacy := programs.run("iptables-legacy-save"))
        closed |= {hook: "iptables-legacy" for hook in ("input", "forward") if f":{hook.upper()} DROP" in legacy}
    foreign = "\n".join(line for line in text.splitlines() if "@peers" not in line and "@th," not in line)
    bridged = Path("/proc/sys/net/bridge/bridge-nf-call-iptables")
    faults = []
    if "input" in closed and str(UDP_PORT) not in foreign:
        faults.append(
            f"{closed['input']} drops what comes in. Allow UDP port {UDP_PORT} and pings from the other hosts."
        )
    if "forward" in closed and "brq" not in foreign and bridged.exists() and bridged.read_text().strip() == "1":
        faults.append(
            f"{closed['forward']} drops what is forwarded, as Docker has it do, and sees bridged traffic too. Run "
            "`sysctl net.bridge.bridge-nf-call-iptables=0`, or `iptables -I DOCKER-USER -i brq+ -j ACCEPT`."
        )
    yield from (Finding("firewall", "fault", fault) for fault in faults)
    if not faults:
        yield Finding("firewall", "ok", "No rule was found that drops tunnels or bridged traffic.")


def _closed_hooks(listed: list[dict[str, Any]]) -> dict[str, str]:
    """By hook, a table whose chain there drops by policy, or ends with a rule that drops everything."""
    rules = (each["rule"] for each in listed if "rule" in each)
    last = {(it["family"], it["table"], it["chain"]): {key for part in it["expr"] for key in part} for it in rules}
    return {
        it["hook"]: f"The table {it['family']} {it['table']}"
        for it in (each["chain"] for each in listed if "hook" in each.get("chain", ()))
        if it["family"] in ("ip", "inet")
        and (
            it.get("policy") == "drop"
            or last.get((it["family"], it["table"], it["name"]), set()) - {"counter"} in _DROPS
        )
    }
