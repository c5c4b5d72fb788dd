"""A running fleet goes from the last release to this code: the server first, and then the hosts one by one."""

import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from netmuster.client.waiting import wait_for
from netmuster.lab import processes
from netmuster.lab.guests import add_guest, plug_guest
from tests.support.history import RELEASE
from tests.support.lab import running_site
from tests.upgrade import release

pytestmark = pytest.mark.slow

HOSTS = "host1", "host2", "host3"
OUTSIDE, ECHO = "198.18.0.1", 7300
RULES, POLICIES, GROUPS = (f"fwaas/firewall_{name}" for name in ("rules", "policies", "groups"))
SETTINGS = "[linux_bridge]\nresource_provider_bandwidths = rp_tunnelled:1000000:1000000\n"

_TALK = sys.executable, "-P", str(Path(__file__).with_name("talk.py"))
_ORIGINS = """
import importlib.metadata, netmuster
print(*netmuster.__path__)
for group in ("netmuster.agent.roles", "netmuster.service_plugins"):
    for entry in importlib.metadata.entry_points(group=group):
        print(entry.dist.locate_file(""))
"""
_COUNT_PINGS = "table ip watch {{ chain in {{ type filter hook input priority 0; ip saddr {} counter; }}; }}"


class Estate:
    """Some of everything. alice is shaped, bob has a floating IP, and carol is behind a firewall and a pool."""

    def __init__(self, site):
        self.site, self.api = site, site.api
        self.public = site.public_network()
        self.blue, self.green, self.red = (site.network(f"10.{n}.0.0/24") for n in (1, 2, 3))
        self.router = site.router(self.blue, self.green, gateway=self.public, on="host2")
        self.roaming_router = site.router(self.red, gateway=self.public, on="host3")
        self.alice = site.guest("alice", "host1", self.blue)
        self.bob = site.guest("bob", "host3", self.blue)
        self.carol = site.guest("carol", "host3", self.green)
        site.guest("dave", "host1", self.red)
        self.floating = site.floating_ip(self.public, "bob")["floating_ip_address"]
        self._guard()
        self._shape()
        self._balance()
        site.settle()
        site.await_calm()

    def _guard(self):
        self.rule = self.api.create(RULES, action="allow", protocol="tcp", destination_port="80")
        from_alice = [{"protocol": "icmp"}, {"protocol": "tcp", "destination_port": str(ECHO)}]
        rules = [self.api.create(RULES, action="allow", source_ip_address=self.alice, **it) for it in from_alice]
        policy = self.api.create(POLICIES, firewall_rules=[rule["id"] for rule in (self.rule, *rules)])
        (port,) = self.api.list("ports", network_id=self.green["id"], device_id=self.router["id"])
        self.api.create(GROUPS, ingress_firewall_policy_id=policy["id"], ports=[port["id"]])
        # In that release a group with no policy filters nothing, and all of alice's traffic passes this one.
        (port,) = self.api.list("ports", network_id=self.blue["id"], device_id=self.router["id"])
        self.open_group = self.api.create(GROUPS, ports=[port["id"]])

    def _shape(self):
        policy = self.api.create("qos/policies")
        rules = f"qos/policies/{policy['id']}/{{}}_rules".format
        self.limits = rules("bandwidth_limit")
        self.limit = self.api.create(self.limits, max_kbps=80_000, direction="ingress")
        self.api.create(self.limits, max_kbps=80_000, direction="egress")
        self.api.create(rules("minimum_bandwidth"), min_kbps=10_000)
        self.api.create(rules("dscp_marking"), dscp_mark=26)
        self.api.update("ports", self.api.find("ports", "alice")["id"], qos_policy_id=policy["id"])

    def _balance(self):
        where = {"subnet_id": self.blue["subnet"]["id"], "protocol": "TCP"}
        self.pool = self.api.create("lb/pools", lb_method="ROUND_ROBIN", **where)
        in_pool = {"pool_id": self.pool["id"], "protocol_port": ECHO}
        self.api.create("lb/members", address=self.bob, **in_pool)
        self.vip = self.api.create("lb/vips", **where | in_pool)["address"]

    def placements(self):
        work = self.router, self.pool, self.blue, self.green, self.red
        return [(self.site.where(each), self.site.standby(each)) for each in work]

    def bytes_balanced(self):
        return self.api.call("GET", f"/lb/pools/{self.pool['id']}/stats")["stats"]["bytes_in"]

    def devices(self):
        """A device that is made anew has a new index."""
        return {(host, name, link["ifindex"]) for host in HOSTS for name, link in self.site.links(host).items()}

    def renew_leases(self):
        for guest in ("alice", "carol"):
            log = self.site.lab.layout.path(f"guest-{guest}.log")
            leases = log.read_text().count("lease of")
            self.site.run(guest, "sh", "-c", f"kill -USR1 $(cat /run/guest-{guest}.pid)")
            wait_for(lambda log=log, leases=leases: log.read_text().count("lease of") > leases, f"{guest}'s renewal")

    def change(self, step):
        """Over the steps, each kind of change goes to an old host and to a new one."""
        site, name, port, kbps = self.site, f"late{step}", 81 + step, 88_000 + 8_000 * step
        self.api.update(RULES, self.rule["id"], destination_port=str(port))
        self.api.update(self.limits, self.limit["id"], max_kbps=kbps)
        add_guest(site.lab, name, HOSTS[(step + 1) % 3], self.blue["id"], groups=["open-at-upgrade"])
        site.await_reach(name, self.alice)
        site.await_reach("outside", site.floating_ip(self.public, name)["floating_ip_address"])

        with site.telling_callers("carol", port - 1, port):
            assert [each for each in (port - 1, port) if site.call("alice", self.carol, each)] == [port]
        tap = f"tap{self.api.find('ports', 'alice')['id'][:11]}"
        shown = json.loads(site.out("host1", "tc", "-json", "qdisc", "show", "dev", tap, "root"))
        assert [each["options"]["rate"] * 8 // 1000 for each in shown] == [kbps]
        site.move_router(self.roaming_router, "host1" if site.where(self.roaming_router) == "host3" else "host3")
        site.await_reach("dave", OUTSIDE)

    def check_a_filtered_port(self, host, is_upgraded):
        """A host that could not filter it keeps it shut."""
        site, name = self.site, f"filtered{len(self.site.lab.layout.guests)}"
        port = self.api.create("ports", network_id=self.blue["id"])
        plug_guest(site.lab, name, host, port, self.blue["mtu"])
        site.run(name, "ip", "address", "add", f"{port['fixed_ips'][0]['ip_address']}/24", "dev", "eth0")
        status = "ACTIVE" if is_upgraded else "ERROR"
        wait_for(lambda: self.api.show("ports", port["id"])["status"] == status, f"the port to be {status}")
        if is_upgraded:
            site.await_reach(name, self.alice)
        else:
            assert not site.reaches(name, self.alice)
        self.api.delete("ports", port["id"])

    def narrow(self):
        """As her owner is meant to. All that alice has open, she began herself."""
        port, default = self.api.find("ports", "alice"), self.api.find("security-groups", "default")["id"]
        assert set(port["security_groups"]) == {default, self.api.find("security-groups", "open-at-upgrade")["id"]}
        floating = self.site.floating_ip(self.public, "dave")["floating_ip_address"]
        self.site.await_reach("outside", floating)
        for name in ("alice", "dave"):
            self.api.update("ports", self.api.find("ports", name)["id"], security_groups=[default])
        self.site.settle()
        assert not self.site.reaches("outside", floating)


@contextmanager
def conversing(site, client, address):
    command = site.lab.command(client, *_TALK, "converse", address, str(ECHO))
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as talk:
        assert talk.stdout.readline() == "ready\n", talk.stderr.read()
        yield
        exchanges, fault = talk.communicate()
    assert talk.returncode == 0, f"From {client} to {address}: {fault}"
    assert int(exchanges) > 1


@contextmanager
def under_traffic(site, estate):
    """Fails if a ping is lost, a connection is broken or refused, or the firewall lets a forbidden packet by."""
    pings = {
        "over a tunnel": ("alice", estate.bob),
        "through a router and its firewall": ("alice", estate.carol),
        "through SNAT": ("alice", OUTSIDE),
        "to a floating IP": ("outside", estate.floating),
        "to a pool": ("alice", estate.vip),
    }
    site.run("carol", "nft", "-f", "-", input=_COUNT_PINGS.format(estate.bob))
    with ExitStack() as stack:
        for name in ("bob", "carol", "outside"):
            stack.enter_context(site.background(name, *_TALK, "echo", ECHO))
            wait_for(lambda name=name: f":{ECHO} " in site.out(name, "ss", "-Hltn"), f"{name} to listen")
        for source, address in pings.values():
            site.await_reach(source, address)
        stack.enter_context(site.background("bob", "ping", "-nq", "-i0.01", "-w600", estate.carol))
        lost = {path: stack.enter_context(site.pinging(*ends)) for path, ends in pings.items()}
        for client, address in pings.values():
            stack.enter_context(conversing(site, client, address))
        # These stay silent, and at the end the far side speaks first, so SNAT must have remembered them.
        with ExitStack() as caller, site.traffic("outside", "accept") as idle:
            caller.enter_context(site.traffic("alice", "connect", 5, 0, OUTSIDE))
            yield
    assert {path: numbers for path, numbers in lost.items() if numbers} == {}
    assert idle == {"held": 5, "answered": 5}
    assert "packets 0 " in site.out("carol", "nft", "list", "table", "ip", "watch")


def origins(site, name):
    """The folders that the Python of a machine's running process takes netmuster and its entry points from."""
    python = processes.process_of(site.lab.layout, name).cmdline()[0]
    return {Path(line) for line in site.out(name, python, "-P", "-c", _ORIGINS).splitlines()}


def stop(site, name):
    process = processes.process_of(site.lab.layout, name)
    process.terminate()
    wait_for(lambda: not process.is_running(), f"netmuster on {name} to stop")


def rotate_keys(site, old_hosts):
    """Every host follows the CA, and one that is upgraded makes the key that it owes."""
    ids = [host["id"] for host in site.api.list("hosts")]
    site.api.call("POST", "/rotations", {"rotation": {"key": "host", "host_ids": ids}})
    ca = site.api.call("POST", "/rotations", {"rotation": {"key": "ca", "now": True}})["rotation"]["ca"]["ca_file"]
    contacts = [site.lab.layout.path(host, "server.json") for host in HOSTS]
    wait_for(lambda: {json.loads(each.read_text())["ca"] for each in contacts} == {ca}, "all to trust the new CA")
    wait_for(lambda: tuple(it["name"] for it in site.api.list("hosts", key_state="due")) == old_hosts, "new keys")


@pytest.mark.timeout(500)
def test_an_upgrade_loses_no_packet_and_moves_no_work(tmp_path):
    old, settings = tmp_path / "release", tmp_path / "all.ini"
    settings.write_text(SETTINGS)
    with running_site(tmp_path / "lab", config_files=[settings], python=release.install(RELEASE, old)) as site:
        estate = Estate(site)
        placements = estate.placements()
        with site.lab.changing() as layout:
            layout.python = sys.executable

        with under_traffic(site, estate):
            for step, name in enumerate(("server", *HOSTS)):
                assert {each.is_relative_to(old) for each in origins(site, name)} == {True}
                devices, counted = estate.devices(), estate.bytes_balanced()
                stop(site, name)
                estate.renew_leases()
                site.heal(name)
                site.lab.wait_until_in_sync()
                assert {each.is_relative_to(old) for each in origins(site, name)} == {False}
                assert sum(host["version"] is None for host in site.api.list("hosts")) == len(HOSTS) - step
                assert devices - estate.devices() == set(), f"after {name}"

                rotate_keys(site, old_hosts=HOSTS[step:])
                estate.renew_leases()
                estate.change(step)
                estate.check_a_filtered_port("host2", is_upgraded=step >= 2)
                site.await_calm()
                assert estate.placements() == placements, f"after {name}"
                wait_for(lambda before=counted: estate.bytes_balanced() > before, "the pool's stats to go on rising")
        with under_traffic(site, estate):
            estate.narrow()

        group = site.api.show(GROUPS, estate.open_group["id"])
        names = {site.api.show(POLICIES, group[f"{way}_firewall_policy_id"])["name"] for way in ("ingress", "egress")}
        assert (group["status"], names) == ("ACTIVE", {"open-at-upgrade"})


def test_a_missing_release_is_named(tmp_path):
    with pytest.raises(pytest.fail.Exception, match=f"needs commit {'0' * 40}.*--unshallow"):
        release.install("0" * 40, tmp_path)
