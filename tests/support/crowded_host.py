"""A real agent's stages with no server, and a role whose namespaces have many ports each, so that a crowd is cheap."""

import ctypes
import json
import select
import socket
import struct
import time
import uuid
from collections import defaultdict
from ipaddress import IPv4Address, IPv6Address
from typing import ClassVar

from msgspec.structs import replace

from netmuster.agent.linux import frames
from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.linux.namespace import disable_ipv6, outer_name
from netmuster.agent.linux.programs import batch, run
from netmuster.agent.runtime.host import Host
from netmuster.agent.runtime.reconciler import Reconciler, ThreadPerJob
from netmuster.client.waiting import wait_for
from netmuster.extensions import Attachment, FixedIp, Interface, InterfaceKind, NamespaceRole, Network, Port, Subnet
from netmuster.model.link import Entry, Revision, Snapshot, encode
from netmuster.model.settings import Settings
from netmuster.model.wanted import Member, TunnelZone
from netmuster.services.routers.model import L3_AGENT

NETWORK = Network("0a1b2c3d-0000-4000-8000-000000000000", "flat", "public", None, 1500, True)
SUBNETS = [
    Subnet(id, NETWORK.id, cidr, None, False, (), (), None, None)
    for id, cidr in (("four", "10.0.0.0/16"), ("six", "fd00::/64"))
]
OUTSIDER = Port("outsider", NETWORK.id, "", "02:00:00:00:00:01", (FixedIp("four", "10.0.255.1"),), True, "", None, 1)
BROADCAST = b"\xff" * 6
_CLONE_NEWNS, _EVERY_PROTOCOL = 0x20000, 3


def gateway(n, has_ipv6=False, **fields):
    addresses = FixedIp("four", str(IPv4Address("10.0.0.1") + n)), FixedIp("six", str(IPv6Address("fd00::1") + n))
    mac, id = f"fa:16:3e:01:{n.to_bytes(2).hex(':')}", str(uuid.UUID(int=n << 96))
    port = Port(id, NETWORK.id, "project", mac, addresses[: 1 + has_ipv6], True, "gateway", f"work{n // 50}", 1)
    return replace(port, **{"token": f"{n + 1:032x}", **fields})


def device_of(port):
    return outer_name("qg-", port.id)


def mac_of(port):
    return bytes.fromhex(port.mac.replace(":", ""))


def asking(address, to=BROADCAST):
    """The outsider's ARP request."""
    ends = IPv4Address(OUTSIDER.fixed_ips[0].ip_address).packed, IPv4Address(address).packed
    return to + mac_of(OUTSIDER) + struct.pack("!HHHBBH6s4s6x4s", 0x806, 1, 0x800, 6, 4, 1, mac_of(OUTSIDER), *ends)


def soliciting(address):
    """Likewise, for IPv6."""
    target = IPv6Address(address).packed
    ends = IPv6Address("fe80::1").packed + IPv6Address("ff02::1:ff00:0").packed[:13] + target[13:]
    rest = bytes(4) + target + b"\1\1" + mac_of(OUTSIDER)
    message = b"\x87\0" + frames.checksum(ends + struct.pack("!II", 32, 58) + b"\x87\0" + rest) + rest
    header = struct.pack("!HIHBB", 0x86DD, 6 << 28, 32, 58, 255) + ends
    return b"\x33\x33\xff" + target[13:] + mac_of(OUTSIDER) + header + message


class Gateways(NamespaceRole):
    noun, kind, prefix = "gateway", L3_AGENT, "crowd-"
    ports: ClassVar = {"gateway": InterfaceKind("qg-", has_known_addresses=True)}

    def plan(self, wanted):
        interfaces = defaultdict(list)
        for port in wanted.service_ports():
            interfaces[port.work_id].append(Interface("qg-", Attachment.of(port, wanted)))
        return interfaces

    def ensure(self, id, spec):
        ipv6 = {f"ipv6/conf/{it.name}/disable_ipv6": str(int(len(it.attachment.addresses) == 1)) for it in spec}
        self.machine.namespace(self.prefix + id).build(spec, {"ipv4/conf/all/arp_ignore": "1", **ipv6})

    def is_intact(self, id, spec):
        return self.machine.namespace(self.prefix + id).is_intact()

    def configurations(self, specs):
        return {}


