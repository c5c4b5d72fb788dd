"""What the operator or another program has made on a host stays as it was."""

import json
import re

import pytest

from netmuster.client.waiting import wait_for
from netmuster.lab.layout import underlay_address
from netmuster.lab.traffic import dropped_tunnel_packets, forge_tunnel

pytestmark = pytest.mark.slow
FLAT = {"provider:network_type": "flat", "provider:physical_network": "public"}


def clean_up(site, host):
    site.fault(host, "kill")
    site.run(host, "netmuster", "agent", "cleanup", "--state-dir", site.lab.layout.path(host))


def vnis(site, host):
    listed = site.out(host, "nft", "list", "set", "inet", "netmuster", "vnis").partition("elements")[2]
    return {int(number, 0) for number in re.findall(r"\b\d\w*", listed)}


def test_only_our_own_segments_are_filtered_and_for_as_long_as_their_devices_exist(start_site):
    site = start_site(hosts=1)
    network, host, stranger = site.network(), underlay_address("host1"), underlay_address("server")
    alice, vni = site.guest("alice", "host1", network), network["provider:segmentation_id"]
    theirs = {"provider:network_type": "vxlan", "provider:segmentation_id": vni ^ 1 or 2}

    with (
        forge_tunnel(site.lab, "host1", theirs, stranger, "10.9.0.1/24"),
        forge_tunnel(site.lab, "server", theirs, host, "10.9.0.2/24"),
    ):
        assert site.reaches("server", "10.9.0.1")
        site.run("host1", "sh", "-c", "nft list table inet netmuster | nft --check --file -")  # It can be saved.
        clashing = site.network("10.1.0.0/24", theirs)
        wait_for(lambda: "forged, which netmuster did not make" in str(site.host("host1")["problems"]), "the clash")
        assert site.reaches("server", "10.9.0.1")
        site.api.delete("networks", clashing["id"])

    # Evicted, but with an `ip` that fails to delete, so that its tunnel outlasts the wish for it.
    stuck = site.lab.layout.path("stuck")
    site.run("host1", "sh", "-c", _STUCK_IP, stuck)
    site.api.delete("agent_memberships", site.host("host1")["membership_id"])
    wait_for(lambda: "it is stuck" in str(site.host("host1")["problems"]), "the removal to fail")
    assert f"vxlan-{vni}" in site.links("host1")
    dropped = dropped_tunnel_packets(site.lab, "host1")
    with forge_tunnel(site.lab, "server", network, host, "10.0.0.99/24"):
        assert not site.reaches("server", alice)
        assert (vnis(site, "host1"), dropped_tunnel_packets(site.lab, "host1") > dropped) == ({vni}, True)

    stuck.unlink()
    wait_for(lambda: vnis(site, "host1") == set(), "the VNI to be free for others")
    assert f"vxlan-{vni}" not in site.links("host1")


_STUCK_IP = """
real=$(command -v ip) && mkdir /run/real && cp -L "$real" /run/real/ip && touch "$0"
cat > /run/stuck-ip <<END
#!/bin/sh
case "\\$*" in *-batch*) lines=\\$(cat) ;; *) exec /run/real/ip "\\$@" ;; esac
case "\\$lines" in *vxlan-*"link del group"*) [ ! -e "$0" ] || { echo it is stuck >&2; exit 1; } ;; esac
echo "\\$lines" | /run/real/ip "\\$@"
END
chmod +x /run/stuck-ip && mount --bind /run/stuck-ip "$real"
"""


