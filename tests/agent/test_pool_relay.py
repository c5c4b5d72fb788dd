"""Which host gets each packet of a pool that has just moved, on the real kernel."""

import socket
import struct
from dataclasses import replace
from functools import partial
from ipaddress import ip_address

import pytest

from netmuster.agent.linux.frames import checksum
from netmuster.agent.linux.netns import set_sysctls
from netmuster.agent.linux.nft import Tables
from netmuster.agent.linux.programs import batch, run
from netmuster.client.waiting import wait_for
from netmuster.extensions import Attachment, FixedIp, Interface, Network, NftSet, Port, Relay, StaticRoute, Subnet, Twin
from netmuster.services.lbaas.agent.octavia import OctaviaBalancer
from netmuster.services.lbaas.agent.plan import Wires
from netmuster.services.lbaas.agent.relay import (
    TABLE,
    Client,
    Leftovers,
    neighbours_of_new_host,
    routes_of_old_host,
    table_of_new_host,
    with_rules_of_old_host,
)
from netmuster.services.lbaas.model import Frontend, Handling
from tests.support.own_network import in_own_network

VIP, GUEST, GATEWAY, AFAR = "10.0.0.5", "10.0.0.9", "10.0.0.1", "203.0.113.7"
MACS = {name: f"02:00:00:00:00:0{n}" for n, name in enumerate(("port", "twin", "guest", "gateway"), start=1)}
SYN, RST, ACK = 2, 4, 16


def tcp(source, destination, ports, flags):
    ends = ip_address(source).packed + ip_address(destination).packed
    head, tail = struct.pack("!HHIIBBH", *ports, 1, 1, 0x50, flags, 1000), b"\0\0"
    return ip(ends, 6, head + checksum(ends + struct.pack("!HH", 6, 20) + head + tail) + tail)


def ip(ends, protocol, payload):
    head = struct.pack("!BBHIBB", 0x45, 0, 20 + len(payload), 0, 64, protocol)
    return head + checksum(head + ends) + ends + payload


def balancer(address, cidr, route):
    network = Network("n", "vxlan", None, 1, 1450, True)
    port = Port("p", "n", "", MACS["port"], (FixedIp("s", address),), True, "", "pool", 0)
    subnets = {"s": Subnet("s", "n", cidr, route.nexthop, False, (), (), None, None)}
    interface = Interface("lb-", Attachment(port, network, subnets), (route,))
    twin = Interface("lb-", Attachment(Port("t", "n", "", MACS["twin"], (), True, "", "pool", 0), network, {}))
    relay = Relay("r", "pool", {"p": Twin("t", MACS["twin"])}, False, False)
    frontends = [Frontend(str(port), port, None, -1, 0, Handling(False, 0, 0)) for port in (80, 443)]
    return OctaviaBalancer(Wires([interface], relay, {"p": twin}), [address], frontends, [], None, "pool", "p", 0)


def old(*clients, vip=VIP):
    return frozenset(Client(address, port, vip, 80) for address, port in clients)


def pair(name, mac, peer):
    return [f"link add name {name} address {mac} up type veth peer name {peer}", f"link set {peer} up"]


