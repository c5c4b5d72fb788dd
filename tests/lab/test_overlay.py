import json

import pytest

from netmuster.client.waiting import wait_for
from netmuster.lab.layout import underlay_address
from netmuster.lab.traffic import dropped_tunnel_packets, forge_tunnel

pytestmark = pytest.mark.slow
FLAT = {"provider:network_type": "flat", "provider:physical_network": "public"}


def peers_of(site, host):
    listed = json.loads(site.out(host, "nft", "--json", "list", "set", "inet", "netmuster", "peers"))
    return listed["nftables"][1]["set"].get("elem", [])


def test_guests_on_two_hosts_talk_over_vxlan_at_full_mtu(site):
    network = site.network()
    site.guest("alice", "host1", network)
    bob = site.guest("bob", "host2", network)

    assert site.reaches("alice", bob, "-Mdo", "-s1422")
    assert not site.reaches("alice", bob, "-Mdo", "-s1423")
    tunnel = site.links("host1")[f"vxlan-{network['provider:segmentation_id']}"]["linkinfo"]
    assert (tunnel["info_data"]["port"], tunnel["info_data"]["learning"]) == (4789, False)
    assert tunnel["info_slave_data"]["isolated"]
    assert (peers_of(site, "host1"), peers_of(site, "host3")) == ([underlay_address("host2")], [])
    assert set(site.links("host3")) == {"lo", "eth0", "eth1"}


def test_a_forged_tunnel_works_only_from_a_peers_address(start_site):
    site = start_site(admit=False)
    site.admit("host1")
    network = site.network()
    alice = site.guest("alice", "host1", network)

    def alice_has_heard():
        site.reaches("host3", alice)
        return "10.0.0.99" in site.out("alice", "ip", "neigh")

    with forge_tunnel(site.lab, "host3", network, underlay_address("host1"), "10.0.0.99/24"):
        assert not alice_has_heard()
        assert dropped_tunnel_packets(site.lab, "host1") > 0
        # The control: the very same packets arrive once host1 counts host3 as a peer.
        site.fault("host3", "kill")
        site.admit("host3")
        site.api.create("ports", network_id=network["id"], **{"binding:host_id": "host3"})
        wait_for(alice_has_heard, "the forged packets to arrive")


def test_eviction_cuts_a_host_off_even_if_it_does_not_cooperate(site):
    network = site.network()
    site.guest("alice", "host1", network)
    bob, carol = site.guest("bob", "host2", network), site.guest("carol", "host3", network)
    assert site.reaches("alice", bob)
    site.fault("host1", "freeze")

    site.api.delete("agent_memberships", site.host("host1")["membership_id"])
    site.lab.wait_until_in_sync("host2", "host3")

    assert not site.reaches("alice", bob)
    assert not site.reaches("alice", carol)
    assert site.reaches("bob", carol)
    assert underlay_address("host1") not in site.out("host2", "bridge", "fdb")
    assert [agent["host"] for agent in site.api.list(f"networks/{network['id']}/dhcp-agents")] == ["host2"]
    assert site.api.find("ports", "alice")["status"] == "DOWN"

    site.heal("host1")
    assert (site.namespaces("host1"), site.pids("host1", "dnsmasq")) == ([], [])
    site.admit("host1")
    site.await_reach("alice", bob)


def test_two_projects_with_the_same_cidr_cannot_reach_each_other(site):
    red, blue = (site.network(network={"project_id": site.project(name)}) for name in ("red", "blue"))
    first, same = site.guest("red1", "host1", red), site.guest("blue1", "host1", blue)
    second = site.guest("red2", "host2", red)

    assert first == same
    assert site.reaches("red1", second)
    assert not site.reaches("blue1", second)
    assert site.api.find("ports", "red1")["mac_address"] in site.out("red2", "ip", "neigh", "show", first)


@pytest.mark.parametrize("kind", [{}, FLAT], ids=["vxlan", "flat"])
def test_no_guest_can_reach_a_host(site, kind):
    network = site.network(network=kind)
    site.guest("alice", "host1", network)
    site.guest("bob", "host2", network)
    target = underlay_address("host1")
    bridge = site.links("host1")[f"brq{network['id'][:11]}"]

    watch = "icmp type echo-request ip saddr != 198.19.0.0/16 counter"  # The other hosts' probes are no guests'.
    site.run("host1", "nft", f"table ip watch {{ chain in {{ type filter hook input priority 0; {watch}; }}; }}")

    def echoes_received():
        return int(site.out("host1", "nft", "list", "table", "ip", "watch").partition("packets ")[2].split()[0])

    def attack(guest):
        # The guest helps itself to a route and to the bridge's MAC, so that nothing but our rules is in the way.
        site.run(guest, "ip", "route", "replace", target, "dev", "eth0")
        site.run(guest, "ip", "neigh", "replace", target, "lladdr", bridge["address"], "dev", "eth0")
        return site.reaches(guest, target)

    site.run("host1", "sh", "-c", "for f in /proc/sys/net/ipv4/conf/*/rp_filter; do echo 0 > $f; done")
    assert not attack("alice")
    assert not attack("bob")
    assert echoes_received() == 0
    assert "inet" not in site.out("host1", "ip", "address", "show", "dev", bridge["ifname"])

    site.fault("host1", "freeze")
    site.run("host1", "nft", "delete", "table", "bridge", "netmuster")
    attack("alice")
    assert echoes_received() > 0


