"""What the agent changes in nftables and what it leaves alone, judged from the kernel's handles and from packets."""

import json

import pytest

from netmuster.client.waiting import wait_for
from netmuster.lab import guests

pytestmark = pytest.mark.slow

RULES, POLICIES, GROUPS = (f"fwaas/firewall_{name}" for name in ("rules", "policies", "groups"))
DOCKER = "table ip docker { chain c { type filter hook forward priority 0; counter; }; }"


def handles(site, host, *inside):
    """By table, or by table and chain, the handles of it and its rules. What is loaded anew has new ones."""
    found = {}
    for each in json.loads(site.out(host, *inside, "nft", "--json", "list", "ruleset"))["nftables"][1:]:
        ((kind, it),) = each.items()
        place = it["name"] if kind == "table" else f"{it['table']} {it.get('chain') or it['name']}"
        found.setdefault(f"{it['family']} {place}", []).append(it["handle"])
    return {place: numbers for place, numbers in found.items() if "docker" not in place}


def test_a_guest_a_floating_ip_a_rule_and_a_restart_replace_nothing(start_site):
    site = start_site(hosts=1)
    api, public, network = site.api, site.public_network(), site.network()
    router = site.router(network, gateway=public)
    site.guest("alice", "host1", network)
    (port,) = api.list("ports", network_id=network["id"], device_id=router["id"])
    rules = [api.create(RULES, action="allow", protocol=it)["id"] for it in ("icmp", "udp", "tcp")]
    inward, outward = (api.create(POLICIES, firewall_rules=[rule])["id"] for rule in rules[:2])
    group = api.create(GROUPS, ingress_firewall_policy_id=inward, egress_firewall_policy_id=outward, ports=[port["id"]])
    marked = api.create("qos/policies")["id"]
    api.create(f"qos/policies/{marked}/dscp_marking_rules", dscp_mark=26)
    api.update("networks", network["id"], qos_policy_id=marked)
    site.settle()
    in_router = "ip", "netns", "exec", f"qrouter-{router['id']}"

    def loaded():
        in_host = {f"host {place}": it for place, it in handles(site, "host1").items()}
        return in_host | handles(site, "host1", *in_router)

    before = loaded()
    assert {"host bridge netmuster-ports", "host bridge ext-qos", "inet ext-firewall"} <= before.keys()

    for inside in ((), in_router):
        site.run("host1", *inside, "nft", DOCKER)
    site.guest("bob", "host1", network)
    site.await_reach("outside", site.floating_ip(public, "bob")["floating_ip_address"])
    assert loaded() == before

    site.fault("host1", "kill")
    site.run("host1", *in_router, "nft", "delete table ip docker")
    site.heal("host1")
    site.settle()
    assert loaded() == before

    api.update(POLICIES, outward, firewall_rules=rules[1:])
    site.settle()
    rewritten = {place for place, numbers in loaded().items() if before.get(place) != numbers}
    assert rewritten == {f"inet ext-firewall egress-policy-{outward}-group-{group['id']}", "inet ext-firewall allowed"}

    site.run("host1", "ip", "link", "del", tap := f"tap{api.find('ports', 'bob')['id'][:11]}")
    listed = "nft", "list", "table", "bridge", "netmuster-ports"
    wait_for(lambda: tap not in site.out("host1", *listed), "the rules of a device that has vanished to go")


def test_a_fenced_router_stays_fenced_until_its_own_stay_ends(site):
    network = site.network()
    site.guest("alice", "host3", network)
    router = site.router(network, on="host1")
    late = site.api.create("ports", network_id=network["id"], **{"binding:host_id": "host1"})
    site.await_calm()
    site.fault("host1", "cut-control")
    wait_for(lambda: not site.host("host1")["alive"], "host1 to count as dead")

    def claims(name):
        return site.out("host1", "nft", "list", "set", "bridge", "netmuster-claims", name)

    site.move_router(router, "host2")
    wait_for(lambda: "qrh" in claims("fenced"), "the claim to be heard")
    site.fault("host2", "freeze")  # No further claim comes, to hide a fence that was lost.

    site.run("host1", "nft", DOCKER)
    guests.plug_guest(site.lab, "late", "host1", late, network["mtu"])
    wait_for(lambda: late["id"][:11] in claims("tokens"), "the new guest's token")
    assert "qrh" in claims("fenced")
    assert site.owners("alice", "0.0.0.0", "10.0.0.1") == [1]

    site.heal("host2")
    site.heal("host1")
    wait_for(lambda: "elements" not in claims("fenced"), "the fence to end with the stay")
    assert site.owners("alice", "0.0.0.0", "10.0.0.1") == [1]
    site.move_router(router, "host1")
    site.await_reach("alice", "10.0.0.1")
