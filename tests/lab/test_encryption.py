"""Encrypted tunnels, judged from the packets on the underlay."""

import json
import sys

import psutil
import pytest

from netmuster.client.waiting import wait_for
from netmuster.lab.layout import underlay_address
from netmuster.lab.traffic import dropped_tunnel_packets
from netmuster.model.names import PEER_PORT, PROBE_TOS
from tests.lab.test_failover import Edge
from tests.support.encryption import (
    ENCRYPTED,
    WIREGUARD,
    WITH_MARKER,
    await_end_of_change,
    count,
    restart_server_with,
    tapped,
    tunnels,
    wireguard_devices,
    wireguard_peers,
)
from tests.support.packets import UDP, Packet

pytestmark = pytest.mark.slow

HOSTS = "host1", "host2", "host3"
_SEND = """
import socket, sys
socket.socket(type=socket.SOCK_DGRAM).sendto(bytes.fromhex(sys.argv[3]), (sys.argv[1], int(sys.argv[2])))
"""


def send(site, name, address, port, payload):
    """Returns whether the machine's kernel took it."""
    return not site.run(name, sys.executable, "-SIc", _SEND, address, port, payload.hex(), check=False).returncode


def test_nothing_crosses_the_underlay_in_the_clear_whatever_is_taken_away(start_site):
    site = start_site(ENCRYPTED, hosts=2)
    network, (here, there) = site.network(), map(underlay_address, HOSTS[:2])
    alice, bob = site.guest("alice", "host1", network), site.guest("bob", "host2", network)
    segment = network["provider:segmentation_id"]
    with tapped(site, "host1") as seen, site.pinging("alice", bob):
        restart_server_with(site, "[vxlan]\nudp_dstport = 8472\n")
        site.lab.wait_until_in_sync()
    assert seen == {"udp 4787"}
    assert site.links("host1")[f"vxlan-{segment}"]["linkinfo"]["info_data"]["port"] == 8472
    assert "udp dport 8472" in site.out("host1", "nft", "list", "table", "inet", "netmuster-tunnel-flows")
    assert wireguard_peers(site, "host1") == {site.host("host2")["wireguard_key"]}
    messages = count(site, "host2", f"udp dport {PEER_PORT} udp length 13")

    with tapped(site, "host1") as seen:
        assert network["mtu"] == 1390
        assert site.reaches("alice", bob, "-Mdo", "-s1362", *WITH_MARKER)
        assert not site.reaches("alice", bob, "-Mdo", "-s1363")
        assert send(site, "host1", there, PEER_PORT, b"hello")
        wait_for(messages, "a message between hosts")
    assert seen == {"udp 4787"}
    assert site.host("host1")["warnings"] == site.host("host1")["problems"] == []

    # A machine of the LAN that uses host1's address adds nothing to the network, and says nothing to host2.
    macs = [site.api.find("ports", name)["mac_address"] for name in ("alice", "bob")]
    forged = b"\x08\0\0\0" + (segment << 8).to_bytes(4) + Packet(alice, bob, UDP, 9, 9).frame(*macs, b"")
    arrivals = count(site, "bob", "udp dport 9")
    posing = f"type filter hook postrouting priority 0; udp dport {{ 8472, {PEER_PORT} }} ip saddr set {here};"
    site.run("server", "nft", f"table ip pose {{ chain out {{ {posing} }}; }}")
    assert send(site, "server", there, 8472, forged)
    assert send(site, "server", there, PEER_PORT, b"hello")
    wait_for(lambda: dropped_tunnel_packets(site.lab, "host2") == 2, "both to be dropped")
    assert (arrivals(), messages()) == (0, 1)
    assert send(site, "host1", there, 8472, forged)  # The control: the same bytes pass through WireGuard.
    wait_for(arrivals, "the frame from the true host1")

    with tapped(site, "host1") as seen:
        for damage in ("ip link del dev netmuster-wg1", "ip rule flush table 4787", "ip route flush table 4787"):
            site.run("host1", *damage.split())
            site.await_reach("alice", bob, *WITH_MARKER)
        tables = set(site.out("host1", "nft", "list", "tables").splitlines())
        site.run("host1", "nft", "flush", "ruleset")
        # The stopgaps come first. An agent that is killed before it has taken them away leaves its guests cut off.
        wait_for(lambda: set(site.out("host1", "nft", "list", "tables").splitlines()) == tables, "the repair")
        assert "oifgroup !=" in site.out("host1", "nft", "list", "ruleset", "inet")
        site.await_reach("alice", bob)
    assert seen == {"udp 4787"}

    site.fault("host1", "kill")
    with tapped(site, "host1") as seen:
        assert site.reaches("alice", bob, *WITH_MARKER)
        # The kernel answers for a tunnel that has gone, and quotes the packet. Routes alone must encrypt that.
        refusals = count(site, "host2", "icmp type destination-unreachable")
        site.run("host1", "ip", "link", "del", "dev", f"vxlan-{segment}")
        site.run("host1", "nft", "flush", "ruleset")
        wait_for(lambda: not site.reaches("bob", alice, *WITH_MARKER) and refusals(), "host1's kernel to answer")
        site.run("host1", "ip", "link", "del", "dev", "netmuster-wg1")
        assert not send(site, "host1", there, 8472, forged)
        assert not site.reaches("alice", bob, *WITH_MARKER)
        assert not send(site, "host1", there, PEER_PORT, b"hello")
    assert seen == {"udp 4787"}
    assert site.reaches("host1", underlay_address("host2"))  # The host's own traffic is left alone.

    state = site.lab.layout.path("host1")
    (private,) = json.loads((state / "wireguard.json").read_text())["keys"].values()
    assert not [
        it
        for it in site.lab.layout.path().rglob("*")
        if it.is_file() and it.parent != state and private.encode() in it.read_bytes()
    ]
    site.heal("host1")
    site.await_reach("alice", bob)
    site.fault("host1", "kill")
    site.run("host1", "netmuster", "agent", "cleanup", "--state-dir", state)
    assert set(site.links("host1")) == {"lo", "eth0", "eth1"}
    assert "4787" not in site.out("host1", "ip", "rule") + site.out("host1", "ip", "route", "show", "table", "all")
    assert not (state / "wireguard.json").exists()
    wait_for(lambda: not site.pids("host1", "wireguard-go"), "wireguard-go to end")


