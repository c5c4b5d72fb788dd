"""Groups hold on every way to a guest."""

import socket

import pytest

from netmuster.client.waiting import wait_for
from netmuster.lab.guests import add_guest, lease_of, start_dhcp_client
from tests.support.sockets import SILENCE, Calls, family_of, received, socket_in
from tests.support.tenants import Tenant, tcp, udp

pytestmark = pytest.mark.slow

OUTSIDE = "198.18.0.1"
FLAT = {"provider:network_type": "flat", "provider:physical_network": "public"}


def test_the_default_group_admits_its_own_project_and_no_group_admits_nobody(start_site):
    site = start_site(hosts=2)
    network = site.network(network={"shared": True})
    alice, bob = (
        add_guest(site.lab, name, host, network["id"]) for name, host in (("alice", "host1"), ("bob", "host2"))
    )
    other = Tenant(site, "other")
    other.guest("mallory", "host1", network)
    lonely = other.guest("lonely", "host2", network, groups=[])
    other.guest("near", "host2", network, groups=[other.group({"protocol": "icmp"})])
    site.settle()

    site.await_reach("alice", bob)
    site.await_reach("mallory", near := other.ports["near"]["fixed_ips"][0]["ip_address"])
    assert not any(
        site.reaches(*ends) for ends in [("mallory", alice), ("mallory", bob), ("near", lonely), ("lonely", near)]
    )
    assert start_dhcp_client(site.lab, "lonely") == lease_of(site.lab, "lonely")["ip"] == lonely


def test_through_a_router_a_floating_ip_and_a_pool(start_site):
    site = start_site(hosts=2)
    tenant, public = Tenant(site), site.public_network()
    blue, green = tenant.network("10.1.0.0/24"), tenant.network("10.2.0.0/24")
    site.router(blue, green, gateway=public)
    clients = tenant.group()
    servers = tenant.group(tcp(22, remote_group_id=clients), tcp(80, remote_ip_prefix=OUTSIDE), egress=False)
    tenant.guest("client", "host1", blue, [clients])
    tenant.guest("stranger", "host1", blue)
    server = tenant.guest("web", "host2", green, [servers])
    floating = site.floating_ip(public, "web")["floating_ip_address"]
    where = {"subnet_id": green["subnet"]["id"], "protocol": "TCP"}
    pool = site.api.create("lb/pools", lb_method="ROUND_ROBIN", **where)
    site.api.create("lb/members", pool_id=pool["id"], address=server, protocol_port=8080)
    vip = site.api.create("lb/vips", pool_id=pool["id"], protocol_port=8080, **where)["address"]
    site.settle()

    with Calls(site) as calls:
        assert calls.open("client", "web", server, 22).works()
        assert calls.open("outside", "web", floating, 80).works()
        assert calls.open("client", "outside", OUTSIDE, 443).works()
        closed = [
            ("stranger", "web", server, 22),
            ("client", "web", server, 80),
            ("outside", "web", floating, 22),
            ("web", "outside", OUTSIDE, 443),
            ("client", "web", vip, 8080),
        ]
        assert [each for each in closed if calls.attempt(*each)] == []
        tenant.rule(servers, **tcp(8080, remote_ip_prefix="10.2.0.0/24"))
        site.settle()
        assert calls.open("client", "web", vip, 8080).works()

    # DHCP's ports are open to the guest's own network only.
    with (
        socket_in(site, "web", type=socket.SOCK_DGRAM) as client,
        socket_in(site, "outside", type=socket.SOCK_DGRAM) as rogue,
    ):
        client.bind(("", 68))
        rogue.bind(("", 67))
        rogue.sendto(b"offer", (floating, 68))
        client.sendto(b"request", (OUTSIDE, 67))
        assert received(client, SILENCE) + received(rogue, 0) == b""


