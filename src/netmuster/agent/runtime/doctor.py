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
from typing import Literal
from urllib.parse import urlsplit

from netmuster.agent.linux import programs
from netmuster.agent.linux.devices import Device, read_devices
from netmuster.agent.linux.foreign_rules import Ruleset, packet
from netmuster.agent.linux.machine import require_privileges
from netmuster.agent.overlay.physical import check_mappings
from netmuster.agent.runtime.identity import Contact, tls_context
from netmuster.model.errors import NetmusterError
from netmuster.model.names import VXLAN_PORT
from netmuster.model.settings import Settings

_MOST_SKEW_SECONDS = 30
_NAT = "table inet t { chain c { type nat hook postrouting priority 100; ct state new snat ip to 192.0.2.1; }; }"
_FILTER = "table bridge t { set s { type ifname . ipv4_addr; flags interval; }; }"
_TRACKING = 'table bridge t { chain c { ct direction reply meta ibrname "t"; }; }'
_BR_NETFILTER = Path("/proc/sys/net/bridge/bridge-nf-call-iptables")
_BUDGETS = (
    "table inet t { ct timeout o { protocol tcp; l3proto ip; policy = { close: 5 }; }; "
    "chain c { numgen inc mod 2 0 ct count over 9 limit rate 9/second; }; }"
)
_QUEUES = "ip link add name t type ifb && tc qdisc add dev t root htb && tc qdisc add dev t ingress"
# Each is tried in a namespace of its own: the modules that it takes, whether it is vital, and a script.
_FEATURES = {
    "bridges": ("bridge and veth", True, "ip link add name t type bridge && ip link add name u type veth"),
    "VXLAN": ("vxlan", True, "ip link add name t type vxlan id 1 dstport 4789"),
    "NAT": ("nft_nat and nft_ct", True, f"nft '{_NAT}'"),
    "bridge filters": ("nf_tables_bridge", True, f"nft '{_FILTER}'"),
    "tracking on bridges": ("nf_conntrack_bridge", True, f"nft '{_TRACKING}' || test -e {_BR_NETFILTER}"),
    "limits on connections": ("nft_connlimit, nft_limit and nft_numgen", True, f"nft '{_BUDGETS}'"),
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
    for name, check in (
        ("kernel", _kernel(settings)),
        ("mtu", _devices(settings, source)),
        ("firewall", _firewall(settings)),
    ):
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
        remedy = "Give the agent's --state-dir or, before it has joined, --join TOKEN."
        yield Finding("server", "warning", f"None is known, so it and the clock were not checked. {remedy}")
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
    devices, needed = read_devices(), settings.default.global_physnet_mtu
    try:
        check_mappings(settings.linux_bridge, devices)
    except NetmusterError as error:
        yield Finding("mappings", "fault", str(error))
    if (device := _underlay(devices.values(), str(settings.vxlan.local_ip or source))) is None:
        yield Finding("mtu", "warning", "No device has an IPv4 address for tunnels. Give one an address.")
    elif device.mtu < needed:
        remedy = f"Raise it, or set [DEFAULT] global_physnet_mtu = {device.mtu} on the server."
        yield Finding("mtu", "fault", f"{device.name} has an MTU of {device.mtu}, and tunnels need {needed}. {remedy}")
    else:
        yield Finding("mtu", "ok", f"{device.name} has {device.mtu}, and tunnels need {needed}.")


def _underlay(devices: Iterable[Device], address: str) -> Device | None:
    usable = [device for device in devices if device.name != "lo" and any("." in each for each in device.addresses)]
    return min(usable, key=lambda device: address not in device.bare_addresses, default=None)


def _firewall(settings: Settings) -> Iterator[Finding]:
    ruleset = Ruleset(json.loads(programs.run("nft", "--json", "list", "ruleset"))["nftables"])
    legacy = ""
    if shutil.which("iptables-legacy-save", path=programs.SEARCH_PATH) and Path("/proc/net/ip_tables_names").exists():
        legacy = programs.run("iptables-legacy-save")
    is_gre, ping = settings.midonet.tunnel_protocol == "gre", packet("icmp", 1)
    tunnels = (
        {"IP protocol 47": packet("gre", 47)} if is_gre else {f"UDP port {VXLAN_PORT}": packet("udp", 17, VXLAN_PORT)}
    )
    findings = [
        Finding("firewall", "fault", f"{table} drops what hosts need. Allow {name} from the other hosts.")
        for name, needed in (tunnels | {"pings": ping}).items()
        if (table := ruleset.dropper("input", needed))
    ]
    if ":INPUT DROP" in legacy:
        remedy = f"See that it allows {min(tunnels)} and pings from the other hosts."
        findings.append(Finding("firewall", "warning", f"iptables-legacy drops what it has no rule for. {remedy}"))
    table = "iptables-legacy" if ":FORWARD DROP" in legacy and "brq" not in legacy else ruleset.dropper("forward", ping)
    if table and _BR_NETFILTER.exists() and (commands := _remedy_for_bridged_traffic()):
        fault = f"{table} drops what is forwarded, as Docker has it do, and sees bridged traffic too. Run {commands}."
        findings.append(Finding("firewall", "fault", fault))
    yield from findings or [
        Finding("firewall", "ok", "No rule was found that drops tunnels, pings or bridged traffic.")
    ]


def _remedy_for_bridged_traffic() -> str | None:
    exception = "`iptables -I DOCKER-USER -i brq+ -j ACCEPT`"
    try:
        programs.run("nft", "--check", _TRACKING)
    except programs.ProgramFailed:  # Tracking guests' connections then takes br_netfilter, whatever the sysctl says.
        return exception
    return f"`sysctl net.bridge.bridge-nf-call-iptables=0`, or {exception}" if int(_BR_NETFILTER.read_text()) else None