class CrowdedHost:
    """Make it in a network namespace that is the test's own. It is given a /run of its own too."""

    def __init__(self, is_borrowed=False):
        libc = ctypes.CDLL(None)
        assert libc.unshare(_CLONE_NEWNS) == 0
        run("mount", "--make-rprivate", "/")
        run("mount", "-t", "tmpfs", "tmpfs", "/run")
        batch("ip", ["link add name uplink type veth peer name outside", "link add name br-ex type bridge"])
        disable_ipv6("uplink", "outside", "br-ex")
        batch("ip", [f"link set dev {it} up" for it in ("outside", "uplink")])
        if is_borrowed:
            batch("ip", ["link set dev uplink master br-ex", "link set dev br-ex up type bridge mcast_snooping 0"])
        mapping = {"bridge_mappings": {"public": "br-ex"}}, {"physical_interface_mappings": {"public": "uplink"}}
        self._settings = Settings(linux_bridge=mapping[not is_borrowed])
        self.wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        self.wire.bind(("outside", _EVERY_PROTOCOL))
        self.wire.settimeout(30)
        self.restart()

    def restart(self, role=Gateways):
        self.machine = LinuxMachine(self._settings)
        self.host = Host("host", self._settings, [role], self.machine)
        tiers = [[stage] for stage in self.host.urgent], self.host.tiers
        self._reconcilers = [Reconciler(each, ThreadPerJob(), self.machine.devices.refresh) for each in tiers]

    def serve(self, ports):
        """Returns its failures."""
        values = [TunnelZone("zone", "vxlan"), Member("host", "192.0.2.1"), NETWORK, *SUBNETS, *ports]
        self.host.take([Snapshot(Revision("first", 1), tuple(Entry(it.kind, it.id, encode(it)) for it in values))])
        wait_for(self._cycle, "the host to be built", 600)
        return [text for stage in self.host.stages for _, text in stage.failures()]

    def _cycle(self):
        self.machine.devices.refresh()
        self.host.plan()
        is_done = all([each.cycle(time.monotonic(), may_audit=False) for each in self._reconcilers])  # noqa: C419
        self.machine.devices.refresh()
        return is_done and not any(stage.backlog for stage in self.host.stages)

    def bridge_of(self, port):
        return self.machine.devices.all[device_of(port)].master

    def answers(self, port, question=None):
        """Returns once it has."""
        while select.select([self.wire], [], [], 0)[0]:  # Or there may be no room for the answer.
            self.wire.recv(1)
        self.wire.send(question or asking(port.fixed_ips[0].ip_address))
        while self.wire.recv(100)[:12] != mac_of(OUTSIDER) + mac_of(port):
            pass
        return True

    def copies(self, sent, last):
        """By port's or trunk's device, how many frames it was given. `last` is a port that is then asked alone."""
        before = _sent()
        for frame in sent:
            self.wire.send(frame)
        self.answers(last)
        after, expected = _sent(), {device_of(last): 1}
        if leaf := self.machine.bridges.leaves.get(device_of(last)):
            expected |= {each.trunk: 1 for each in leaf.path}
        counts = {name: after[name] - before[name] - expected.get(name, 0) for name in after}
        return {name: count for name, count in counts.items() if count}

    def fenced(self):
        listed = json.loads(run("nft", "--json", "list", "set", "bridge", "netmuster-claims", "fenced"))
        return listed["nftables"][1]["set"].get("elem", [])


def _sent():
    with open("/proc/thread-self/net/dev") as counters:  # noqa: PTH123
        rows = [line.split() for line in counters]
    return {row[0][:-1]: int(row[10]) for row in rows if row[0].startswith(("qgh", "trd"))}
