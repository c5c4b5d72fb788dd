import json
import re
import subprocess
from contextlib import ExitStack

import pytest

from netmuster.client.waiting import wait_for
from tests.support.encryption import ENCRYPTED

pytestmark = pytest.mark.slow


def attach(site, collection, name, **rules):
    policy = site.api.create("qos/policies")
    for type, listed in rules.items():
        for rule in listed:
            site.api.create(f"qos/policies/{policy['id']}/{type}_rules", **rule)
    site.api.update(collection, site.api.find(collection, name)["id"], qos_policy_id=policy["id"])
    site.settle()
    assert [host["problems"] for host in site.api.list("hosts") if host["problems"]] == []


def rates(site, server, address, *clients):
    """In Mbit/s, for clients that run at once. Each is a guest's name, followed by options of iperf3."""
    with ExitStack() as stack:
        ports = [str(5201 + n) for n in range(len(clients))]
        for port in ports:
            stack.enter_context(site.background(server, "iperf3", "-s", "-p", port))
            wait_for(lambda port=port: f":{port} " in site.out(server, "ss", "-Hltn"), "iperf3")
        commands = (
            site.lab.command(name, "iperf3", "-Jc", address, "-p", port, "-t3", "-O1", *options)
            for port, (name, *options) in zip(ports, map(str.split, clients), strict=True)
        )
        runs = [stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE)) for command in commands]
        return [json.load(run.stdout)["end"]["sum_received"]["bits_per_second"] / 1e6 for run in runs]


def shaped(site, host):
    return sorted(re.findall(r"qdisc (tbf|htb|ingress)", site.out(host, "tc", "qdisc", "show")))


def test_limits_hold_in_each_direction_and_leave_nothing_behind(start_site):
    site = start_site(hosts=2)
    network = site.network()
    site.guest("a", "host1", network)
    address = site.guest("b", "host2", network)

    attach(site, "ports", "a", bandwidth_limit=[{"max_kbps": 20_000}, {"max_kbps": 40_000, "direction": "ingress"}])
    site.fault("host1", "kill")
    site.heal("host1")
    tap = f"tap{site.api.find('ports', 'a')['id'][:11]}"
    site.run("host1", "tc", "-batch", "-", input=f"qdisc del dev {tap} root\nqdisc del dev {tap} ingress\n")
    wait_for(lambda: shaped(site, "host1") == ["ingress", "tbf", "tbf"], "the repair")

    assert rates(site, "b", address, "a") == [pytest.approx(20, rel=0.1)]
    assert rates(site, "b", address, "a -R") == [pytest.approx(40, rel=0.1)]
    site.api.update("ports", site.api.find("ports", "a")["id"], qos_policy_id=None)
    site.settle()
    assert shaped(site, "host1") == []
    assert not [name for name in site.links("host1") if re.fullmatch(r"ifb.{11}", name)]
    assert site.reaches("a", address)


def test_changed_rules_apply_to_a_flow_that_is_running(start_site):
    site = start_site(hosts=2)
    network = site.network()
    site.guest("a", "host1", network)
    address = site.guest("b", "host2", network)
    attach(site, "ports", "a", bandwidth_limit=[{"max_kbps": 100_000}], dscp_marking=[{"dscp_mark": 10}])
    policy = site.api.show("qos/policies", site.api.find("ports", "a")["qos_policy_id"])
    watch = "table ip watch { chain in { type filter hook input priority 0; ip dscp 26 counter; }; }"
    site.run("b", "nft", "-f", "-", input=watch)

    def change(type, **changes):
        (id,) = (rule["id"] for rule in policy["rules"] if rule["type"] == type)
        site.api.update(f"qos/policies/{policy['id']}/{type}_rules", id, **changes)
        site.settle()

    def delayed():
        shown = json.loads(site.out("host1", "tc", "-json", "-stats", "qdisc", "show"))
        return sum(each["overlimits"] for each in shown)

    with site.background("a", "ping", "-q", "-s1400", "-i0.005", "-w100", address):
        wait_for(lambda: site.out("b", "ip", "neigh"), "the ping")
        assert (delayed(), "packets 0 " in site.out("b", "nft", "list", "table", "ip", "watch")) == (0, True)
        change("dscp_marking", dscp_mark=26)
        wait_for(lambda: "packets 0 " not in site.out("b", "nft", "list", "table", "ip", "watch"), "the new mark")
        change("bandwidth_limit", max_kbps=100)
        wait_for(delayed, "the new limit to bite")


@pytest.mark.parametrize("has_own_queue", [False, True])
def test_a_minimum_holds_under_contention(start_site, has_own_queue):
    site = start_site("[linux_bridge]\nresource_provider_bandwidths = rp_tunnelled:50000:50000\n", hosts=2)
    if has_own_queue:
        site.run("host1", "tc", "qdisc", "add", "dev", "eth0", "root", "pfifo")
    network = site.network()
    for name in ("gold", "greedy"):
        site.guest(name, "host1", network)
    address = site.guest("far", "host2", network)

    attach(site, "ports", "gold", minimum_bandwidth=[{"min_kbps": 35_000}])

    gold, greedy = rates(site, "far", address, "gold", "greedy -P8")
    assert gold > 0.9 * 35
    assert gold + greedy < 55
    site.api.delete("ports", site.api.find("ports", "gold")["id"])
    site.settle()
    assert shaped(site, "host1") == []


def test_a_minimum_holds_through_encryption(start_site):
    """At a rate so low that wireguard-go is not what limits it."""
    site = start_site(f"{ENCRYPTED}[linux_bridge]\nresource_provider_bandwidths = rp_tunnelled:5000:5000\n", hosts=2)
    network = site.network()
    for name in ("gold", "greedy"):
        site.guest(name, "host1", network)
    address = site.guest("far", "host2", network)
    attach(site, "ports", "gold", minimum_bandwidth=[{"min_kbps": 3500}])

    site.api.call("POST", "/tunnel_keys/rotate")
    wait_for(lambda: "netmuster-wg1" not in site.links("host1"), "the old keys to go")
    site.settle()

    gold, _ = rates(site, "far", address, "gold", "greedy -P8")
    assert 0.9 * 3.5 < gold < 5.5


def test_a_network_s_mark_shows_on_the_wire_inside_and_outside_the_tunnel(start_site):
    site = start_site(hosts=2)
    network = site.network(network={"name": "blue"})
    site.guest("a", "host1", network)
    address = site.guest("b", "host2", network)
    for name, match in (("b", "icmp type echo-request"), ("host2", "udp dport 4789")):
        watch = f"table ip watch {{ chain in {{ type filter hook input priority 0; {match} ip dscp 26 counter; }}; }}"
        site.run(name, "nft", "-f", "-", input=watch)

    def marked():
        assert site.reaches("a", address)
        return ["packets 0 " not in site.out(name, "nft", "list", "table", "ip", "watch") for name in ("b", "host2")]

    assert marked() == [False, False]
    attach(site, "networks", "blue", dscp_marking=[{"dscp_mark": 26}])
    assert marked() == [True, True]
