import json

import pytest

pytestmark = pytest.mark.slow

FORWARD = "table ip6 wall { chain through { type filter hook forward priority 0; policy drop; }; }"
FIREWALL = "table inet wall { chain in { type filter hook input priority 0; tcp sport 9696 accept; drop; }; }"


def doctor(site):
    done = site.run(
        "host1", "netmuster", "doctor", "--state-dir", site.lab.layout.path("host1"), "-f", "json", check=False
    )
    faults = [it for it in json.loads(done.stdout) if it["result"] == "fault"]
    assert done.returncode == bool(faults)
    return {it["check"] for it in faults}, " ".join(it["detail"] for it in faults)


def test_the_doctor_finds_each_fault_and_gives_its_remedy(start_site):
    site = start_site(hosts=1)
    assert doctor(site) == (set(), "")

    site.fault("host1", "cut-uplink")
    site.run("host1", "nft", "-f", "-", input=f"{FORWARD}\n{FIREWALL}\n")
    site.run("host1", "ip", "link", "set", "dev", "eth0", "mtu", "1400")
    site.fault("host1", "cut-control")

    checks, details = doctor(site)
    assert checks == {"firewall", "mtu", "server", "uplinks"}
    for remedy in (
        "insert rule ip6 wall through",
        "Allow UDP port 4789",
        "global_physnet_mtu = 1400",
        "open TCP port 9696",
        "The physical network public is cut off. eth1 has no carrier. Check its cable",
    ):
        assert remedy in details


def test_cleanup_leaves_a_host_as_it_was_found(start_site):
    site = start_site(hosts=1)
    links, network = site.links("host1"), site.network()
    site.router(network, gateway=site.public_network())
    site.guest("a", "host1", network)
    policy = site.api.create("qos/policies")
    site.api.create(f"qos/policies/{policy['id']}/bandwidth_limit_rules", max_kbps=900)
    site.api.create(f"qos/policies/{policy['id']}/minimum_bandwidth_rules", min_kbps=90)
    site.api.update("networks", network["id"], qos_policy_id=policy["id"])
    site.settle()
    cleanup = "netmuster", "agent", "cleanup", "--forget", "--state-dir", site.lab.layout.path("host1")

    assert "Stop it first" in site.run("host1", *cleanup, check=False).stderr
    site.fault("host1", "kill")
    site.run("host1", *cleanup)

    assert site.links("host1") == links
    assert (site.namespaces("host1"), site.pids("host1", "dnsmasq"), site.out("host1", "nft", "list", "ruleset")) == (
        [],
        [],
        "",
    )
    assert list(site.lab.layout.path("host1").iterdir()) == []
