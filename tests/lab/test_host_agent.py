"""`netmuster agent` and `netmuster port`, as an operator runs them on a host."""

import sys

import pytest
from msgspec.structs import replace

from netmuster.client.waiting import wait_for
from netmuster.lab import processes
from netmuster.model.join_token import JoinToken

pytestmark = pytest.mark.slow


def refusal(done):
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    return done.stderr.splitlines()[-1]


def test_the_midonet_agent_follows_the_hosts_interfaces(start_site):
    site = start_site(hosts=1)
    site.guest("alice", "host1", site.network())

    def interfaces():
        (agent,) = site.api.list("agents", binary="midolman")
        return {each["name"]: each["ip_addresses"] for each in agent["configurations"]["interfaces"]}

    assert (list(interfaces()), interfaces()["eth0"][0]) == (["lo", "eth0", "eth1"], "198.19.0.11")
    site.lab.machine("host1").ip("address add 192.0.2.8/32 dev eth0")
    wait_for(lambda: "192.0.2.8" in interfaces()["eth0"], "the second address")
    assert list(interfaces()) == ["lo", "eth0", "eth1"]
    site.lab.machine("host1").ip("link add name storage type bridge", "address add 192.0.2.7/24 dev storage")
    wait_for(lambda: interfaces().get("storage") == ["192.0.2.7"], "the new address")
    site.lab.machine("host1").ip("link del dev storage")
    wait_for(lambda: "storage" not in interfaces(), "the interface to go")


def test_an_agent_that_cannot_start_names_the_cause(start_site, tmp_path):
    site = start_site(hosts=1)
    token = site.api.create("join_tokens")["token"]
    spent, forged = site.lab.layout.path("token").read_text(), replace(JoinToken.parse(token), ca_fingerprint="0" * 64)
    settings = tmp_path / "agent.ini"

    def start(*arguments, before=(), text="[DEFAULT]\nhost = new"):
        settings.write_text(text)
        command = ["netmuster", "agent", "--state-dir", tmp_path / "state", "--config-file", settings, *arguments]
        return refusal(site.run("host1", *before, *command, check=False))

    def mapped(line):
        return start("--join", token, text=f"[linux_bridge]\n{line}")

    assert "Another netmuster agent" in start("--join", token)
    site.fault("host1", "kill")
    assert "--join TOKEN" in start()
    assert "not a whole join token" in start("--join", token[:-9])
    assert "already been used" in start("--join", spent)
    assert "its CA differs" in start("--join", forged)
    assert "Another host is named host1" in start("--join", token, text="[DEFAULT]\nhost = host1")
    assert "dhcp" in start("--join", token, "--roles", "l2,dhpc")
    assert "CAP_NET_ADMIN" in start("--join", token, before=["setpriv", "--bounding-set=-net_admin"])
    site.run("host1", "ip", "link", "add", "name", "br0", "type", "bridge")
    assert "cut off" in mapped("physical_interface_mappings = public:eth0")
    assert "is a bridge" in mapped("physical_interface_mappings = public:br0")
    assert "not a bridge" in mapped("bridge_mappings = public:eth1")
    site.run("host1", "sh", "-c", "mount --bind /dev/null $(command -v dnsmasq)")
    assert "apt-get install dnsmasq-base" in start("--join", token)
    assert [host["name"] for host in site.api.list("hosts")] == ["host1"]
    assert sorted(each["used"] for each in site.api.list("join_tokens")) == [0, 1]


def test_a_host_on_the_servers_machine_is_admitted_with_its_real_address(start_site, tmp_path):
    site = start_site(hosts=1)
    site.fault("host1", "kill")
    clouds = ["env", f"OS_CLIENT_CONFIG_FILE={tmp_path}/own/clouds.yaml"]

    with site.background("host1", "netmuster", "serve", "--state-dir", tmp_path / "own"):
        token = wait_for(
            lambda: site.run("host1", *clouds, "netmuster", "token", "create", "--admit", check=False).stdout, "a token"
        )
        with site.background("host1", "netmuster", "agent", "--join", token, "--state-dir", tmp_path / "agent"):
            shown = wait_for(
                lambda: site.run("host1", *clouds, "netmuster", "host", "show", "host1", check=False).stdout, "the host"
            )

    fields = dict(line.split(maxsplit=1) for line in shown.splitlines() if line[0] != " ")
    assert (fields["member"].strip(), fields["tunnel_address"].strip()) == ("yes", "198.19.0.11")


def test_a_renamed_host_keeps_its_ports(site):
    network = site.network()
    site.guest("alice", "host1", network)
    bob, before = site.guest("bob", "host2", network), site.host("host2")

    site.fault("host2", "kill")
    site.lab.layout.path("host2.lab.conf").write_text("[DEFAULT]\nhost = host2.example.com")
    site.heal("host2")

    assert site.host("host2.example.com")["id"] == before["id"]
    assert site.api.find("ports", "bob")["binding:host_id"] == "host2.example.com"
    assert site.reaches("alice", bob)
    assert processes.process_of(site.lab.layout, "host2")


