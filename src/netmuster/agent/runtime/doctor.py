"""Looks for what would keep an agent from working on this machine. It changes nothing."""

import http.client
import os
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

from msgspec import json

from netmuster.agent.firewalls.survey import BR_NETFILTER, Outline
from netmuster.agent.firewalls.visibility import TRACKING, shown_versions
from netmuster.agent.fitness import filters, mappings, uplinks, versions
from netmuster.agent.fitness.finding import Finding
from netmuster.agent.fitness.inspector import SETUP_NOTE
from netmuster.agent.fitness.limits import Limits
from netmuster.agent.linux import programs
from netmuster.agent.linux.devices import Device, read_devices
from netmuster.agent.linux.guest_devices import HOST_FILE
from netmuster.agent.linux.machine import LinuxMachine, require_privileges
from netmuster.agent.overlay import wireguard
from netmuster.agent.runtime.identity import Contact, tls_context
from netmuster.agent.runtime.roles import oldest_programs_of, programs_of
from netmuster.extensions.agent.role import Role
from netmuster.model.errors import NetmusterError
from netmuster.model.settings import Settings
from netmuster.model.tunnel_setup import CLEAR, TunnelSetup

_MOST_SKEW_SECONDS = 30
_NAT = "table inet t { chain c { type nat hook postrouting priority 100; ct state new snat ip to 192.0.2.1; }; }"
_FILTER = "table bridge t { set s { type ifname . ipv4_addr; flags interval; }; }"
_BUDGETS = (
    "table inet t { ct timeout o { protocol tcp; l3proto ip; policy = { close: 5 }; }; "
    "chain c { numgen inc mod 2 0 ct count over 9 limit rate 9/second; }; }"
)
_RELAY = "table netdev t { chain c { fwd ip to 192.0.2.1 device lo; }; }"
_RULES = "ip -4 rule add from 192.0.2.1 table 9 && { ! test -e /proc/net/if_inet6 || ip -6 rule add table 9; }"
_QUEUES = "ip link add name t type ifb && tc qdisc add dev t root htb && tc qdisc add dev t ingress"
# Each is tried in a namespace of its own: the modules that it takes, whether it is vital, and a script.
_FEATURES = {
    "bridges": ("bridge and veth", True, "ip link add name t type bridge && ip link add name u type veth"),
    "VXLAN": ("vxlan", True, "ip link add name t type vxlan id 1 dstport 4789"),
    "NAT": ("nft_nat and nft_ct", True, f"nft '{_NAT}'"),
    "bridge filters": ("nf_tables_bridge", True, f"nft '{_FILTER}'"),
    "tracking on bridges": ("nf_conntrack_bridge", True, f"nft '{TRACKING}' || test -e {BR_NETFILTER}"),
    "limits on connections": ("nft_connlimit, nft_limit and nft_numgen", True, f"nft '{_BUDGETS}'"),
    "policy routing": ("a kernel with CONFIG_IP_MULTIPLE_TABLES and CONFIG_IPV6_MULTIPLE_TABLES", True, _RULES),
    "QoS": ("ifb, sch_htb and sch_ingress", False, _QUEUES),
    "relays for pools that move": ("nft_fwd_netdev", False, f"nft '{_RELAY}'"),
    "VLANs": ("8021q", False, "ip link add name u type veth && ip link add name t link u type vlan id 1"),
}
_GRE = ("ip_gre", True, "ip link add name t type gretap remote 192.0.2.1")


def examine(settings: Settings, roles: Sequence[type[Role[Any]]], contact: Contact | None) -> Iterator[Finding]:
    try:
        programs.require(["ip", "bridge", "tc", "nft", *programs_of(roles, settings)])
        yield Finding("programs", "ok", "All are installed.")
    except NetmusterError as error:
        yield Finding("programs", "fault", str(error))
    yield from versions.check(oldest_programs_of(roles, settings))
    try:
        require_privileges()
        yield Finding("privileges", "ok", "It may change this machine's network.")
    except NetmusterError as error:
        yield Finding("privileges", "fault", str(error))
    source = yield from _server(contact)
    for name, check in (
        ("kernel", _kernel(settings)),
        ("encryption", _encryption(settings)),
        ("uplinks", _uplinks(settings)),
        ("mtu", _devices(settings, source)),
        ("limits", _limits()),
        ("firewall", _firewall(settings, source)),
    ):
        try:
            yield from check
        except (NetmusterError, OSError) as error:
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


def _setup(settings: Settings) -> tuple[TunnelSetup, bool]:
    """The fleet's, and whether that is known. A host that has not joined is taken to be for a new fleet."""
    if note := LinuxMachine(settings).recall(SETUP_NOTE):
        setup = json.decode(note, type=TunnelSetup)
        is_to_convert = settings.midonet.tunnel_encryption == "wireguard" and not any(setup.paths)
        return TunnelSetup("", setup.vxlan_port, 1, (CLEAR,)) if is_to_convert else setup, True
    choice = settings.midonet.tunnel_encryption or ("none" if HOST_FILE.exists() else None)
    return TunnelSetup("", settings.vxlan.udp_dstport, CLEAR if choice == "none" else 1), choice is not None