class NewHost:
    """Nothing listens there, so it answers what is its own with a reset."""

    def __init__(self):
        self._balancer = balancer(VIP, "10.0.0.0/24", StaticRoute("0.0.0.0/0", GATEWAY))
        commands = [*pair("lb-p", MACS["port"], "wire"), f"address add {VIP}/24 dev lb-p"]
        commands.append(f"neighbour add {GUEST} lladdr {MACS['guest']} dev lb-p")
        batch("ip", [*commands, f"neighbour add {GATEWAY} lladdr {MACS['gateway']} dev lb-p"])
        batch("ip", list(neighbours_of_new_host(self._balancer)))
        self._tables, self._wire = Tables(), socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        self._wire.bind(("wire", 0x0800))
        self._wire.settimeout(10)

    def load(self, clients=None, room=10):
        table = table_of_new_host(self._balancer, Leftovers("r", 32768, clients))
        few = NftSet(table.sets["new-0"].declaration.replace("262144", str(room)))
        self._tables.keep(TABLE, replace(table, sets={**table.sets, "new-0": few}))

    def takers(self, packet, sender="guest"):
        """Who gets it. A packet for the guest follows it, so as to show when all have had their turn."""
        last, takers = tcp(VIP, GUEST, (1, 1), ACK), []
        for each, mac in ((packet, sender), (last, "twin")):
            self._wire.send(bytes.fromhex(f"{MACS['port']}{MACS[mac]}0800".replace(":", "")) + each)
        while (frame := self._wire.recv(2000))[34:] != last[20:]:
            assert frame[6:12].hex(":") == MACS["port"]
            (name,) = (name for name, mac in MACS.items() if mac == frame[:6].hex(":"))
            takers.append(name if frame[34:] == packet[20:] else "itself")
        return " ".join(takers)

    def from_client(self, port, flags):
        return self.takers(tcp(GUEST, VIP, (port, 80), flags))

    def to_client(self, port, flags):
        return self.takers(tcp(VIP, GUEST, (80, port), flags), "twin")


@in_own_network
def test_each_connection_has_one_host():
    host = NewHost()
    host.load()
    assert [host.from_client(1000, ACK), host.to_client(1000, ACK)] == ["twin", "guest"]
    assert [host.from_client(1001, SYN), host.from_client(1001, ACK)] == ["itself", "itself"]
    assert [host.takers(tcp(GUEST, VIP, (8080, port), ACK)) for port in (32767, 32768)] == ["itself", "twin"]

    # Both hosts got this client's first packet.
    assert host.to_client(1001, SYN | ACK) == ""
    assert [host.to_client(1002, SYN | ACK), host.from_client(1002, SYN)] == ["guest", "twin"]

    host.load(old((GUEST, 1000), (GUEST, 1003)))
    assert [host.from_client(port, ACK) for port in (1000, 1001, 1004)] == ["twin", "itself", "itself"]
    assert [host.from_client(1003, flags) for flags in (ACK, SYN, ACK)] == ["twin", "itself", "itself"]


@in_own_network
def test_a_client_s_port_may_be_old_at_one_listener_and_new_at_another():
    host = NewHost()
    for clients in None, old((GUEST, 1000)):
        host.load(clients)
        assert [host.takers(tcp(GUEST, VIP, (1000, 443), flags)) for flags in (SYN, ACK)] == ["itself", "itself"]
        assert [host.from_client(1000, ACK), host.to_client(1000, ACK)] == ["twin", "guest"]


@in_own_network
def test_new_connections_come_first_when_there_are_too_many_to_note():
    host = NewHost()
    host.load(room=2)
    assert {host.from_client(port, flags) for port in range(1000, 1005) for flags in (SYN, ACK)} == {"itself"}

    host.load(old((GUEST, 999)), room=2)
    assert host.from_client(999, ACK) == "twin"


@in_own_network
def test_only_the_pool_s_own_packets_are_sent_on():
    host = NewHost()
    host.load()
    assert host.takers(tcp(VIP, AFAR, (80, 1000), ACK), "twin") == "gateway"
    assert host.takers(tcp(AFAR, GUEST, (80, 1000), ACK), "twin") == ""
    assert host.takers(tcp(VIP, AFAR, (80, 1000), ACK), "guest") == ""


@in_own_network
def test_the_host_that_sent_a_packet_hears_that_it_was_too_big():
    def takers(ports):
        rest = struct.pack("!HH", 0, 1200) + tcp(VIP, AFAR, ports, ACK)
        ends = ip_address(GATEWAY).packed + ip_address(VIP).packed
        return host.takers(ip(ends, 1, b"\3\4" + checksum(b"\3\4" + rest) + rest), "gateway")

    host = NewHost()
    host.load(old((AFAR, 1000)))
    assert [takers(ports) for ports in ((80, 1000), (80, 1001), (40000, 80), (5000, 80))] == ["twin", "", "twin", ""]