def test_a_virtual_address_follows_the_guest_that_announces_it(site):
    network = site.network()
    for name, host in (("client", "host1"), ("first", "host2"), ("second", "host3")):
        site.guest(name, host, network)
        site.allow(name, "10.0.0.200")
    site.run("first", "ip", "address", "add", "10.0.0.200/24", "dev", "eth0")
    assert site.reaches("client", "10.0.0.200")

    site.run("first", "ip", "address", "del", "10.0.0.200/24", "dev", "eth0")
    site.run("second", "ip", "address", "add", "10.0.0.200/24", "dev", "eth0")
    site.run("second", "busybox", "arping", "-U", "-c1", "-w1", "-I", "eth0", "10.0.0.200", check=False)

    assert site.api.find("ports", "second")["mac_address"] in site.out("client", "ip", "neigh", "show", "10.0.0.200")


def test_a_flat_network_joins_guests_to_the_physical_one(site):
    network = site.network("198.18.0.0/16", FLAT, allocation_pools=[{"start": "198.18.1.1", "end": "198.18.1.99"}])

    alice = site.guest("alice", "host2", network)

    assert site.reaches("alice", "198.18.0.1", "-Mdo", "-s1472")
    assert site.reaches("outside", alice)


def test_a_flat_network_can_be_an_existing_bridge_which_is_left_as_it_was(site):
    site.fault("host1", "kill")
    site.lab.machine("host1").ip("link add name br-ex up type bridge", "link set dev eth1 master br-ex")
    site.lab.layout.path("host1.lab.conf").write_text(
        "[DEFAULT]\nhost=host1\n[linux_bridge]\nbridge_mappings=public:br-ex"
    )
    site.heal("host1")
    network = site.network("198.18.0.0/16", FLAT)

    site.guest("alice", "host1", network)

    assert site.reaches("alice", "198.18.0.1")
    site.api.delete("ports", site.api.find("ports", "alice")["id"])
    site.api.delete("networks", network["id"])
    site.settle()
    assert {name: link.get("master") for name, link in site.links("host1").items()} == {
        "lo": None,
        "eth0": None,
        "eth1": "br-ex",
        "br-ex": None,
    }


def test_a_local_network_stays_on_its_host(start_site):
    site = start_site(hosts=1)
    network = site.network(network={"provider:network_type": "local"})
    site.guest("alice", "host1", network)

    assert site.reaches("alice", site.guest("bob", "host1", network))
    assert not [name for name in site.links("host1") if name.startswith("vxlan")]


def test_a_host_says_why_it_cannot_build_a_network_and_recovers(site):
    network = site.network()
    alice = site.guest("alice", "host1", network)
    site.guest("bob", "host2", network)

    site.run("host2", "ip", "link", "set", "dev", "eth0", "mtu", "1400")

    wait_for(lambda: site.api.find("ports", "bob")["status"] == "ERROR", "the port's status")
    assert "needs 1500 on eth0, which has 1400" in site.api.find("ports", "bob")["status_description"]
    assert network["id"] in site.host("host2")["problems"][0]
    site.run("host2", "ip", "link", "set", "dev", "eth0", "mtu", "1500")
    wait_for(lambda: site.api.find("ports", "bob")["status"] == "ACTIVE", "the recovery")
    assert site.reaches("bob", alice)


def test_disabling_a_port_or_its_network_stops_its_traffic(site):
    network = site.network()
    site.guest("alice", "host1", network)
    bob = site.guest("bob", "host2", network)

    for collection, id in (("ports", site.api.find("ports", "bob")["id"]), ("networks", network["id"])):
        site.api.update(collection, id, admin_state_up=False)
        site.settle()
        assert (site.reaches("alice", bob), site.api.find("ports", "bob")["status"]) == (False, "DOWN")
        site.api.update(collection, id, admin_state_up=True)
        site.await_reach("alice", bob)


def test_deleting_everything_leaves_the_hosts_as_they_were(site):
    network = site.network()
    site.guest("alice", "host1", network), site.guest("bob", "host2", network)

    for name in ("alice", "bob"):
        site.api.delete("ports", site.api.find("ports", name)["id"])
    site.api.delete("networks", network["id"])
    site.settle()

    for host in ("host1", "host2"):
        assert set(site.links(host)) == {"lo", "eth0", "eth1"}
        assert (site.namespaces(host), site.pids(host, "dnsmasq"), peers_of(site, host)) == ([], [], [])
