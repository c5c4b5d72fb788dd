"""Two replicas, as dhclient, systemd-networkd and boot firmware find them. The tests share one lab."""

import itertools
import json
import os
from contextlib import ExitStack
from ipaddress import ip_address
from pathlib import Path
from unittest import mock

import psutil
import pytest

from netmuster.client.waiting import wait_for
from netmuster.lab import guests
from tests.support import dhcp
from tests.support.dhcp_clients import dhclient, networkd
from tests.support.lab import running_site

pytestmark = pytest.mark.slow

SETTINGS = "[DEFAULT]\ndhcp_agents_per_network = 2\ndhcp_lease_duration = -1\n"
HOSTS = "host1", "host2"
FOR_EVER = 2**32 - 1
_numbers = itertools.count()


@pytest.fixture(scope="module")
def site(tmp_path_factory, lender):
    folder = tmp_path_factory.mktemp("dhcp")
    (folder / "all.ini").write_text(SETTINGS)
    with ExitStack() as stack:
        with mock.patch.dict(os.environ, LC_ALL="C.UTF-8", LANGUAGE="de"):  # dnsmasq would translate its NAKs.
            site = stack.enter_context(running_site(folder / "lab", hosts=2, config_files=[folder / "all.ini"]))
        yield site


def options(version, given):
    return [{"opt_name": name, "opt_value": value, "ip_version": version} for name, value in given.items()]


def plug(site, network, **port):
    """The name of a new guest, which runs no client, and its port."""
    name, port = f"guest{next(_numbers)}", site.api.create("ports", network_id=network["id"], **port)
    guests.plug_guest(site.lab, name, "host2", port, network["mtu"])
    site.run(
        name, "sh", "-c", "echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_dad; ip link set eth0 down; ip link set eth0 up"
    )
    wait_for(lambda: site.api.show("ports", port["id"])["status"] == "ACTIVE", "the port")
    site.settle()
    wait_for(lambda: "fe80" in site.out(name, "ip", "address", "show", "-tentative"), "a link-local address")
    return name, port


def addresses_of(port):
    return [ip["ip_address"] for ip in port["fixed_ips"]]


def ipv6_network(site, mode, **subnet):
    return site.network("fd00:1::/64", ipv6_ra_mode=mode, ipv6_address_mode=mode, **subnet)


def dhcpv6_servers(site, network):
    running = (each for host in HOSTS for each in psutil.Process(site.lab.machine(host).pid).children())
    mine = f"{network['id']}/dhcpv6.pid"
    return [each for each in running if each.status() != psutil.STATUS_ZOMBIE and mine in " ".join(each.cmdline())]


def test_a_replica_is_silent_about_a_request_to_the_other_and_renews_what_the_other_gave(site):
    name, port = plug(site, site.network())
    mac, (address,) = port["mac_address"], addresses_of(port)
    (offers,) = dhcp.exchange(site, name, 4, dhcp.message(dhcp.DISCOVER, mac), count=2)
    choice = {50: ip_address(address).packed, 54: offers[0].options[54]}

    # Each server answers in order, so a NAK would have come before its second offer.
    sent = dhcp.message(dhcp.REQUEST, mac, choice), dhcp.message(dhcp.DISCOVER, mac)
    answers, _ = dhcp.exchange(site, name, 4, *sent, count=2)

    assert [(it.kind, it.server, it.address) for it in answers] == [(dhcp.ACK, offers[0].server, address)]
    site.run(name, "ip", "address", "add", f"{address}/24", "dev", "eth0")
    (renewals,) = dhcp.exchange(site, name, 4, dhcp.message(dhcp.REQUEST, mac, held=address), count=2)
    assert [(it.kind, it.address) for it in renewals] == [(dhcp.ACK, address)] * 2
    wrong = dhcp.message(dhcp.REQUEST, mac, {50: ip_address("10.0.0.200").packed})
    assert [it.kind for it in dhcp.exchange(site, name, 4, wrong, count=2)[0]] == [dhcp.NAK] * 2


