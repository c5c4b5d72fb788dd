"""What `run_wireguard.py` runs in the VM: the kernel's own WireGuard, under VXLAN and then GRE."""

import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from netmuster.client import waiting
from netmuster.lab.layout import underlay_address
from netmuster.lab.traffic import dropped_tunnel_packets, forge_tunnel
from tests.support.encryption import WIREGUARD, WITH_MARKER, await_end_of_change, count, restart_server_with, tapped
from tests.support.lab import forking_daemons, running_site
from tests.vm.gre_and_vlan import ADDRESSES, SETTINGS, add_guest, await_protocols, write_settings

HOSTS = "host1", "host2"
ALICE, BOB = ADDRESSES["alice"], ADDRESSES["bob"]


def say(step):
    print(f"{time.monotonic():4.0f} s: {step}", flush=True)


def check_that_full_packets_pass_encrypted(site, port):
    with tapped(site, "host1") as seen:
        site.await_reach("alice", BOB, "-Mdo", "-s1362", *WITH_MARKER)
    assert seen == {f"udp {port}"}, seen
    waiting.wait_for(lambda: not any(it["problems"] + it["warnings"] for it in site.api.list("hosts")), "sound hosts")


def story(site):
    network = site.network(network={"mtu": 1390}, enable_dhcp=False, gateway_ip=None)
    site.open_default_group(network["project_id"])
    for name, host in zip(("alice", "bob"), HOSTS, strict=True):
        site.run(host, "sh", "-c", "echo 1 > /proc/sys/net/ipv4/conf/all/rp_filter")
        add_guest(site, name, host, network, ADDRESSES[name])

    with site.pinging("alice", BOB, interval=0.05) as lost:
        say("converting to WireGuard")
        restart_server_with(site, "[MIDONET]\ntunnel_encryption = wireguard\n")
        await_end_of_change(site)
        assert site.links("host1")["netmuster-wg0"]["linkinfo"]["info_kind"] == "wireguard"
        check_that_full_packets_pass_encrypted(site, 4786)

        with tapped(site, "host1") as seen:
            say("converting to GRE")
            restart_server_with(site, "[MIDONET]\ntunnel_encryption = wireguard\ntunnel_protocol = gre\n")
            await_protocols(site, dict.fromkeys(HOSTS, ("gre",)))
            say("rotating the keys")
            site.api.call("POST", "/tunnel_keys/rotate")
            await_end_of_change(site)
        assert seen == WIREGUARD, seen
    assert lost == [], lost
    check_that_full_packets_pass_encrypted(site, 4787)

    say("sending GRE in the clear")
    site.fault("host1", "kill")
    site.run("host2", "sh", "-c", "echo 0 > /proc/sys/net/ipv4/conf/all/rp_filter")  # Or that would drop it first.
    posing = f"type filter hook postrouting priority 0; ip protocol gre ip saddr set {underlay_address('host1')};"
    site.run("server", "nft", f"table ip pose {{ chain out {{ {posing} }}; }}")
    with forge_tunnel(site.lab, "server", network, underlay_address("host2"), "10.0.0.99/24", "gre"):
        assert not site.reaches("server", BOB)
    assert dropped_tunnel_packets(site.lab, "host2") > 0
    assert "10.0.0.99" not in site.out("bob", "ip", "neigh")

    say("taking the rules and the devices away")
    with tapped(site, "host1") as seen:
        site.run("host1", "nft", "flush", "ruleset")
        refusals = count(site, "host2", "icmp type destination-unreachable")
        bridged = (it for it in site.links("host1").values() if "master" in it)
        (tunnel,) = (it["ifname"] for it in bridged if it["linkinfo"]["info_kind"] == "gretap")
        site.run("host1", "ip", "link", "set", "dev", tunnel, "down")
        waiting.wait_for(lambda: not site.reaches("bob", ALICE, *WITH_MARKER) and refusals(), "the kernel to answer")
        site.run("host1", "ip", "link", "set", "dev", tunnel, "up")
        site.await_reach("alice", BOB)
        site.run("host1", "ip", "link", "del", "dev", "netmuster-wg1")
        assert not site.reaches("alice", BOB, *WITH_MARKER)
    assert seen <= WIREGUARD, seen
    site.heal("host1")
    site.await_reach("alice", BOB)


def main():
    # By its own clock the VM is several times slower than a real machine, so every wait gets three times its limit.
    waiting.time = SimpleNamespace(monotonic=lambda: time.monotonic() / 3, sleep=time.sleep)
    write_settings("vxlan")
    folder = Path(tempfile.mkdtemp())
    try:
        with forking_daemons(), running_site(folder, hosts=2, config_files=[SETTINGS]) as site:
            story(site)
    finally:
        for log in sorted(folder.glob("*.log")):
            print(f"--- {log.name}\n{log.read_text()}")


if __name__ == "__main__":
    main()