def test_a_flat_network_changes_neither_the_mtu_nor_the_mac_of_the_operator_s_bridge(start_site):
    site = start_site(hosts=2)
    site.fault("host1", "kill")
    address = f"{underlay_address('host1')}/16"
    site.lab.machine("host1").ip(
        "link set dev eth0 address fc:ff:ff:00:00:01",  # Higher than nearly every random one.
        "link add name br0 up type bridge",
        f"address del {address} dev eth0",
        "link set dev eth0 master br0",
        f"address add {address} dev br0",
    )
    for other in ("server", "host2"):
        site.run(other, "ip", "neigh", "flush", "all")
    site.lab.layout.path("host1.lab.conf").write_text("[DEFAULT]\nhost=host1\n[linux_bridge]\nbridge_mappings=lan:br0")
    site.heal("host1")

    def own():
        return [(link["mtu"], link["address"]) for name, link in site.links("host1").items() if name in ("br0", "eth0")]

    before, tunnelled = own(), site.network()
    flat = site.network("10.7.0.0/24", FLAT | {"provider:physical_network": "lan"})
    site.guest("alice", "host1", tunnelled)
    bob = site.guest("bob", "host2", tunnelled)
    site.guest("carol", "host1", flat)
    dave = site.guest("dave", "host1", flat)

    for mtu in (1400, 1500):
        site.api.update("networks", flat["id"], mtu=mtu)
        site.settle()
        assert own() == before
        assert site.reaches("alice", bob, "-Mdo", "-s1422")
        assert site.reaches("carol", dave, "-Mdo", f"-s{mtu - 28}")
        assert site.host("host1")["problems"] == []

    site.run("host1", "ip", "link", "set", "dev", "eth0", "mtu", "9000")
    wait_for(lambda: [mtu for mtu, _ in own()] == [9000, 9000], "the bridge to follow its NIC")


def test_the_operator_s_queues_outlast_a_policy_a_restart_and_a_cleanup(start_site):
    site = start_site("[linux_bridge]\nresource_provider_bandwidths = rp_tunnelled:50000:50000\n", hosts=2)
    network = site.network()
    site.guest("alice", "host1", network)
    bob, port = site.guest("bob", "host2", network), site.api.find("ports", "alice")["id"]
    tap, policy = f"tap{port[:11]}", site.api.create("qos/policies")["id"]
    site.api.create(f"qos/policies/{policy}/minimum_bandwidth_rules", min_kbps=1000)
    for direction in ("ingress", "egress"):
        site.api.create(f"qos/policies/{policy}/bandwidth_limit_rules", max_kbps=9000, direction=direction)

    def tc(*lines):
        return site.run("host1", "tc", "-batch", "-", input="".join(f"{line}\n" for line in lines)).stdout

    def theirs():
        return set(tc("qdisc show", "class show dev eth0", "filter show dev eth0 egress").splitlines())

    def attach(policy):
        site.api.update("ports", port, qos_policy_id=policy)
        site.settle()

    def packets():
        """Through each of our queues, and through the operator's on the NIC."""
        shown = json.loads(site.out("host1", "tc", "-json", "-stats", "qdisc", "show"))
        return [each["packets"] for each in shown if each["handle"] in ("6e6d:", "1:")]

    def all_are_passed():
        earlier = packets()
        assert site.reaches("alice", bob)
        return len(earlier) == 4 and all(now >= then + 2 for then, now in zip(earlier, packets(), strict=False))

    tc(
        "qdisc add dev eth0 root handle 1: htb default 7",
        "class add dev eth0 parent 1: classid 1:7 htb rate 900mbit quantum 60000",
        "qdisc add dev eth0 clsact",
        "filter add dev eth0 egress pref 1 protocol ip u32 match ip dport 9 0xffff classid 1:7",
        f"qdisc add dev {tap} root handle 2: pfifo limit 77",
    )
    before = theirs()
    for ending in ("detach", "cleanup"):
        attach(policy)
        assert (before - theirs(), site.host("host1")["problems"], all_are_passed()) == (set(), [], True)
        site.fault("host1", "kill")
        site.heal("host1")
        assert all_are_passed()
        if ending == "detach":
            attach(None)
            assert theirs() == before
    (ifb,) = [name for name, link in site.links("host1").items() if "qos-eth0" in link.get("ifalias", "")]
    site.run("host1", "ip", "link", "del", "dev", ifb)  # Until it is mended, nothing at all leaves the host.
    wait_for(lambda: site.reaches("alice", bob) and all_are_passed(), "the repair")

    clean_up(site, "host1")
    assert theirs() == {line for line in before if not re.search(r"dev (tap|brq|vxlan-|nsh)", line)}


