"""The stories of GRE and VLANs, which this machine's kernel may lack. `stories.py` runs them."""

import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from netmuster.client.waiting import wait_for
from netmuster.lab.faults import heal
from netmuster.lab.guests import plug_guest
from netmuster.lab.layout import underlay_address
from netmuster.lab.traffic import dropped_tunnel_packets, forge_tunnel

SETTINGS = Path(tempfile.gettempdir(), "settings.ini")
HOSTS = {"alice": "host1", "bob": "host2", "carol": "host3"}
ADDRESSES = {"alice": "10.0.0.11", "bob": "10.0.0.12", "carol": "10.0.0.13"}
PUBLIC = {"provider:physical_network": "public"}


def a_fleet_converts_to_gre_under_a_ping_while_one_agent_is_down(site):
    network = site.network(network={"name": "blue"}, enable_dhcp=False)
    for name, host in HOSTS.items():
        add_guest(site, name, host, network, ADDRESSES[name])
    await_protocols(site, dict.fromkeys(HOSTS.values(), ("vxlan",)))

    with losing_no_ping(site):
        site.fault("host3", "kill")
        restart_server_with(site, "gre")
        await_protocols(site, {"host1": ("gre", "vxlan"), "host2": ("gre", "vxlan")})
        assert path(site, "alice", "bob") == path(site, "bob", "alice") == "gretap"
        assert path(site, "alice", "carol") == path(site, "carol", "alice") == "vxlan"
        check_that_broadcasts_arrive_once(site)

        site.heal("host3")
        await_protocols(site, dict.fromkeys(HOSTS.values(), ("gre",)))

    for host in HOSTS.values():
        assert tunnel_kinds(site, host) == ["gretap", "gretap"]
        assert [each["name"] for each in site.host(host)["interfaces"]] == ["lo", "eth0", "eth1"]
    check_that_broadcasts_arrive_once(site)
    site.await_reach("alice", ADDRESSES["bob"], "-Mdo", "-s1422")


def gre_keeps_networks_apart_and_follows_their_ports(site):
    red = site.network(enable_dhcp=False)
    add_guest(site, "red1", "host1", red, "10.0.0.21")
    port = add_guest(site, "red2", "host2", red, "10.0.0.22")

    site.await_reach("red1", "10.0.0.22")
    assert not site.reaches("red1", ADDRESSES["bob"])
    assert tunnel_kinds(site, "host1") == ["gretap"] * 3
    site.api.delete("ports", port["id"])
    site.settle()
    assert tunnel_kinds(site, "host1") == tunnel_kinds(site, "host2") == ["gretap"] * 2


def a_non_members_gre_is_dropped(site):
    # The server's machine is on the underlay, and no member. host1 gets a tunnel to it, as an evicted peer might leave.
    blue, outsider, member = site.api.find("networks", "blue"), underlay_address("server"), underlay_address("host1")
    with (
        forge_tunnel(site.lab, "host1", blue, outsider, "10.9.0.1/24", "gre"),
        forge_tunnel(site.lab, "server", blue, member, "10.9.0.2/24", "gre"),
    ):
        assert not site.reaches("server", "10.9.0.1")
        assert dropped_tunnel_packets(site.lab, "host1") > 0
        assert site.out("host1", "cat", "/sys/class/net/forged/statistics/rx_packets").strip() == "0"
        # The control: the same packets arrive once the filter lists their sender.
        site.fault("host1", "freeze")
        site.run("host1", "nft", "add", "element", "inet", "netmuster", "peers", f"{{ {outsider} }}")
        site.await_reach("server", "10.9.0.1")
    site.heal("host1")


def another_program_s_gre_is_left_alone(site):
    key = site.api.find("networks", "blue")["provider:segmentation_id"] ^ 1
    outsider, member = underlay_address("server"), underlay_address("host1")
    with (
        forge_tunnel(site.lab, "host1", {"provider:segmentation_id": key}, outsider, "10.9.0.1/24", "gre"),
        forge_tunnel(site.lab, "server", {"provider:segmentation_id": key}, member, "10.9.0.2/24", "gre"),
    ):
        site.await_reach("server", "10.9.0.1")


def the_fleet_converts_back_under_a_ping(site):
    with losing_no_ping(site):
        restart_server_with(site, "vxlan")
        await_protocols(site, dict.fromkeys(HOSTS.values(), ("vxlan",)))

    assert [tunnel_kinds(site, host) for host in HOSTS.values()] == [["vxlan"] * 2, ["vxlan"], ["vxlan"]]
    check_that_broadcasts_arrive_once(site)