@pytest.mark.parametrize("mapping", ["interface", "bridge"])
def test_on_a_flat_network(start_site, mapping):
    site = start_site(hosts=1)
    if mapping == "bridge":
        site.fault("host1", "kill")
        site.lab.machine("host1").ip(
            "link add name br-ex up type bridge",
            "link set dev eth1 master br-ex",
            "address add 198.18.0.2/16 dev br-ex",
        )
        site.lab.layout.path("host1.lab.conf").write_text(
            "[DEFAULT]\nhost=host1\n[linux_bridge]\nbridge_mappings=public:br-ex"
        )
        site.heal("host1")
    # As on a host that keeps bridged traffic from its own firewall.
    site.run(
        "host1", "sh", "-c", "for it in /proc/sys/net/bridge/bridge-nf-call-*; do [ ! -e $it ] || echo 0 > $it; done"
    )
    tenant = Tenant(site)
    group = tenant.group(tcp(80, port_range_max=81), tcp(443, port_range_max=444, direction="egress"), egress=False)
    guest = tenant.guest("guest", "host1", tenant.network("198.18.0.0/16", **FLAT), [group], "198.18.0.9")
    site.settle()

    with Calls(site) as calls:
        for neighbour, address in [("outside", OUTSIDE), *[("host1", "198.18.0.2")] * (mapping == "bridge")]:
            assert calls.open(neighbour, "guest", guest, 80).works()
            assert calls.open("guest", neighbour, address, 443).works()
            assert not calls.attempt(neighbour, "guest", guest, 22, source_port=444)  # As a reply would come.
            assert not calls.attempt("guest", neighbour, address, 22, source_port=81)


def test_tenants_with_equal_addresses_do_not_meet(start_site):
    site = start_site(hosts=2)
    tenant = Tenant(site)
    for colour, rules in (("red", [udp(7000)]), ("blue", [])):
        network, own = tenant.network(), tenant.group(*rules)
        tenant.guest(f"{colour}1", "host1", network, [tenant.group()], "10.0.0.11")
        tenant.guest(f"{colour}2", "host2", network, [own], "10.0.0.12")
    site.settle()
    ends = {name: socket_in(site, name, type=socket.SOCK_DGRAM) for name in tenant.ports}
    for each in ends.values():
        each.bind(("", 7000))

    def passes(sender, receiver, seconds):
        ends[sender].sendto(b"?", (f"10.0.0.1{receiver[-1]}", 7000))
        return received(ends[receiver], seconds)

    wait_for(lambda: passes("red1", "red2", 1), "red's datagram")
    assert passes("red2", "red1", 10)
    assert not passes("blue2", "blue1", SILENCE)  # In red it is an answer.
    for each in ends.values():
        each.close()


@pytest.mark.parametrize("stateful", [True, False])
def test_large_datagrams_and_icmp_errors(start_site, stateful):
    site = start_site(hosts=2)
    tenant = Tenant(site)
    network = tenant.network("10.0.0.0/24", "fd00::/64")
    rules = [udp(port, ethertype=each) for each in ("IPv4", "IPv6") for port in (7000, 7001)]
    group = tenant.group(*rules, stateful=stateful)
    for name, host in {"sender": "host1", "near": "host1", "far": "host2"}.items():
        tenant.guest(name, host, network, [group])
    site.settle()

    targets = [(name, ip["ip_address"]) for name in ("near", "far") for ip in tenant.ports[name]["fixed_ips"]]
    for name, address in targets:
        kind = family_of(address), socket.SOCK_DGRAM
        with (
            socket_in(site, "sender", *kind) as sender,
            socket_in(site, name, *kind) as allowed,
            socket_in(site, name, *kind) as barred,
        ):
            allowed.bind(("", 7000))
            barred.bind(("", 7002))
            for port in (7002, 7000):
                sender.sendto(bytes(8000), (address, port))
            assert (len(received(allowed, 20)), received(barred, 0)) == (8000, b"")
            allowed.sendto(bytes(8000), (_own(tenant, address), sender.getsockname()[1]))
            assert len(received(sender, 20 if stateful else SILENCE)) == 8000 * stateful

            sender.connect((address, 7001))
            sender.settimeout(20 if stateful else SILENCE)
            sender.send(b"?")
            with pytest.raises(ConnectionRefusedError if stateful else TimeoutError):
                sender.recv(1)


def _own(tenant, like):
    return next(
        ip["ip_address"] for ip in tenant.ports["sender"]["fixed_ips"] if family_of(ip["ip_address"]) == family_of(like)
    )