def test_a_minimum_gives_way_to_a_later_root_queue_and_spares_other_bridges(start_site):
    site = start_site("[linux_bridge]\nresource_provider_bandwidths = rp_tunnelled:50000:50000\n", hosts=1)
    site.guest("alice", "host1", site.network())
    port, policy = site.api.find("ports", "alice")["id"], site.api.create("qos/policies")["id"]
    site.api.create(f"qos/policies/{policy}/minimum_bandwidth_rules", min_kbps=1000)
    site.api.update("ports", port, qos_policy_id=policy)
    site.settle()

    def queues():
        shown = json.loads(site.out("host1", "tc", "-json", "qdisc", "show"))
        return sorted((each["dev"][:4], each["kind"]) for each in shown if each["handle"] != "0:")

    assert queues() == [("eth0", "htb")]
    site.lab.machine("host1").ip(
        "link add name br9 up type bridge",
        "link add name near master br9 up type veth peer name far",
        "link set dev far up",
        "address add 192.0.2.1/24 dev far",
    )
    watch = 'chain in { type filter hook input priority 0; iifname "near" ether type arp meta priority none counter; }'
    site.run("host1", "nft", "-f", "-", input=f"table bridge watch {{\n{watch}\n}}")
    site.reaches("host1", "192.0.2.2")
    assert "packets 0 " not in site.out("host1", "nft", "list", "table", "bridge", "watch"), (
        "their frames got our class"
    )
    site.run("host1", "tc", "-batch", "-", input="qdisc replace dev eth0 root handle 1: pfifo\n")
    wait_for(lambda: queues() == [("eth0", "clsact"), ("eth0", "pfifo"), ("ifbq", "htb")], "our queue to move")
    site.api.update("ports", port, qos_policy_id=None)
    site.settle()
    assert queues() == [("eth0", "pfifo")]

    site.run("host1", "tc", "qdisc", "add", "dev", "eth0", "ingress")
    site.api.update("ports", port, qos_policy_id=policy)
    wait_for(lambda: "Replace that by clsact" in str(site.host("host1")["problems"]), "the reason")
    assert queues() == [("eth0", "ingress"), ("eth0", "pfifo")]


def test_cleanup_removes_our_tables_and_devices_and_no_others(start_site):
    site = start_site(hosts=1)
    site.guest("alice", "host1", site.network())
    others = {"ip ext-vpn", "inet ext-qos", "bridge ext-mine", "inet netmuster-backup", "ip netmuster"}
    site.run("host1", "nft", "-f", "-", input="".join(f"add table {name}\n" for name in others))
    site.run("host1", "nft", "add", "table", "bridge", "ext-qos")  # Unmarked, as the first release made it.
    added_on = 'from netmuster.agent.linux.nft import Tables; Tables().keep("bridge ext-uninstalled", "")'
    site.run("host1", "python", "-c", added_on)
    neutrons = "tap12345678-ab"
    site.lab.machine("host1").ip(
        "link add name brq12345678-cd up type bridge",
        f"tuntap add dev {neutrons} mode tap",
        f"link set dev {neutrons} master brq12345678-cd alias theirs group 5",
    )
    before = site.links("host1")[neutrons]

    clean_up(site, "host1")

    assert {line.removeprefix("table ") for line in site.out("host1", "nft", "list", "tables").splitlines()} == others
    after = site.links("host1")
    assert set(after) == {"lo", "eth0", "eth1", "brq12345678-cd", neutrons}
    assert [after[neutrons].get(key) for key in ("master", "ifalias", "group")] == [before["master"], "theirs", "5"]
