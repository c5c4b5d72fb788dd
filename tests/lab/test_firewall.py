import subprocess
import sys
from pathlib import Path

import pytest

from netmuster.client.waiting import wait_for
from netmuster.lab.traffic import answered_pings
from tests.support.lab import running_site

pytestmark = pytest.mark.slow

RULES, POLICIES, GROUPS = (f"fwaas/firewall_{name}" for name in ("rules", "policies", "groups"))
SAMPLES = Path(__file__).parents[2] / "examples/etc"
_ECHO = "import socket\nc = socket.create_server(('', 7100)).accept()[0]\nwhile c.send(c.recv(99)): pass"
_WATCH = "table ip watch {{ chain in {{ type filter hook input priority 0; {} counter drop; }}; }}"
_UDP = "import socket, sys, time\ns = socket.socket(type=socket.SOCK_DGRAM)\n"
_REPEAT = "for _ in range(9000): s.sendto(b'.', to); time.sleep(0.01)"
_STREAM = f"{_UDP}s.bind(('', 7100))\nto = s.recvfrom(1)[1]\n{_REPEAT}"
_ASK = f"{_UDP}s.bind(('', 7101))\ns.sendto(b'.', (sys.argv[1], 7100))"
_SEND = f"{_UDP}to = sys.argv[1], 7100\n{_REPEAT}"
_COMPLAIN = """
import socket, struct, sys
ends = b"".join(map(socket.inet_aton, sys.argv[1:]))
quoted = struct.pack("!BxH4xBB2x8sHHH2x", 0x45, 29, 64, 17, ends, 7101, 7100, 9)
checksum = (-int.from_bytes(b"\\3\\3" + quoted) % 0xFFFF).to_bytes(2)
socket.socket(type=socket.SOCK_RAW, proto=1).sendto(b"\\3\\3" + checksum + bytes(4) + quoted, (sys.argv[1], 0))
"""


class Office:
    """A client and a server on two subnets of a router on host3. The server's side is guarded."""

    def __init__(self, site, cidr="10.{}.0.0/24", **subnet):
        self.site, self.api = site, site.api
        self.networks = [site.network(cidr.format(n), **subnet) for n in (1, 2)]
        self.router = site.router(*self.networks, on="host3")
        self.client = site.guest("client", "host1", self.networks[0])
        self.server = site.guest("server1", "host2", self.networks[1])

    def port_on(self, network):
        return self.api.list("ports", network_id=network["id"], device_id=self.router["id"])[0]

    def guard(self, *rules, networks=None):
        self.rules = [
            self.api.create(RULES, **{"action": "allow", "name": '"; flush ruleset'} | rule) for rule in rules
        ]
        policy = self.api.create(POLICIES, firewall_rules=[rule["id"] for rule in self.rules])
        ports = [self.port_on(each)["id"] for each in networks or self.networks[1:]]
        self.group = self.api.create(GROUPS, ingress_firewall_policy_id=policy["id"], ports=ports)
        self.site.settle()

    def change(self, number, **changes):
        self.api.update(RULES, self.rules[number]["id"], **changes)
        self.site.settle()

    def open_ports(self):
        with self.site.telling_callers("server1", 80, 81):
            return [port for port in (80, 81) if self.site.call("client", self.server, port)]

    @property
    def status(self):
        return self.api.show(GROUPS, self.group["id"])["status"]


def test_the_sample_settings_give_a_working_firewall(tmp_path):
    with running_site(tmp_path, config_files=[SAMPLES / "neutron.conf", SAMPLES / "l3_agent.ini"]) as site:
        office = Office(site)
        office.guard({"protocol": "tcp", "destination_port": "80", "source_ip_address": "10.1.0.0/24"})
        assert (office.status, office.open_ports()) == ("ACTIVE", [80])
        assert not site.reaches("server1", office.client), "there is no egress policy, and so nothing gets out"

        office.change(0, destination_port="81:90")
        assert office.open_ports() == [81]

        site.move_router(office.router, "host1")
        assert (office.status, office.open_ports()) == ("ACTIVE", [81])

        site.api.update(GROUPS, office.group["id"], ports=[])
        site.settle()
        assert office.open_ports() == [80, 81]


def test_a_change_cuts_the_connections_that_it_forbids_and_no_others(site):
    office = Office(site)
    office.guard({"protocol": "tcp", "destination_port": "7100"}, {"protocol": "icmp"})
    with site.background("server1", sys.executable, "-c", _ECHO):
        wait_for(lambda: ":7100 " in site.out("server1", "ss", "-Hltn"), "the echo server")
        command = site.lab.command("client", "busybox", "nc", office.server, "7100")
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as talk:
            for change in ({"enabled": True}, {"enabled": False}):
                office.change(1, **change)
                talk.stdin.write(b"hello")
                assert talk.stdout.read(5) == b"hello"

            office.change(0, action="deny")
            talk.stdin.write(b"again")
            wait_for(lambda: "retrans" in site.out("client", "ss", "-Htin", "dport", ":7100"), "a retransmission")
            office.change(0, action="allow")
            assert talk.stdout.read(5) == b"again"
            talk.kill()