def test_a_port_plugged_into_a_namespace_is_active_and_carries_traffic(site):
    network = site.network()
    alice = site.guest("alice", "host1", network)
    port = site.api.create("ports", name="box", network_id=network["id"])

    for _ in range(2):
        assert "ACTIVE on eth0" in site.out("host2", "netmuster", "port", "plug", "box", "--netns", "box")

    site.run("host2", "ip", "-n", "box", "address", "add", f"{port['fixed_ips'][0]['ip_address']}/24", "dev", "eth0")
    site.run("host2", "ip", "netns", "exec", "box", "ping", "-c1", "-w5", alice)
    assert "already plugged" in refusal(
        site.run("host2", "netmuster", "port", "plug", "box", "--tap", "vm0", check=False)
    )
    assert "already plugged" in refusal(
        site.run("host2", "netmuster", "port", "plug", "box", "--netns", "other", check=False)
    )
    assert "other" not in site.out("host2", "ip", "netns")
    assert "but on host2" in refusal(site.run("host3", "netmuster", "port", "unplug", "box", check=False))
    site.run("host2", "netmuster", "port", "unplug", "box")
    site.settle()
    assert site.api.find("ports", "box")["status"] == "DOWN"
    assert [name for name in site.links("host2") if name.startswith("tap")] == []


def test_a_plug_takes_a_process_s_id_and_refuses_what_looks_like_a_slip(start_site):
    site = start_site(hosts=1)
    network = site.network()
    for name in ("app", "second", "database2"):
        site.api.create("ports", name=name, network_id=network["id"])
    site.lab.machine("host1").ip("netns add database", "netns add web1", "tuntap add dev vnet-db mode tap")

    def plug(*arguments):
        return site.run("host1", "netmuster", "port", "plug", *arguments, check=False)

    assert "no process with that id" in refusal(plug("app", "--netns", "64100"))
    assert "host's own" in refusal(plug("app", "--netns", "1"))
    assert "Did you mean database?" in refusal(plug("app", "--netns", "databsae"))
    assert "Did you mean vnet-db?" in refusal(plug("app", "--tap", "vent-db"))
    assert site.api.find("ports", "app")["binding:host_id"] == ""
    site.fault("host1", "freeze")
    assert "is DOWN" in refusal(plug("app", "--netns", "late", "--timeout", "0"))
    site.heal("host1")
    assert sorted(site.out("host1", "ls", "/run/netns").split()) == ["database", f"qdhcp-{network['id']}", "web1"]

    with site.background("host1", "unshare", "--net", "sh", "-c", "echo $$ > /run/pid; exec sleep 120"):
        pid = wait_for(lambda: site.run("host1", "cat", "/run/pid", check=False).stdout.strip(), "the container")
        for _ in range(2):
            assert "ACTIVE on eth0" in plug("app", "--netns", pid).stdout
        inside = site.out("host1", "nsenter", "--net", f"--target={pid}", "ip", "link")
    assert site.api.find("ports", "app")["mac_address"] in inside
    assert pid not in site.out("host1", "ls", "/run/netns").split()
    for port, namespace in (("second", "web2"), ("database2", "database2")):
        done = plug(port, "--netns", namespace)
        assert ("ACTIVE" in done.stdout, "has been made" in done.stderr) == (True, True)


# A guest in a few lines: it opens the tap as a hypervisor would, asks who has 10.0.0.2, and waits for the answer.
ARP_THROUGH_TAP = """
import fcntl, os, select, socket, struct, sys
tap = os.open("/dev/net/tun", os.O_RDWR)
fcntl.ioctl(tap, 0x400454CA, struct.pack("16sH", b"vm0", 0x1002))
mac, own = bytes.fromhex(sys.argv[1].replace(":", "")), socket.inet_aton(sys.argv[2])
target = bytes(6) + socket.inet_aton("10.0.0.2")
for _ in range(100):
    os.write(tap, b"\\xff" * 6 + mac + bytes.fromhex("08060001080006040001") + mac + own + target)
    while select.select([tap], [], [], 0.1)[0]:
        if os.read(tap, 2000)[12:22] == bytes.fromhex("08060001080006040002"):
            sys.exit(0)
sys.exit("no answer")
"""


def test_a_port_plugged_into_a_tap_carries_traffic(site):
    port = site.api.create("ports", name="vm", network_id=site.network()["id"])

    assert "ACTIVE on vm0" in site.out("host2", "netmuster", "port", "plug", "vm", "--tap", "vm0")

    site.run("host2", sys.executable, "-c", ARP_THROUGH_TAP, port["mac_address"], port["fixed_ips"][0]["ip_address"])


def test_a_refused_plug_changes_nothing(start_site):
    site = start_site(hosts=1, admit=False)
    site.api.create("ports", name="vm", network_id=site.network()["id"])

    def plug(*arguments):
        return refusal(site.run("host1", "netmuster", "port", "plug", *arguments, check=False))

    assert "host admit host1" in plug("vm", "--netns", "box")
    site.admit("host1")
    assert "Give one of" in plug("vm")
    assert "will not do" in plug("vm", "--netns", "a b\nlink del eth0")
    assert "not a tap" in plug("vm", "--tap", "eth0")
    assert "No port" in plug("nothing", "--tap", "vm0")
    assert site.api.find("ports", "vm")["binding:host_id"] == ""
    assert site.links("host1")["eth0"].get("master") is None
