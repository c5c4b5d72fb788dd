"""What the API accepts at its limits is built by the real ip, nft, dnsmasq and haproxy."""

import pytest

from netmuster.client.waiting import wait_for
from netmuster.lab import guests

pytestmark = pytest.mark.slow
LONGEST_IPV6 = "fdff:ffff:ffff:ffff:ffff:ffff:ffff:ff{:02x}"
ODD_DESTINATIONS = ["0.0.0.0/0", "0.0.0.0/1", "0.0.0.0/32", "127.0.0.0/8", "224.0.0.0/4", "255.255.255.255/32"]
ODD_IPV6_DESTINATIONS = ["::/0", "::/128", "::1/128", "fe80::/64", "ff00::/8", "::ffff:0:0/96"]


def routes(destinations, *nexthops):
    return [{"destination": to, "nexthop": via} for to in destinations for via in nexthops]


def add_subnet(site, network, cidr, **more):
    version = 6 if ":" in cidr else 4
    return {"subnet": site.api.create("subnets", network_id=network["id"], cidr=cidr, ip_version=version, **more)}


def add_pool(site, front, back, **vip):
    pool = site.api.create("lb/pools", subnet_id=back["subnet"]["id"], protocol="HTTP", lb_method="SOURCE_IP")
    where = {"pool_id": pool["id"], "subnet_id": front["subnet"]["id"]}
    site.api.create("lb/vips", protocol="HTTP", protocol_port=65535, **where, **vip)
    return pool


def routers_at_their_limits(site):
    public = site.public_network()
    add_subnet(site, public, "fd00:e::/64", gateway_ip="fe80::1", enable_dhcp=False)
    modes = dict.fromkeys(["ipv6_ra_mode", "ipv6_address_mode"], "dhcpv6-stateful")
    inner = [
        site.network("128.0.0.0/2"),
        site.network("10.1.0.0/31", enable_dhcp=False),
        site.network("10.1.1.1/32", enable_dhcp=False),
        site.network("10.2.0.0/30", {"mtu": 68}),
        site.network("fd10::/16", {"mtu": 1280}, dns_nameservers=[LONGEST_IPV6.format(n) for n in range(5)], **modes),
        site.network("fd01::/126", **modes),
        site.network("fd02::/127", enable_dhcp=False),
    ]
    router = site.router(*inner, gateway=public)
    port = site.api.create("ports", network_id=inner[0]["id"])
    floating = site.api.create("floatingips", floating_network_id=public["id"], port_id=port["id"])
    wanted = [
        *routes(["192.0.2.0/24"], *(f"128.0.1.{n}" for n in range(100))),
        *routes(["fd99::/64"], *(f"fd10::1:{n:x}" for n in range(100))),
        *routes(ODD_DESTINATIONS, "10.1.0.1", "198.18.0.1"),
        *routes(ODD_IPV6_DESTINATIONS, "fd02::1", "fd00:e::99"),
        *routes(["203.0.113.0/24"], floating["floating_ip_address"]),
    ]
    wanted += routes([f"fd98:{n:x}::/32" for n in range(256 - len(wanted))], "fd01::3")
    site.api.update("routers", router["id"], routes=wanted)
    return router


def dhcp_and_a_guest_at_their_limits(site):
    host_routes = routes([f"203.100.100.{n}/32" for n in range(200, 220)], "100.100.100.200")
    network = site.network("100.100.100.0/23", host_routes=host_routes)
    add_subnet(site, network, "fdff:ffff:ffff:ffff:ffff:ffff:ffff:ff00/120")
    site.settle()
    (replica,) = site.api.list("ports", network_id=network["id"])
    many = [*(f"100.100.101.{n}" for n in range(100, 228)), *(LONGEST_IPV6.format(n) for n in range(128, 256))]
    site.api.update("ports", replica["id"], fixed_ips=[{"ip_address": it} for it in many])
    site.guest("alice", "host1", network)
    options = [{"opt_name": str(n), "opt_value": '"' * 255} for n in range(160, 224)]
    ranges = ["0.0.0.0/0", "::/0", "255.255.255.255", LONGEST_IPV6.format(255)]
    pairs = [{"ip_address": it, "mac_address": f"02:00:00:00:00:{n:02x}"} for n in range(16) for it in ranges]
    site.api.update(
        "ports", site.api.find("ports", "alice")["id"], extra_dhcp_opts=options, allowed_address_pairs=pairs
    )

    # Its gateway is the broadcast address of the next subnet.
    add_subnet(site, site.network("10.3.0.0/24", gateway_ip="10.4.0.255"), "10.4.0.0/24")


def pools_at_their_limits(site):
    # Each side's routes lead to an address, or the broadcast address, of the other.
    front = site.network("10.5.0.0/24", host_routes=routes(["192.0.2.0/24"], "10.6.0.255"))
    back = site.network("10.6.0.0/24", host_routes=routes(ODD_DESTINATIONS, "10.5.0.9"))
    persistence = {"type": "APP_COOKIE", "cookie_name": "c" * 255}
    pool = add_pool(site, front, back, address="10.5.0.9", connection_limit=2**31 - 1, session_persistence=persistence)
    monitor = {"type": "HTTPS", "delay": 86400, "timeout": 86400, "max_retries": 10, "http_method": "M" * 16}
    monitor |= {"url_path": "/" + "\U0001f600" * 254, "expected_codes": ",".join(["200"] * 16)}
    made = site.api.call("POST", "/lb/health_monitors", {"health_monitors": [monitor] * 100})["health_monitors"]
    site.api.update("lb/pools", pool["id"], health_monitors=[each["id"] for each in made])
    members = [
        {"pool_id": pool["id"], "address": "10.6.0.99", "protocol_port": n, "weight": 256} for n in range(1, 201)
    ]
    site.api.call("POST", "/lb/members", {"members": members})

    add_pool(site, site.network("fd05::/64", gateway_ip="fd06::99"), site.network("fd06::/64", gateway_ip="fe80::1"))


def are_pools_pending(site):
    return any(each["status"].startswith("PENDING") for it in ("lb/pools", "lb/vips") for each in site.api.list(it))


def test_a_host_builds_all_of_it_and_takes_it_away_again(start_site):
    site = start_site(hosts=1)
    router = routers_at_their_limits(site)
    dhcp_and_a_guest_at_their_limits(site)
    pools_at_their_limits(site)

    site.settle()
    # This haproxy takes a second of processor time to start, and after 5 s a host is in sync without it.
    wait_for(lambda: not are_pools_pending(site), "the pools to be built", 90)

    assert site.host("host1")["problems"] == []
    for collection in ("routers", "floatingips", "lb/pools", "lb/vips"):
        assert {each["status"] for each in site.api.list(collection)} == {"ACTIVE"}
    shown = "ip", "-netns", f"qrouter-{router['id']}", "route", "show", "table", "all", "proto", "static"
    assert site.out("host1", *shown).count(" via ") == 256
    options = site.out("host1", "sh", "-c", "sed s/^/dhcp-option=/ /run/netmuster/namespaces/qdhcp-*/options")
    site.run("host1", "dnsmasq", "--test", "--conf-file=-", input=options)
    assert options.count('\\"' * 255) == 64
    assert guests.lease_of(site.lab, "alice")["dns"].startswith("100.100.101.100 ")

    site.api.update("routers", router["id"], routes=[])
    site.settle()
    assert site.host("host1")["problems"] == []
    assert site.out("host1", *shown).count(" via ") == 2
