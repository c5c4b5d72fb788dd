"""What `install bridge` writes, and what it refuses. `make deployment` gives the result to the real managers."""

from dataclasses import replace

import pytest

from netmuster.agent.linux.devices import Device
from netmuster.agent.linux.programs import batch
from netmuster.install.bridge import ifupdown, networkd
from netmuster.install.bridge.firewall import check_firewall
from netmuster.install.bridge.manager import Bridging, Refused
from netmuster.install.bridge.move import check_devices
from netmuster.install.bridge.reach import Reach
from netmuster.install.system import write
from tests.support.own_network import in_own_network

IT = Bridging("eth0", "br0", "52:54:00:00:00:01", 1500)
OPTIONS = (
    "    bridge_ports eth0\n    bridge_hw 52:54:00:00:00:01\n    bridge_stp off\n    bridge_fd 0\n"
    "    bridge_waitport 60\n"
)
DHCP = "allow-hotplug eth0\niface eth0 inet dhcp\n"
STATUS = "Network File: /run/systemd/network/10-netplan-eth0.network\nDHCP4 Client ID: IAID:0xb55e67ff/DUID\n"


def rewritten(folder, files, it=IT):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return {str(path.relative_to(folder)): text for path, text in ifupdown.rewritten(it, folder / "main").items()}


def test_the_nic_s_stanzas_become_the_bridge_s_and_the_rest_stays(tmp_path):
    static = "\taddress 192.0.2.11/24\n\t# eth0's gateway \\\n\tdns-nameservers 192.0.2.1 \\\n\t  192.0.2.2\n\n"
    others = "iface eth01 inet dhcp\n  link-speed 100\n"
    before = f"auto lo eth0 eth01\niface eth0 inet static\n{static}{others}iface eth0 inet6 auto"

    assert rewritten(tmp_path, {"main": before}) == {
        "main": f"auto lo eth01\nauto br0\niface br0 inet static\n{OPTIONS}{static}{others}iface br0 inet6 auto\n"
    }


@pytest.mark.parametrize("line", ["source more/*", "source {}/more/lan", "source-directory more"])
def test_only_the_file_that_has_the_nic_changes(tmp_path, line):
    files = {"main": f"{line.format(tmp_path)}\nsource main\n", "more/lan": DHCP, "more/lo": "auto lo\n"}

    assert rewritten(tmp_path, files) == {"more/lan": f"auto br0\niface br0 inet dhcp\n{OPTIONS}"}


def test_the_nic_keeps_an_mtu_that_it_had_by_dhcp(tmp_path):
    jumbo = replace(IT, mtu=9000)

    assert "post-up ip link set dev eth0 mtu 9000\n" in rewritten(tmp_path, {"main": DHCP}, jumbo)["main"]
    assert "[Link]\nMTUBytes=9000\n" in list(networkd.written(jumbo, STATUS, "").values())[-1]


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"main": f"{DHCP}  post-up ip route add 10.0.0.0/8 dev eth0\n"}, "names eth0 in `post-up"),
        ({"main": f"{DHCP}iface eth0:1 inet static\n"}, "names eth0"),
        ({"main": f"{DHCP}auto eth0 eth0.7\n"}, "names eth0"),
        ({"main": f"{DHCP}iface br0 inet manual\n"}, "names br0"),
        ({"main": "iface eth0 inet static inherits lan\n"}, "names eth0"),
        ({"main": f"{DHCP}  link-speed 100\n"}, "has `link-speed 100`"),
        ({"main": f"mapping eth*\n  script /bin/choose\n{DHCP}"}, "has `mapping"),
        ({"main": "auto lo\n"}, "no stanza for eth0"),
        ({"main": "source more/*\n", "more/50-cloud-init": DHCP}, "written by another program"),
    ],
)
def test_what_would_not_hold_for_a_bridge_is_refused(tmp_path, files, reason):
    with pytest.raises(Refused, match=reason):
        rewritten(tmp_path, files)


def test_the_bridge_gets_the_nic_s_leases_and_so_its_client_id(tmp_path):
    (tmp_path / "dhclient.eth0.leases").write_text('default-duid "x";\nlease {\n  interface "eth0";\n}\n')

    assert ifupdown.leases(IT, tmp_path) == {
        tmp_path / "dhclient.br0.leases": 'default-duid "x";\nlease {\n  interface "br0";\n}\n'
    }


