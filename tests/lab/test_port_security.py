import pytest

from netmuster.client.waiting import wait_for

pytestmark = pytest.mark.slow


def change(site, name, **changes):
    site.api.update("ports", site.api.find("ports", name)["id"], **changes)
    site.settle()


def test_a_guest_sends_only_from_what_its_port_allows(start_site):
    site = start_site(hosts=1)
    network = site.network()
    site.api.create("subnets", network_id=network["id"], cidr="fd00::/64", ip_version=6, enable_dhcp=False)
    site.guest("a", "host1", network)
    peer = site.guest("b", "host1", network)
    own6, peer6 = (site.api.find("ports", name)["fixed_ips"][1]["ip_address"] for name in "ab")
    for name, addresses in (("a", [f"{own6}/64", "fd00::99/64", "10.0.0.99/24"]), ("b", [f"{peer6}/64"])):
        for address in addresses:
            site.run(name, "ip", "address", "add", address, "dev", "eth0", *["nodad"] * (":" in address))

    def sources():
        tries = {
            "own": (peer,),
            "own6": (peer6, "-I", own6),
            "other": (peer, "-I10.0.0.99"),
            "other6": (peer6, "-Ifd00::99"),
        }
        for name in "ab":
            site.run(name, "ip", "neighbour", "flush", "all")
        return [name for name, arguments in tries.items() if site.reaches("a", *arguments)]

    assert sources() == ["own", "own6"]
    change(site, "a", allowed_address_pairs=[{"ip_address": "10.0.0.0/24"}, {"ip_address": "fd00::99"}])
    assert sources() == ["own", "own6", "other", "other6"]
    site.run("a", "ip", "link", "set", "dev", "eth0", "address", "02:00:00:00:00:99")
    assert sources() == []
    change(site, "a", allowed_address_pairs=[], port_security_enabled=False, security_groups=[])
    assert sources() == ["own", "own6", "other", "other6"]


def test_a_change_of_the_rules_drops_no_allowed_packet(start_site):
    site = start_site(hosts=1)
    network = site.network()
    site.guest("a", "host1", network)
    peer = site.guest("b", "host1", network)
    change(site, "b", allowed_address_pairs=[{"ip_address": "10.0.0.128/25"}])
    site.run("b", "ip", "address", "add", "10.0.0.200/24", "dev", "eth0")

    for address in (peer, "10.0.0.200"):
        # A table that is not replaced in one instant drops for some microseconds only.
        with site.pinging("a", address, interval=0) as lost:
            for n in range(10):
                change(site, "a", allowed_address_pairs=[{"ip_address": f"10.9.{n}.0/24"}])
        assert lost == []


def test_a_guest_cannot_answer_dhcp(start_site):
    site = start_site(hosts=1)
    network = site.network()
    for name in ("rogue", "victim"):
        site.guest(name, "host1", network)
    site.api.update("subnets", network["subnet"]["id"], enable_dhcp=False)
    site.settle()
    rogue = "dnsmasq", "-d", "-C/dev/null", "-p0", "--no-ping", "--leasefile-ro", "-F10.0.0.200,10.0.0.210"

    def is_answered():
        client = "busybox", "udhcpc", "-fnq", "-t2", "-T1", "-i", "eth0", "-s", "/bin/true"
        return site.run("victim", *client, check=False).returncode == 0

    with site.background("rogue", *rogue):
        wait_for(lambda: ":67 " in site.out("rogue", "ss", "-Hlun"), "the rogue server")
        assert not is_answered()
        change(site, "rogue", port_security_enabled=False, security_groups=[])
        assert is_answered()