@pytest.mark.parametrize(
    ("address", "cidr", "route", "peers"),
    [
        (VIP, "10.0.0.0/24", StaticRoute("0.0.0.0/0", GATEWAY), (GUEST, AFAR)),
        ("fd00::5", "fd00::/64", StaticRoute("::/0", "fd00::1"), ("fd00::9", "2001:db8::7")),
    ],
)
@in_own_network
def test_the_old_host_sends_by_the_twin_only_while_the_port_is_down(address, cidr, route, peers):
    pool = balancer(address, cidr, route)
    set_sysctls({f"{it}/conf/all/ignore_routes_with_linkdown": "1" for it in ("ipv4", "ipv6")})
    commands = [*pair("lb-p", MACS["port"], "wire"), *pair("lb-t", MACS["twin"], "other")]
    commands.append(f"address add {pool.interfaces[0].attachment.addresses[0]} dev lb-p{' nodad' * (':' in address)}")
    batch("ip", [*commands, f"route add {route.destination} via {route.nexthop} metric 1024"])
    wait_for(lambda: not run("ip", "address", "show", "to", address, "tentative"), "the address")
    batch("ip", list(routes_of_old_host(pool)))
    Tables().keep(TABLE, table_of_new_host(pool, Leftovers("r", 4096, old((peers[0], 1000), vip=address))))

    def is_by(device):
        ways = [run("ip", "route", "get", peer) for peer in peers]
        return all(f"dev {device} " in way and f"src {address} " in way for way in ways)

    for state, device in (("up", "lb-p"), ("down", "lb-t"), ("up", "lb-p")):
        run("ip", "link", "set", "wire", state)
        wait_for(partial(is_by, device), f"packets to leave by {device}")


@in_own_network
def test_the_old_host_resets_what_it_does_not_know_only_by_the_twin():
    def answers(wire, mac):
        """The flags of each. Nothing listens, so the second packet is refused, which shows that the first was seen."""
        with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as link:
            link.bind((wire, 0x0800))
            link.settimeout(10)
            for flags in ACK, SYN:
                head = bytes.fromhex(f"{MACS[mac]}{MACS['guest']}0800".replace(":", ""))
                link.send(head + tcp(GUEST, VIP, (1000, 80), flags))
            heard = [link.recv(2000)[47]]
            return heard if heard == [RST | ACK] else [*heard, link.recv(2000)[47]]

    pool, tables = balancer(VIP, "10.0.0.0/24", StaticRoute("0.0.0.0/0", GATEWAY)), Tables()
    set_sysctls({"ipv4/conf/all/ignore_routes_with_linkdown": "1"})
    commands = [*pair("lb-p", MACS["port"], "wire"), *pair("lb-t", MACS["twin"], "other")]
    commands += f"address add {VIP}/24 dev lb-p", f"neighbour add {GUEST} lladdr {MACS['guest']} dev lb-p"
    batch("ip", [*commands, *routes_of_old_host(pool)])
    wait_for(lambda: run("ip", "-br", "link").count(" UP ") == 4, "the links")

    tables.keep("inet own", with_rules_of_old_host(None, replace(pool, wires=Wires(pool.interfaces))))
    assert answers("wire", "port") == [RST, RST | ACK]

    tables.keep("inet own", with_rules_of_old_host(None, pool))
    assert answers("wire", "port") == [RST | ACK]

    run("ip", "link", "set", "wire", "down")
    wait_for(lambda: "dev lb-t " in run("ip", "route", "get", GUEST), "packets to leave by the twin")
    assert answers("other", "twin") == [RST, RST | ACK]
