"""Hosts as operators have them: with Docker, ufw, a bridge that runs spanning tree or is late, and hardened sysctls."""

import json
import re

import pytest

from netmuster.client.waiting import wait_for
from netmuster.lab.layout import OUTSIDE_ADDRESS, underlay_address
from tests.support.farm import Farm
from tests.support.firewalls import start_docker, start_ufw

pytestmark = pytest.mark.slow
BRIDGE = "link add name br0 up type bridge\nlink set dev eth1 master br0\n"
OUTSIDE = OUTSIDE_ADDRESS.partition("/")[0]


def map_a_bridge(site, host):
    """The agent starts again, and the bridge is not there yet."""
    site.fault(host, "kill")
    settings = f"[DEFAULT]\nhost = {host}\n[linux_bridge]\nbridge_mappings = public:br0\n"
    site.lab.layout.path(f"{host}.lab.conf").write_text(settings)
    site.heal(host)


def problem(site, host, words):
    """Waits for the host to have it, and sees that `status` and the doctor have it too."""
    (found,) = wait_for(lambda: [it for it in site.host(host)["problems"] if words in it], f"{host} to say {words}")
    wait_for(lambda: words in " ".join(site.api.call("GET", "/status")["status"]["faults"]), "status to say it")
    assert any(words in each for each in doctor_s_faults(site, host))
    return found


def doctor_s_faults(site, host):
    own = "--state-dir", site.lab.layout.path(host), "--config-file", site.lab.layout.path(f"{host}.lab.conf")
    findings = json.loads(site.run(host, "netmuster", "doctor", *own, "-f", "json", check=False).stdout)
    return [it["detail"] for it in findings if it["result"] == "fault"]


def follow_remedy(site, host, problem):
    site.run(host, "sh", "-c", re.search("`(.*?)`", problem)[1])
    wait_for(lambda: site.host(host)["problems"] == [], f"{host} to be well")


def test_guests_get_past_docker_and_ufw_and_nothing_else_does(start_site):
    site = start_site(hosts=2)
    site.run("host1", "ip", "-batch", "-", input=BRIDGE)
    map_a_bridge(site, "host1")
    # The router must stay on the bridge, though ufw drops even pings for a moment as it loads.
    site.api.update("agents", site.agent("host2", "L3 agent")["id"], admin_state_up=False)
    public, network = site.public_network(), site.network("172.17.0.0/24")
    modes = dict.fromkeys(("ipv6_address_mode", "ipv6_ra_mode"), "slaac")
    six = site.api.create("subnets", network_id=network["id"], cidr="fd00:17::/64", ip_version=6, **modes)
    site.router(network, {"subnet": six}, gateway=public, on="host1")
    alice, bob = site.guest("alice", "host1", network), site.guest("bob", "host2", network)
    floating = site.floating_ip(public, "alice")["floating_ip_address"]
    bob6 = next(it["ip_address"] for it in site.api.find("ports", "bob")["fixed_ips"] if ":" in it["ip_address"])

    def all_works():
        for caller, address in (("alice", bob), ("alice", bob6), ("bob", OUTSIDE), ("outside", floating)):
            site.await_reach(caller, address)
        assert site.seen_as("alice", "bob", bob) == alice
        assert site.seen_as("bob", "alice", alice) == bob
        assert (site.host("host1")["problems"], doctor_s_faults(site, "host1")) == ([], [])

    start_docker(site, "host1", "nft", own=alice, container=bob)
    start_docker(site, "host2", "legacy", own=bob, container=alice)
    all_works()

    start_ufw(site, "host1")
    remedy = problem(site, "host1", "`ufw prepend allow 4789")
    assert f"drops UDP port 4789 from {underlay_address('host2')}" in remedy
    assert not site.reaches("alice", bob)
    site.run("host1", "sh", "-c", re.search("`(.*?)`", problem(site, "host1", "`ufw prepend allow 4788"))[1])
    follow_remedy(site, "host1", remedy)
    site.run("host1", "ufw", "reload")
    site.run("host1", "iptables", "-I", "FORWARD", "-i", "br0", "-j", "DROP")
    for chain in ("PREROUTING", "FORWARD"):
        site.run("host1", "iptables", "-t", "mangle", "-I", chain, "-j", "MARK", "--set-mark", "0xffff")
    all_works()

    own = "netns add own\nlink add own0 master br0 up type veth peer name eth0 netns own"
    site.run("host1", "ip", "-batch", "-", input=own)
    site.run("host1", "ip", "-n", "own", "-batch", "-", input="address add 198.18.9.9/16 dev eth0\nlink set eth0 up")
    for caller in ("outside", "alice"):  # The operator's own guest is still behind the operator's rules.
        assert not site.reaches(caller, "198.18.9.9")
    site.run("host1", "iptables", "-I", "FORWARD", "-i", "br0", "-o", "br0", "-j", "ACCEPT")
    for caller in ("outside", "alice"):
        site.await_reach(caller, "198.18.9.9")

    for host, backend in (("host1", "nft"), ("host2", "legacy")):
        saving = "sh", "-c", f"iptables-{backend}-save; ip6tables-{backend}-save"
        assert site.out(host, *saving).count("netmuster") >= 3
        site.fault(host, "kill")
        site.run(host, "netmuster", "agent", "cleanup", "--state-dir", site.lab.layout.path(host))
        assert "netmuster" not in site.out(host, *saving) + site.out(host, "nft", "list", "tables")