def test_each_real_client_takes_an_endless_lease_with_its_routes_and_options(site, tmp_path):
    network = site.network(network={"mtu": 1400}, gateway_ip="10.9.0.1")
    site.api.create("subnets", network_id=network["id"], cidr="10.1.0.0/24", ip_version=4)
    own = options(4, {"domain-search": "a.example, b.example", "ntp-server": "192.0.2.123", "mtu": "1300"})
    name, _ = plug(site, network, extra_dhcp_opts=own, fixed_ips=[{"ip_address": "10.0.0.50"}])
    asked = "request subnet-mask, routers, domain-search, ntp-servers, interface-mtu;"

    def routes():
        shown = json.loads(site.out(name, "ip", "-json", "route"))
        return {it["dst"]: it.get("gateway") or it.get("scope") for it in shown}.items()

    told = dhclient(site, name, tmp_path, configuration=asked)
    expected = {"ip_address": "10.0.0.50", "ntp_servers": "192.0.2.123", "interface_mtu": "1300", "routers": "10.9.0.1"}
    assert told.items() >= (expected | {"dhcp_lease_time": str(FOR_EVER)}).items()
    assert told["domain_search"] == "a.example. b.example."

    wanted = {"default": "10.9.0.1", "10.9.0.1": "link", "10.1.0.0/24": "link"}.items()
    with networkd(
        site, name, tmp_path / "log", "[Network]", "DHCP=ipv4", "[DHCPv4]", "UseDomains=yes", "UseMTU=yes"
    ) as state:
        wait_for(lambda: state().get("NTP") == "192.0.2.123" and routes() >= wanted, "networkd's lease")
        assert state()["DOMAINS"] == "openstacklocal a.example b.example"
        shown = site.out(name, "ip", "-4", "address", "show", "eth0")
        assert all(it in shown for it in ("mtu 1300", "inet 10.0.0.50/24", "valid_lft forever"))

    site.run(name, "ip", "-4", "address", "flush", "eth0")
    script = Path(guests.__file__).with_name("udhcpc.sh")
    udhcpc = "env", f"LEASE={tmp_path}/lease", "busybox", "udhcpc", "-n", "-q", "-t", "10", "-s", script
    site.run(name, *udhcpc)
    assert ("default", "10.9.0.1") in routes()
    site.run(name, *udhcpc, "-O", "staticroutes")
    assert routes() >= wanted


def test_ironic_s_options_lead_firmware_to_ipxe_and_ipxe_to_its_script(site):
    network = ipv6_network(site, "dhcpv6-stateful")
    site.api.create("subnets", network_id=network["id"], cidr="10.0.0.0/24", ip_version=4)
    script, script6, loader6 = (
        "http://192.0.2.7:8080/boot.ipxe",
        "http://[fd07::7]/boot.ipxe",
        "tftp://[fd07::7]/snp.efi",
    )
    own = {"tag:!ipxe,67": "undionly.kpxe", "tag:ipxe,67": script} | dict.fromkeys(["66", "150", "255"], "192.0.2.7")
    own6 = {"tag:!ipxe6,59": loader6, "tag:ipxe6,59": script6}
    name, port = plug(site, network, extra_dhcp_opts=options(4, own) + options(6, own6))

    asked = ({55: bytes([66, 67, 150]), **marks} for marks in ({}, *dhcp.IPXE_MARKS))
    offers = dhcp.exchange(
        site, name, 4, *(dhcp.message(dhcp.DISCOVER, port["mac_address"], it) for it in asked), count=2
    )
    solicits = (dhcp.message6(dhcp.SOLICIT6, b"rom", [], options=it, wishes=[59]) for it in ({}, dhcp.IPXE6))
    offers6 = dhcp.exchange(site, name, 6, *solicits, count=2)

    files = [{it.options[67].rstrip(b"\0").decode() for it in each} for each in offers]
    assert files == [{"undionly.kpxe"}, {script}, {script}]
    servers = {(it.next_server, it.options[66], it.options[150]) for each in offers for it in each}
    assert servers == {("192.0.2.7", b"192.0.2.7\0", bytes([192, 0, 2, 7]))}
    assert [{it.options[59].decode() for it in each} for each in offers6] == [{loader6}, {script6}]