def test_a_new_firewall_cuts_a_running_flow_whichever_side_speaks_next(site):
    office = Office(site)
    allow = site.api.create(POLICIES, firewall_rules=[site.api.create(RULES, action="allow")["id"]])
    site.run("client", "nft", "-f", "-", input=_WATCH.format("udp sport 7100"))

    with site.background("server1", sys.executable, "-c", _STREAM):
        wait_for(lambda: ":7100 " in site.out("server1", "ss", "-Hlun"), "the stream's server")
        site.run("client", sys.executable, "-c", _ASK, office.server)
        wait_for(lambda: counted(site, "client"), "the stream")
        ports = [office.port_on(office.networks[1])["id"]]
        group = site.api.create(GROUPS, egress_firewall_policy_id=allow["id"], ports=ports)
        site.settle()

        site.await_reach("server1", office.client)
        so_far, sent = counted(site, "client"), udp_sent(site)
        wait_for(lambda: udp_sent(site) > sent + 20, "the server to send more")
        assert counted(site, "client") == so_far

    site.api.update(GROUPS, group["id"], egress_firewall_policy_id=None)
    site.settle()
    assert (site.reaches("server1", office.client), site.reaches("client", office.server)) == (False, False)


def test_a_running_flow_is_judged_again_when_a_route_takes_it_to_a_guarded_port(site):
    office, far = Office(site), "10.9.0.9"
    third = site.network("10.3.0.0/24")
    site.api.call("PUT", f"/routers/{office.router['id']}/add_router_interface", {"subnet_id": third["subnet"]["id"]})
    unguarded = site.guest("other", "host2", third)
    office.guard({"protocol": "tcp"})
    for name in ("other", "server1"):
        site.run(name, "ip", "address", "add", f"{far}/32", "dev", "eth0")
        site.run(name, "nft", "-f", "-", input=_WATCH.format(f"ip daddr {far}"))

    def route_by(nexthop):
        site.api.update("routers", office.router["id"], routes=[{"destination": f"{far}/32", "nexthop": nexthop}])
        site.settle()

    route_by(unguarded)
    with site.background("client", sys.executable, "-c", _SEND, far):
        wait_for(lambda: counted(site, "other"), "the flow")
        route_by(office.server)
        so_far, sent = counted(site, "server1"), udp_sent(site, "client")
        wait_for(lambda: udp_sent(site, "client") > sent + 20, "the client to send more")
        assert counted(site, "server1") == so_far


def test_icmp_errors_pass_only_about_connections_that_are_allowed(site):
    office = Office(site)
    office.guard({"protocol": "udp", "destination_port": "7100"})
    site.run("client", "nft", "-f", "-", input=_WATCH.format("icmp type destination-unreachable"))
    site.run("client", sys.executable, "-c", _ASK, office.server)
    wait_for(lambda: counted(site, "client") == 1, "word that nothing listens")
    complain = "server1", sys.executable, "-c", _COMPLAIN, office.client, office.server
    site.run(*complain)
    wait_for(lambda: counted(site, "client") == 2, "the error that was made by hand")

    office.change(0, protocol="icmp", destination_port=None)
    site.run(*complain)

    assert site.reaches("client", office.server)
    assert counted(site, "client") == 2


def counted(site, name):
    return int(site.out(name, "nft", "list", "table", "ip", "watch").partition("packets ")[2].split()[0])


def udp_sent(site, name="server1"):
    return int(site.out(name, "nstat", "-asz", "UdpOutDatagrams").split()[-2])


def test_ipv6_is_filtered_too(site):
    office = Office(site, "fd00:{}::/64", ipv6_ra_mode="slaac", ipv6_address_mode="slaac")

    office.guard({"protocol": "tcp", "destination_port": 80, "ip_version": 6}, {"protocol": "tcp"})

    wait_for(lambda: office.open_ports() == [80], "port 80 alone to be open")


def test_nothing_forbidden_passes_through_restarts_flushes_and_reboots(site):
    office = Office(site)
    third = site.network("10.3.0.0/24")
    site.api.call("PUT", f"/routers/{office.router['id']}/add_router_interface", {"subnet_id": third["subnet"]["id"]})
    office.guard({"protocol": "tcp", "destination_port": "80"}, networks=[office.networks[1], third])
    inside = "ip", "netns", "exec", f"qrouter-{office.router['id']}"

    with site.background("client", "ping", "-q", "-i0.005", "-w150", office.server):
        for fault in ("kill", "power-off"):
            site.fault("host3", fault)
            site.heal("host3")
            wait_for(lambda: office.open_ports() == [80], "the router")
    assert "IcmpInEchos 0" in " ".join(site.out("server1", "nstat", "-asz", "IcmpInEchos").split())

    site.run(site.where(office.router), *inside, "nft", "flush", "ruleset")
    wait_for(lambda: not answered_pings(site.lab, "client", office.server, count=1, wait=0.3), "the rules to be back")


def test_a_port_is_shut_while_no_host_has_the_extension(start_site):
    site = start_site("[agent]\nextensions = qos\n")
    office = Office(site)

    office.guard({"protocol": "tcp"})

    port = office.port_on(office.networks[1])
    assert (port["status"], office.open_ports()) == ("ERROR", [])
    assert office.status == "ERROR"
    assert "has not loaded" in port["status_description"]
    assert site.reaches("client", "10.1.0.1")
