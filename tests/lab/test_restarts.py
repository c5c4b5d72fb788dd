import os
import signal

import pytest

from netmuster.client.waiting import wait_for
from netmuster.lab import faults, processes

pytestmark = pytest.mark.slow


@pytest.fixture
def pair(site):
    """A network, with alice and its DHCP on host1, and bob on host2. Gives the network and bob's address."""
    network = site.network()
    site.guest("alice", "host1", network)
    return network, site.guest("bob", "host2", network)


def kernel_objects(site):
    return {name: link["ifindex"] for name, link in site.links("host1").items()}, site.pids("host1", "dnsmasq")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["TERM", "KILL"])
@pytest.mark.parametrize("name", ["server", "host1"])
def test_a_restart_loses_no_packet_and_rebuilds_nothing(site, pair, name, how):
    network, bob = pair
    before = kernel_objects(site)

    with site.pinging("alice", bob) as lost, site.pinging("bob", "10.0.0.2") as lost_to_dhcp:
        process = processes.process_of(site.lab.layout, name)
        process.send_signal(how)
        wait_for(lambda: not process.is_running(), "it to stop")
        site.heal(name)

    assert (lost, lost_to_dhcp) == ([], [])
    assert kernel_objects(site) == before
    assert site.guest("carol", "host3", network)


def test_an_agent_that_restarts_with_no_server_removes_nothing(site, pair):
    _, bob = pair
    before = kernel_objects(site)

    with site.pinging("alice", bob) as lost:
        site.fault("server", "power-off")
        site.fault("host1", "kill")
        log = site.lab.layout.path("host1.log")
        said = len(log.read_text())
        faults.heal(site.lab, "host1")
        wait_for(lambda: "Still trying" in log.read_text()[said:], "the agent to miss the server")
        site.heal("server")

    assert (lost, kernel_objects(site)) == ([], before)


def test_a_restarted_agent_corrects_the_forwarding_entries_that_it_finds(site, pair):
    network, bob = pair
    other = site.network("10.1.0.0/24")
    site.guest("carol", "host1", other)
    site.guest("dave", "host3", other)
    tunnel = f"vxlan-{network['provider:segmentation_id']}"
    site.fault("host1", "kill")
    site.api.delete("ports", (dave := site.api.find("ports", "dave"))["id"])
    site.run("host1", "bridge", "fdb", "del", site.api.find("ports", "bob")["mac_address"], "dev", tunnel, "self")
    assert dave["mac_address"] in site.out("host1", "bridge", "fdb", "show")

    site.heal("host1")

    entries = site.out("host1", "bridge", "fdb", "show")
    assert dave["mac_address"] not in entries
    assert f"{site.api.find('ports', 'bob')['mac_address']} dev {tunnel} dst 198.19.0.12" in entries
    assert site.reaches("alice", bob)


def test_a_rebooted_host_is_the_same_host_and_builds_its_work_again(site, pair):
    network, _ = pair
    before = site.host("host1")

    site.fault("host1", "power-off")
    wait_for(lambda: not site.host("host1")["alive"], "its death to be noticed")
    site.heal("host1")

    after = site.host("host1")
    assert (after["id"], after["membership_id"]) == (before["id"], before["membership_id"])
    assert site.api.find("ports", "alice")["status"] == "DOWN"
    assert site.guest("carol", "host3", network)


@pytest.mark.parametrize("kind", ["freeze", "cut-control"])
def test_a_silent_host_is_dead_but_forwards_and_catches_up(start_site, kind):
    site = start_site("[DEFAULT]\nreport_interval = 0.3\nagent_down_time = 2")
    network = site.network()
    site.guest("alice", "host1", network)
    bob = site.guest("bob", "host2", network)

    site.fault("host2", kind)

    wait_for(lambda: not site.host("host2")["alive"], "its silence to be noticed")
    assert site.reaches("alice", bob)
    carol = site.guest("carol", "host3", network)
    site.heal("host2")
    site.await_reach("bob", carol)


def test_damage_is_repaired(site, pair):
    network, bob = pair
    short, dhcp = network["id"][:11], f"qdhcp-{network['id']}"

    (pid,) = site.pids("host1", "dnsmasq")
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: site.pids("host1", "dnsmasq") not in ([], [pid]), "a new dnsmasq")

    site.run("host1", "nft", "flush", "ruleset")
    wait_for(lambda: "@peers" in site.out("host1", "nft", "list", "ruleset"), "the rules to return")

    for device in (f"brq{short}", f"vxlan-{network['provider:segmentation_id']}"):
        site.run("host1", "ip", "link", "del", "dev", device)
        site.await_reach("alice", bob)

    assert site.namespaces("host1") == [dhcp]
    # `ip` unmounts the name and then removes its file, and the agent may clear that away in between.
    deleted = site.run("host1", "ip", "netns", "del", dhcp, check=False)
    assert deleted.returncode == 0 or "No such file" in deleted.stderr
    wait_for(lambda: site.namespaces("host1") == [dhcp], "the namespace to return")
    assert site.guest("carol", "host3", network)
    assert len(site.pids("host1", "dnsmasq")) == 1


def test_a_retired_host_clears_its_work_and_stays_out(site, pair):
    site.api.delete("hosts", site.host("host1")["id"])

    wait_for(lambda: processes.process_of(site.lab.layout, "host1") is None, "the agent to exit")
    assert "retired" in processes.last_words(site.lab.layout, "host1")
    assert (site.namespaces("host1"), site.pids("host1", "dnsmasq")) == ([], [])
    assert site.out("host1", "nft", "list", "ruleset") == ""
    faults.heal(site.lab, "host1")
    wait_for(lambda: "--join" in processes.last_words(site.lab.layout, "host1"), "the refusal")


def test_a_host_set_to_beat_too_seldom_beats_as_often_as_the_server_needs(start_site):
    site = start_site("[DEFAULT]\nagent_down_time: 2\n[agent]\nreport_interval = 30", hosts=1)
    stamps = set()

    wait_for(lambda: stamps.add(site.agent("host1", "DHCP agent")["heartbeat_timestamp"]) or len(stamps) > 3, "beats")

    log = site.lab.layout.path("host1.log").read_text()
    assert (log.count("is linked"), log.count("report_interval")) == (1, 1)