def test_networkd_s_bridge_gets_all_but_the_match_of_the_nic_s_file_and_its_drop_ins():
    configuration = (
        "# /run/systemd/network/10-netplan-eth0.network\n[Match]\nName=eth0\n\n[Network]\nDHCP=ipv4\n\n"
        "# /etc/systemd/network/10-netplan-eth0.network.d/more.conf\n [Match]\nType=ether\n[Network]\nDNS=192.0.2.1\n"
    )

    device, bridge, port = networkd.written(IT, STATUS, configuration).values()

    assert device == "[NetDev]\nName=br0\nKind=bridge\nMACAddress=52:54:00:00:00:01\n\n[Bridge]\nSTP=no\n"
    assert bridge.split("\n", 1)[1].split() == [
        *("[Match]", "Name=br0", "[Network]", "DHCP=ipv4", "[Network]", "DNS=192.0.2.1"),
        *("[DHCPv4]", "IAID=3042863103", "[DHCPv6]", "IAID=3042863103"),
    ]
    assert port == "[Match]\nName=eth0\n\n[Network]\nBridge=br0\n"


def test_networkd_must_read_our_files_first():
    assert networkd.written(IT, "Network File: /etc/systemd/network/00-eth0.network", "")
    with pytest.raises(Refused, match="would come before"):
        networkd.written(IT, "Network File: /etc/systemd/network/0-eth0.network", "")


def device(name, kind="", master=None, addresses=("192.0.2.11/24",)):
    return Device(name, 1, kind, IT.mac, 1500, True, True, master, "default", "", addresses, False)


@pytest.mark.parametrize(
    ("nic", "bridge", "reason"),
    [
        ("eth9", "br0", "NICs are: eth0, eth1, eth2"),
        ("eth0", "br 0", "cannot name a bridge"),
        ("eth0", "b" * 16, "cannot name a bridge"),
        ("eth0", "br1", "a device br1 already"),
        ("br1", "br0", "--bridge PHYSNET:br1"),
        ("eth1", "br0", "part of bond0"),
        ("bond0", "br0", "not a plain NIC"),
        ("lo", "br0", "not a plain NIC"),
        ("eth2", "br0", "--interface PHYSNET:eth2"),
    ],
)
def test_a_device_that_cannot_be_bridged_is_refused(nic, bridge, reason):
    devices = [device("lo"), device("eth0"), device("eth1", master="bond0"), device("eth2", addresses=("fe80::1/64",))]
    devices += [device("bond0", "bond"), device("br1", "bridge")]

    with pytest.raises(Refused, match=reason):
        check_devices(nic, bridge, {each.name: each for each in devices})


@pytest.mark.parametrize(
    ("rule", "names", "own"),
    [
        ("iifname {} tcp dport 22 accept", '"eth0"', '"br0"'),
        ("iifname {} accept", '{ "lo", "eth*" }', '"br*"'),
        ("-A INPUT -i {} -j ACCEPT", "eth+", "br0"),
    ],
)
def test_a_firewall_must_have_each_rule_of_the_nic_for_the_bridge(rule, names, own):
    others = 'oifname "br0" accept\niifname "br*" udp dport 67 accept comment "*"'
    with pytest.raises(Refused, match="a rule for eth0 that it lacks for br0"):
        check_firewall("eth0", "br0", f"{rule.format(names)}\n{others}")
    check_firewall("eth0", "br0", f"{rule.format(names)}\n{rule.format(own)}")
    check_firewall("ens3", "br0", rule.format(names))


def test_a_rule_against_all_but_the_nic_must_spare_the_bridge_too():
    with pytest.raises(Refused, match="lacks for br0"):
        check_firewall("eth0", "br0", 'iifname != "eth0" drop\niifname != "br0" drop')
    check_firewall("eth0", "br0", 'iifname != { "eth0", "br0" } drop')


def test_a_comment_in_another_encoding_stays_as_it_is(tmp_path):
    (main := tmp_path / "interfaces").write_bytes(b"# B\xfcro\niface eth0 inet dhcp\n")
    write(main, ifupdown.rewritten(IT, main)[main])
    assert main.read_bytes().startswith(b"# B\xfcro\nauto br0\n")


@pytest.mark.slow
@in_own_network
def test_an_ipv6_gateway_must_answer_too():
    near = ["link add name near up type veth peer name far", "link set dev far up", "link set dev lo up"]
    batch("ip", [*near, "address add 2001:db8::5/64 dev near nodad", "route add ::/0 via 2001:db8::1 dev near"])
    reach = Reach.through("near")
    assert reach.missing_from("near") == ["answer from 2001:db8::1"]

    batch("ip", ["neigh replace 2001:db8::1 lladdr 02:00:00:00:00:01 dev near"])
    assert reach.missing_from("near") == []


@pytest.mark.slow
@in_own_network
def test_an_address_that_was_added_by_hand_goes_back_after_the_leased_one():
    lease = "address add 192.0.2.11/24 dev near valid_lft 600 preferred_lft 600"
    batch("ip", ["link add name near up type veth", lease, "address add 192.0.2.21/24 dev near"])
    reach = Reach.through("near")
    batch("ip", ["address del 192.0.2.21/24 dev near", "address del 192.0.2.11/24 dev near"])

    reach.put_back("near")
    batch("ip", [lease])
    reach.put_back("near")

    assert list(Reach.through("near").parts) == ["address 192.0.2.11/24", "address 192.0.2.21/24"]