def a_vlan_carries_traffic_beside_a_flat_network(site):
    site.fault("host2", "kill")  # host1 maps an interface, and host2 a bridge.
    site.lab.machine("host2").ip("link add name br-ex up type bridge", "link set dev eth1 master br-ex")
    site.lab.layout.path("host2.lab.conf").write_text(
        "[DEFAULT]\nhost=host2\n[linux_bridge]\nbridge_mappings=public:br-ex"
    )
    site.heal("host2")
    site.lab.machine("outside").ip(*joining_vlan_100("10.7.0.1"))
    tagged = PUBLIC | {"provider:network_type": "vlan", "provider:segmentation_id": 100}
    vlan = site.network("10.7.0.0/24", tagged, enable_dhcp=False)
    unguarded = PUBLIC | {"provider:network_type": "flat", "port_security_enabled": False}
    flat = site.network("198.18.0.0/24", unguarded, enable_dhcp=False)

    # First with no VLAN device on the hosts, when nothing but our rules keeps tagged frames from a flat network.
    for n in (1, 2):
        add_guest(site, f"flat{n}", f"host{n}", flat, f"198.18.0.1{n}")
        site.run(f"flat{n}", "ip", "-batch", "-", input="\n".join(joining_vlan_100(f"10.7.0.2{n}")))
        assert not site.reaches(f"flat{n}", "10.7.0.1")
        assert f"10.7.0.2{n}" not in site.out("outside", "ip", "neigh")
        assert not site.reaches("outside", f"10.7.0.2{n}")
        assert site.out(f"flat{n}", "cat", "/sys/class/net/tagged/statistics/rx_packets").strip() == "0"
        site.fault(f"host{n}", "freeze")  # The control.
        site.run(f"host{n}", "nft", "delete", "table", "bridge", "netmuster")
        site.await_reach(f"flat{n}", "10.7.0.1")
        site.run(f"flat{n}", "ip", "link", "del", "tagged")
        site.heal(f"host{n}")
    ports = [add_guest(site, f"vlan{n}", f"host{n}", vlan, f"10.7.0.1{n}") for n in (1, 2)]

    for n in (1, 2):
        site.await_reach(f"vlan{n}", "10.7.0.1", "-Mdo", "-s1472")
        site.await_reach(f"flat{n}", "198.18.0.1")
    site.await_reach("vlan1", "10.7.0.12")
    for port in ports:
        site.api.delete("ports", port["id"])
    site.settle()
    assert not [name for host in ("host1", "host2") for name in site.links(host) if name.startswith("vlan")]
    site.await_reach("flat1", "198.18.0.12")


STORIES = (
    a_fleet_converts_to_gre_under_a_ping_while_one_agent_is_down,
    gre_keeps_networks_apart_and_follows_their_ports,
    a_non_members_gre_is_dropped,
    another_program_s_gre_is_left_alone,
    the_fleet_converts_back_under_a_ping,
    a_vlan_carries_traffic_beside_a_flat_network,
)


def joining_vlan_100(address):
    return ["link add name tagged link eth0 up type vlan id 100", f"address add {address}/24 dev tagged"]


def add_guest(site, name, host, network, address):
    port = site.api.create("ports", name=name, network_id=network["id"], fixed_ips=[{"ip_address": address}])
    plug_guest(site.lab, name, host, port, network["mtu"])
    site.run(name, "ip", "address", "add", f"{address}/24", "dev", "eth0")
    site.settle()
    return port


def write_settings(protocol):
    # An emulated host can be slow to beat, which is not what is tested here.
    SETTINGS.write_text(
        f"[DEFAULT]\nagent_down_time = 60\nreport_interval = 5\n[MIDONET]\ntunnel_protocol = {protocol}"
    )


def restart_server_with(site, protocol):
    write_settings(protocol)
    site.fault("server", "kill")
    heal(site.lab, "server")
    site.lab.wait_for_server()


def await_protocols(site, by_host):
    def have_converted():
        agents = site.api.list("agents", agent_type="Linux bridge agent")
        return by_host.items() <= {(each["host"], tuple(each["configurations"]["tunnel_types"])) for each in agents}

    wait_for(have_converted, f"the tunnel types {by_host}", timeout=90, interval=0.5)
    site.lab.wait_until_in_sync(*by_host)
    assert not [problem for host in by_host for problem in site.host(host)["problems"]]


@contextmanager
def losing_no_ping(site):
    with ExitStack() as stack:
        pairs = [("alice", "bob"), ("bob", "carol"), ("carol", "alice")]
        # At 10 ms `ping` spins between packets, and three of them would starve the VM.
        lost = {(a, b): stack.enter_context(site.pinging(a, ADDRESSES[b], interval=0.05)) for a, b in pairs}
        yield
    assert not any(lost.values()), lost


def tunnel_kinds(site, host):
    ports = (link["linkinfo"] for link in site.links(host).values() if "master" in link)
    return [port["info_kind"] for port in ports if port["info_kind"] in ("gretap", "vxlan")]


def path(site, sender, receiver):
    """The kind of device by which the sender's host reaches the receiver."""
    host, mac = HOSTS[sender], site.api.find("ports", receiver)["mac_address"]
    entries = (line.split() for line in site.out(host, "bridge", "fdb").splitlines())
    (device,) = {entry[2] for entry in entries if entry[0] == mac and "master" in entry}
    return site.links(host)[device]["linkinfo"]["info_kind"]


def check_that_broadcasts_arrive_once(site):
    def heard(name):
        lines = [line.split() for line in site.out(name, "cat", "/proc/net/netstat").splitlines() if "IpExt:" in line]
        return int(dict(zip(*lines, strict=True))["InBcastPkts"])

    for sender in HOSTS:
        before = {name: heard(name) for name in HOSTS.keys() - {sender}}
        site.run(sender, "ping", "-b", "-c1", "-W0.01", "10.0.0.255", check=False)
        for name, count in before.items():
            site.await_reach(sender, ADDRESSES[name])  # A copy of the broadcast would have come before this.
            assert heard(name) - count == 1, f"{name} heard {sender} {heard(name) - count} times"