def test_a_bridge_that_is_late_runs_spanning_tree_or_is_behind_the_operator_s_nftables(start_site):
    site = start_site(hosts=1)
    map_a_bridge(site, "host1")
    problem(site, "host1", "br0, which does not exist")
    public, network = site.public_network(), site.network()
    stp = "link set dev br0 type bridge stp_state 1 forward_delay 200\n"
    site.run("host1", "ip", "-batch", "-", input=BRIDGE + stp)
    remedy = problem(site, "host1", "spanning tree")

    router = site.api.create("routers", external_gateway_info={"network_id": public["id"]})
    gateway, waits = router["external_gateway_info"]["external_fixed_ips"][0]["ip_address"], []

    def is_active():
        now = site.api.show("routers", router["id"])
        if now["status_description"] == "Spanning tree on br0 does not forward for it yet." and not waits:
            waits.append(site.run("host1", "sh", "-c", remedy.split("`")[1]))  # The port waits on all the same.
        return now["status"] == "ACTIVE"

    wait_for(is_active, "the router")
    assert site.reaches("outside", gateway)
    assert waits

    site.run("host1", "ip", "link", "set", "dev", "eth1", "nomaster")
    wait_for(lambda: "no carrier on the physical network public" in str(site.host("host1")["problems"]), "the loss")
    site.run("host1", "ip", "link", "set", "dev", "eth1", "master", "br0")

    site.run("host1", "ip", "link", "set", "dev", "br0", "down")
    follow_remedy(site, "host1", problem(site, "host1", "br0 is down"))

    site.guest("alice", "host1", network)
    site.api.call("PUT", f"/routers/{router['id']}/add_router_interface", {"subnet_id": network["subnet"]["id"]})
    site.await_reach("alice", OUTSIDE)
    site.run("host1", "nft", "table inet wall { chain through { type filter hook forward priority 0; policy drop; }; }")
    remedy = problem(site, "host1", "table inet wall drops guests' traffic")
    assert not site.reaches("alice", OUTSIDE)
    follow_remedy(site, "host1", remedy)
    assert site.reaches("alice", OUTSIDE)


def test_a_pool_on_two_subnets_answers_whatever_its_namespace_has_inherited(start_site):
    """Only `make vm` can harden the real machine, which it inherits from. Here it is as an upgrade finds it."""
    site = start_site(hosts=1)
    with Farm(site, hosts=["host1"] * 3) as farm:
        front = site.network("10.1.0.0/24")
        site.router(farm.network, front)
        farm.serve("a")
        farm.serve("b")
        farm.balance(subnet_id=front["subnet"]["id"])
        assert farm.answers() == "aabb"
        # A ping for it comes through the router, and its reply leaves by the VIP's port.
        (own,) = site.api.list("ports", network_id=farm.network["id"], device_owner="neutron:LOADBALANCER")
        far_side = own["fixed_ips"][0]["ip_address"]
        site.guest("near", "host1", front)
        assert site.reaches("near", far_side)

        hardening = "cd /proc/sys/net/ipv4/conf; for each in */rp_filter; do echo 1 > $each; done"
        site.run("host1", "ip", "netns", "exec", f"qlbaas-{farm.pool['id']}", "sh", "-c", hardening)
        assert not site.reaches("near", far_side)
        site.fault("host1", "kill")
        site.heal("host1")
        assert site.reaches("near", far_side)
        assert farm.answers() == "aabb"


def test_a_tap_comes_back_when_it_is_made_again_and_after_a_reboot(start_site):
    site = start_site(hosts=1)
    network = site.network()
    ports = {name: site.api.create("ports", name=name, network_id=network["id"]) for name in ("made", "lent", "gone")}

    def make(name):
        site.run("host1", "ip", "tuntap", "add", "dev", name, "mode", "tap")

    def await_active(*names):
        def active():
            return {it["name"] for it in site.api.list("ports", status="ACTIVE")} & ports.keys()

        wait_for(lambda: active() == set(names), f"only {names} to be ACTIVE")
        site.settle()
        assert {name for name, link in site.links("host1").items() if name in ports and "master" in link} == set(names)

    make("lent")
    make("gone")
    for name in ports:
        site.run("host1", "netmuster", "port", "plug", name, "--tap", name)
    site.run("host1", "netmuster", "port", "unplug", "gone")
    site.settle()
    site.api.update("ports", ports["gone"]["id"], **{"binding:host_id": "host1"})
    for name, other in (("lent", "made"), ("made", "lent")):
        site.run("host1", "ip", "link", "del", "dev", name)
        await_active(other)
        make(name)
        await_active("made", "lent")
    site.run("host1", "ip", "link", "set", "dev", "lent", "alias", "", "mtu", "1400")
    await_active("made")
    site.run("host1", "netmuster", "port", "plug", "lent", "--tap", "lent")

    site.fault("host1", "power-off")
    site.heal("host1")
    await_active("made")
    make("gone")
    make("lent")
    await_active("made", "lent")