def test_wireguard_go_outlasts_more_events_of_links_than_it_can_read(start_site):
    site = start_site(ENCRYPTED, hosts=2)
    ping = "host1", underlay_address("host2"), "-Q", str(PROBE_TOS)
    site.await_reach(*ping)
    (daemon,) = map(psutil.Process, site.pids("host1", "wireguard-go"))

    daemon.suspend()
    site.run("host1", "ip", "-batch", "-", input="".join(f"link set lo alias {n}\n" for n in range(2000)))
    daemon.resume()

    for _ in range(2):  # It would notice at its next packet.
        site.await_reach(*ping)
    assert site.pids("host1", "wireguard-go") == [daemon.pid]


def test_drain_failover_rotation_and_eviction(start_site):
    site = start_site(f"{ENCRYPTED}[DEFAULT]\nsilent_host_time = 3600\n")
    edge = Edge(site)

    def keys():
        return {host["name"]: host["wireguard_key"] for host in site.api.list("hosts")}

    with tapped(site, "host2", "host3") as seen:  # Between them they see every pair.
        old = keys()
        with site.pinging("guest", "10.0.0.1") as lost:
            assert site.out("server", "netmuster", "rotate", "tunnel-keys") == "All tunnels have new keys.\n"
            site.fault("host3", "kill")
            site.heal("host3")
        assert lost == []
        new = keys()
        assert set(new.values()).isdisjoint(old.values())
        assert (wireguard_devices(site, "host1"), wireguard_peers(site, "host1")) == (
            ["netmuster-wg0"],
            {new["host2"], new["host3"]},
        )

        site.fault("host1", "power-off")
        edge.await_takeover()
        site.heal("host1")
        site.await_calm()
        assert keys() == new

        site.relocate("drain", "host2")
        assert site.where(edge.router) != "host2"
        assert site.reaches("outside", edge.address, *WITH_MARKER)
    assert seen == WIREGUARD

    site.fault("host3", "freeze")
    site.api.delete("agent_memberships", site.host("host3")["membership_id"])
    site.lab.wait_until_in_sync("host1", "host2")
    assert new["host3"] not in wireguard_peers(site, "host1") | wireguard_peers(site, "host2")
    site.heal("host3")
    assert wireguard_devices(site, "host3") == []
    site.admit("host3")
    site.await_reach("guest", "10.0.0.1")
    assert "encrypt" not in site.lab.layout.path("host3.log").read_text()
    assert keys()["host3"] not in (None, new["host3"])


def test_a_restore_keeps_the_keys_that_were_made_since_the_backup_and_loses_no_packet(start_site, tmp_path):
    site = start_site(ENCRYPTED, hosts=2)
    network = site.network()
    _, bob = site.guest("alice", "host1", network), site.guest("bob", "host2", network)
    site.await_calm()
    site.db("backup", tmp_path / "backup")
    site.api.call("POST", "/tunnel_keys/rotate")
    await_end_of_change(site)
    keys = site.api.call("GET", "/keys")["keys"]["tunnels"], wireguard_peers(site, "host1")

    with site.pinging("alice", bob) as lost:
        site.fault("server", "kill")
        site.db("restore", tmp_path / "backup", "--force")
        site.heal("server")
        site.lab.wait_until_in_sync()

    assert (site.api.call("GET", "/keys")["keys"]["tunnels"], wireguard_peers(site, "host1")) == keys
    assert (lost, site.api.list("events", kind="failure")) == ([], [])