def _encryption(settings: Settings) -> Iterator[Finding]:
    setup, is_known = _setup(settings)
    try:
        is_in_kernel = wireguard.require()
    except NetmusterError as error:
        if not any(setup.paths):
            yield Finding("encryption", "ok", f"Tunnels are in the clear. To encrypt them, mend this: {error}")
        elif is_known:
            yield Finding("encryption", "fault", f"Tunnels are to be encrypted. {error}")
        else:
            yield Finding("encryption", "warning", f"A new fleet's tunnels are encrypted. {error}")
        return
    kind = "WireGuard" if is_in_kernel else "wireguard-go, which is slower than the kernel's module, wireguard"
    yield Finding("encryption", "ok", f"It has {kind}.")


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


def _uplinks(settings: Settings) -> Iterator[Finding]:
    mapped, devices = settings.linux_bridge.devices, read_devices()
    note = LinuxMachine(settings).recall(uplinks.NOTE)
    noted = json.decode(note, type=uplinks.Noted) if note else uplinks.Noted({}, frozenset())
    yield from uplinks.check(mapped or noted.devices, noted.had_nics, devices)
    for name in () if mapped else sorted(noted.devices.values()):  # Otherwise the mappings' check says these.
        if name not in devices:
            yield Finding("uplinks", "fault", f"The agent's uplink {name} is gone. Create it, or correct the mapping.")
        elif devices[name].kind == "bridge" and not devices[name].is_up:
            yield Finding("uplinks", "fault", uplinks.why_no_carrier(devices[name]))


def _devices(settings: Settings, source: str | None) -> Iterator[Finding]:
    devices, needed = read_devices(), settings.default.global_physnet_mtu
    yield from mappings.check(settings.linux_bridge, devices)
    if (device := _underlay(devices.values(), str(settings.vxlan.local_ip or source))) is None:
        yield Finding("mtu", "warning", "No device has an IPv4 address for tunnels. Give one an address.")
    elif not device.has_carrier:
        yield Finding("uplinks", "fault", f"The tunnels are cut off. {uplinks.why_no_carrier(device)}")
    elif device.mtu < needed:
        remedy = f"Raise it, or set [DEFAULT] global_physnet_mtu = {device.mtu} on the server."
        yield Finding("mtu", "fault", f"{device.name} has an MTU of {device.mtu}, and tunnels need {needed}. {remedy}")
    else:
        yield Finding("mtu", "ok", f"{device.name} has {device.mtu}, and tunnels need {needed}.")


def _underlay(devices: Iterable[Device], address: str) -> Device | None:
    usable = [device for device in devices if device.name != "lo" and not device.is_ours]
    usable = [device for device in usable if any("." in each for each in device.addresses)]
    return min(usable, key=lambda device: address not in device.bare_addresses, default=None)


def _limits() -> Iterator[Finding]:
    limits = Limits()
    yield from [*limits.near(read_devices()), *limits.low()] or [Finding("limits", "ok", "None is low or near.")]


def _firewall(settings: Settings, source: str | None) -> Iterator[Finding]:
    outline, devices, mapped = Outline.take(), read_devices().values(), settings.linux_bridge.bridge_mappings
    tables, device = list(outline.read()), _underlay(devices, str(settings.vxlan.local_ip or source))
    own = [each for each in device.bare_addresses if "." in each] if device else []
    underlay = filters.Underlay(device.name if device else None, own[0] if len(own) == 1 else None)
    findings = list(filters.of_the_overlay(tables, _setup(settings)[0], [_protocol(settings, devices)], underlay))
    findings += filters.between_hosts(tables, filters.PINGS, underlay)
    mendable = [each for each in tables if each.program != "nft" and settings.linux_bridge.edit_iptables]
    findings += filters.on_bridges([it for it in tables if it not in mendable], shown_versions(), list(mapped.values()))
    if any(filters.on_bridges(mendable, shown_versions(), list(mapped.values()))):
        news = "iptables drops what bridges carry, as with Docker or ufw."
        if any(each.is_ours for each in devices):
            findings.append(
                Finding("firewall", "fault", f"{news} Start the agent, which adds an exception for guests.")
            )
        else:
            findings.append(Finding("firewall", "ok", f"{news} The agent will add an exception for its guests."))
    yield from findings or [
        Finding("firewall", "ok", "No rule was found that drops tunnels, pings or bridged traffic.")
    ]


def _protocol(settings: Settings, devices: Iterable[Device]) -> str:
    """The fleet's is a setting of the server, which a host's file need not have."""
    has_gre = any(device.kind == "gretap" and device.is_ours for device in devices)
    return "gre" if has_gre or settings.midonet.tunnel_protocol == "gre" else "vxlan"