@pytest.mark.parametrize("mode", ["dhcpv6-stateful", "dhcpv6-stateless", "slaac"])
def test_a_port_s_ipv6_options_reach_real_clients_that_follow_the_advertisements(site, tmp_path, mode):
    network = ipv6_network(site, mode)
    site.router(network)
    own = {
        "domain-search": "a.example",
        "ntp-server": "fd00:123::1",
        "dns-server": "fd00:53::9",
        "59": "tftp://[::1]/a",
    }
    name, port = plug(site, network, extra_dhcp_opts=options(6, own))
    (address,) = addresses_of(port)

    with networkd(site, name, log := tmp_path / "log", "[Network]", "[DHCPv6]", "UseDomains=yes") as state:
        wait_for(lambda: "DHCPv6 client: Processed Reply" in log.read_text(), "networkd to ask, and take the answer")
        if mode == "dhcpv6-stateful":  # systemd 252 does nothing with the answer to an information request.
            wait_for(lambda: state().get("NTP") == "fd00:123::1", "networkd to have the options")
            assert (state()["DNS"], state()["DOMAINS"]) == ("fd00:53::9", "a.example")
        wait_for(lambda: f"inet6 {address}/" in site.out(name, "ip", "address"), "networkd's address")

    # It has another DUID than networkd had, as after a reinstall.
    flags = ("-6",) if mode == "dhcpv6-stateful" else ("-6", "-S")
    told = dhclient(site, name, tmp_path, *flags, configuration="also request dhcp6.bootfile-url;")
    assert (told["dhcp6_name_servers"], told["dhcp6_bootfile_url"]) == ("fd00:53::9", "tftp://[::1]/a")
    if mode == "dhcpv6-stateful":
        assert (told["ip6_address"], told["max_life"]) == (address, str(FOR_EVER))


def test_each_stage_of_a_boot_gets_an_address_and_any_replica_renews_it_after_a_restart(site):
    network = ipv6_network(site, "dhcpv6-stateful")
    name, port = plug(site, network, fixed_ips=[{"subnet_id": network["subnet"]["id"]}] * 3)

    def ask(*message):
        (replies,) = dhcp.exchange(site, name, 6, dhcp.message6(*message), count=2)
        (addresses,) = {tuple(it.addresses) for it in replies}
        return list(addresses), replies[0].server

    given = {}
    for stage in (b"firmware", b"ipxe", b"system"):
        given[stage], server = ask(dhcp.REQUEST6, stage, *ask(dhcp.SOLICIT6, stage, []))
    assert sorted(address for each in given.values() for address in each) == sorted(addresses_of(port))

    first, second = dhcpv6_servers(site, network)
    assert first.username() == "nobody"
    first.kill()
    second.suspend()
    assert ask(dhcp.RENEW6, b"system", given[b"system"], server)[0] == given[b"system"]

    replica = site.api.list("ports", network_id=network["id"], **{"binding:host_id": "host1"})[0]
    site.run("host1", "ip", "link", "del", f"nsh{replica['id'][:11]}")  # The agent makes it anew.
    site.api.update("ports", port["id"], fixed_ips=[{"ip_address": "fd00:1::99"}])
    site.settle()
    assert ask(dhcp.RENEW6, b"system", given[b"system"], server)[0] == ["fd00:1::99"]

    site.api.create("subnets", network_id=network["id"], cidr="10.0.0.0/24", ip_version=4)
    site.api.delete("ports", port["id"])
    site.api.delete("subnets", network["subnet"]["id"])
    site.settle()
    assert dhcpv6_servers(site, network) == []