def test_a_running_fleet_converts_both_ways_and_waits_for_what_is_in_the_way(start_site):
    site = start_site()
    network = site.network(network={"mtu": 1390})
    site.guest("alice", "host1", network)
    bob, carol = site.guest("bob", "host2", network), site.guest("carol", "host3", network)
    for host in HOSTS:
        site.run(host, "sh", "-c", "echo 1 > /proc/sys/net/ipv4/conf/eth0/rp_filter")
    site.run("host3", "mount", "--bind", "/bin/false", "/usr/bin/wg")
    wall = "table bridge wall { chain c { type filter hook forward priority 0; udp dport 4786 drop; }; }"
    site.lab.layout.switch.run("nft", wall)
    by_nic = 'type filter hook input priority 0; iifname != "eth0" udp dport 4789 drop;'
    site.run("host2", "nft", f"table ip own {{ chain in {{ {by_nic} }}; }}")

    def await_obstacles(*sentences):
        wait_for(lambda: tuple(tunnels(site)["waiting_for"]) == sentences, " ".join(sentences))

    with site.pinging("alice", bob) as lost_to_bob, site.pinging("alice", carol) as lost_to_carol:
        restart_server_with(site, ENCRYPTED)
        await_obstacles("host2 has a problem.", "host3 cannot encrypt.")
        assert "drops UDP port 4789" in site.host("host2")["problems"][0]
        site.run("host2", "nft", "delete table ip own")
        await_obstacles(
            "host1 has yet to reach host2 on UDP port 4786.",
            "host2 has yet to reach host1 on UDP port 4786.",
            "host3 cannot encrypt.",
        )
        assert "Not all tunnels are encrypted yet." in " ".join(site.api.call("GET", "/status")["status"]["faults"])
        assert "cannot encrypt its tunnels" in site.host("host3")["problems"][0]
        site.lab.layout.switch.run("nft", "delete table bridge wall")
        await_obstacles("host3 cannot encrypt.")
        with tapped(site, "host2") as seen:
            assert site.reaches("alice", bob, *WITH_MARKER)
        assert "marker" not in seen

        site.run("host3", "umount", "/usr/bin/wg")
        await_end_of_change(site)
        with tapped(site, *HOSTS) as seen:
            assert site.reaches("alice", carol, *WITH_MARKER)
        assert seen == {"udp 4786"}

        restart_server_with(site, "[MIDONET]\ntunnel_encryption = none\n")
        await_end_of_change(site)
    assert lost_to_bob == lost_to_carol == []
    assert not site.api.list("events", kind="move")
    with tapped(site, "host1") as seen:
        assert site.reaches("alice", bob, *WITH_MARKER)
    assert {"marker", "udp 4789"} <= seen
    assert wireguard_devices(site, "host1") == []
    assert "4787" not in site.out("host1", "ip", "rule")
    assert site.out("host1", "cat", "/proc/sys/net/ipv4/conf/eth0/rp_filter") == "1\n"


def test_a_host_that_cannot_encrypt_says_so_gets_no_work_and_sends_nothing(start_site):
    site = start_site(ENCRYPTED, hosts=2, admit=False)
    site.run("host2", "mount", "--bind", "/bin/false", "/usr/bin/wg")
    for host in HOSTS[:2]:
        site.admit(host)
    network = site.network()
    alice = site.guest("alice", "host1", network)

    with tapped(site, "host2") as seen:
        port = site.api.create("ports", network_id=network["id"], **{"binding:host_id": "host2"})
        router = site.router(network)
        wait_for(lambda: any(network["id"] in it for it in site.host("host2")["problems"]), "the network's fault")
    assert seen <= WIREGUARD
    assert "This host cannot encrypt its tunnels" in site.host("host2")["problems"][0]
    assert (site.where(router), site.standby(router)) == ("host1", None)
    assert "it cannot encrypt its tunnels" in json.dumps(site.api.list("explanations", resource=router["id"]))
    assert not [name for name in site.links("host2") if name.startswith("vxlan")]

    site.api.delete("ports", port["id"])
    site.run("host2", "umount", "/usr/bin/wg")
    wait_for(lambda: site.standby(router) == "host2", "a standby", 30)
    site.guest("bob", "host2", network)
    assert site.reaches("bob", alice)
