"""Each kind of fault, judged from packets."""

from contextlib import ExitStack

import pytest

from netmuster.client.waiting import wait_for
from netmuster.lab.traffic import fetch, serve_name

pytestmark = pytest.mark.slow

OUTSIDE = "198.18.0.1"
IMPATIENT = "[DEFAULT]\nreport_interval = 0.3\nagent_down_time = 3\nsilent_host_time = 1\n"


class Edge:
    """A router on host1 with its standby on host2, and a guest on host3 that has a floating IP."""

    def __init__(self, site):
        self.site, self.public, self.network = site, site.public_network(), site.network()
        self.router = site.router(self.network, gateway=self.public, on="host1")
        self.inside = site.guest("guest", "host3", self.network)
        self.address = site.floating_ip(self.public, "guest")["floating_ip_address"]
        site.await_calm()
        assert site.standby(self.router) == "host2"
        site.await_reach("outside", self.address)

    def await_takeover(self):
        wait_for(lambda: self.site.where(self.router) == "host2", "the takeover")
        self.site.await_reach("outside", self.address)

    def await_one_owner(self):
        wait_for(lambda: self.site.owners("outside", OUTSIDE, self.address) == [1], "one owner outside")
        wait_for(lambda: self.site.owners("guest", self.inside, "10.0.0.1") == [1], "one owner inside")


@pytest.mark.parametrize("fault", ["power-off", "cut-underlay", "cut-uplink"])
def test_the_standby_takes_over_and_nothing_moves_back(start_site, fault):
    site = start_site("[DEFAULT]\nsilent_host_time = 3600\n")
    edge = Edge(site)

    site.fault("host1", fault)
    edge.await_takeover()
    edge.await_one_owner()
    assert not (site.host("host1")["healthy"] and site.host("host1")["alive"])

    site.heal("host1")
    site.await_calm()
    edge.await_one_owner()
    assert site.where(edge.router) == "host2"
    assert site.standby(edge.router)


@pytest.mark.parametrize("fault", ["kill", "freeze", "cut-control"])
def test_an_owner_that_cannot_be_told_is_silenced_by_its_own_kernel(start_site, fault):
    site = start_site(IMPATIENT)
    edge = Edge(site)
    site.guest("neighbour", "host1", edge.network)

    site.fault("host1", fault)
    edge.await_takeover()

    edge.await_one_owner()
    assert f"qrouter-{edge.router['id']}" in site.namespaces("host1")
    site.await_reach("neighbour", OUTSIDE)
    with site.traffic("outside", "gaps", 0.01, edge.address) as seen:
        site.heal("host1")
        site.await_calm()
    assert seen["duplicates"] == 0
    assert site.reaches("outside", edge.address)


@pytest.mark.parametrize("fault", ["kill", "freeze", "power-off", "cut-control"])
def test_losing_the_server_loses_no_packet_and_moves_nothing(start_site, fault):
    site = start_site("[DEFAULT]\nreport_interval = 0.3\nagent_down_time = 3\nsilent_host_time = 8\n")
    edge = Edge(site)

    with site.pinging("outside", edge.address) as lost:
        site.fault("server", fault)
        if fault == "cut-control":
            wait_for(lambda: site.api.call("GET", "/status")["status"]["brake"], "the brake")
        site.fault("host1", "kill")
        site.restart("host1")
        site.run("guest", "busybox", "udhcpc", "-fnq", "-i", "eth0", "-s", "/bin/true")
        site.heal("server")
        site.await_calm()

    assert lost == []
    assert [it["message"] for it in site.api.list("events", kind="move") if "moved from" in it["message"]] == []


def test_dhcp_replicas_are_restored_after_a_power_cut(start_site):
    site = start_site("[DEFAULT]\ndhcp_agents_per_network = 2\n", hosts=4)
    network = site.network()
    site.guest("guest", "host4", network)
    site.await_calm()

    site.fault("host1", "power-off")

    def hosts():
        return sorted(agent["host"] for agent in site.api.list(f"networks/{network['id']}/dhcp-agents"))

    wait_for(lambda: "host1" not in hosts() and len(hosts()) == 2, "the replicas")
    for address in ("10.0.0.2", "10.0.0.3"):
        site.await_reach("guest", address)


def test_a_pool_s_old_agent_returns_and_removes_only_its_own_haproxy(start_site):
    site = start_site(IMPATIENT)
    network = site.network()
    member = site.guest("web", "host3", network)
    site.guest("client", "host3", network)
    serve_name(site.lab, "web")
    where = {"subnet_id": network["subnet"]["id"], "protocol": "HTTP"}
    monitor = site.api.create("lb/health_monitors", type="TCP", delay=1, timeout=1, max_retries=1)
    pool = site.api.create("lb/pools", lb_method="ROUND_ROBIN", health_monitors=[monitor["id"]], **where)
    site.api.create("lb/members", pool_id=pool["id"], address=member, protocol_port=80)
    vip = site.api.create("lb/vips", pool_id=pool["id"], protocol_port=80, **where)
    site.await_calm()

    site.fault("host1", "freeze")
    wait_for(lambda: site.where(pool) == "host2" and site.standby(pool) == "host3", "the takeover")
    site.settle()
    assert fetch(site.lab, "client", f"http://{vip['address']}/") == "web"
    site.heal("host1")

    wait_for(lambda: not site.pids("host1", "haproxy"), "the old haproxy to go")
    assert fetch(site.lab, "client", f"http://{vip['address']}/") == "web"
    assert site.api.show("ports", vip["port_id"])["status"] == site.api.show("lb/vips", vip["id"])["status"] == "ACTIVE"


def test_a_standby_has_its_firewall_before_it_is_needed(site):
    networks = [site.network(f"10.{n}.0.0/24") for n in range(3)]
    router = site.router(*networks, on="host1")
    addresses = [site.guest(f"g{n}", "host3", network) for n, network in enumerate(networks)]
    ports = [port["id"] for port in site.api.list("ports", device_id=router["id"])]
    rule = site.api.create("fwaas/firewall_rules", action="allow", protocol="tcp")
    policy = site.api.create("fwaas/firewall_policies", firewall_rules=[rule["id"]])["id"]
    site.api.create(
        "fwaas/firewall_groups", ingress_firewall_policy_id=policy, egress_firewall_policy_id=policy, ports=ports
    )
    site.await_calm()
    assert "ext-firewall" in site.out(
        site.standby(router), "ip", "netns", "exec", f"qrouter-{router['id']}", "nft", "list", "tables"
    )

    with site.traffic("g0", "gaps", 0.002, *addresses[1:]):
        site.fault("host1", "kill")
        site.heal("host1")
        site.fault("host1", "power-off")
        assert site.seen_as("g0", "g2", addresses[2]) == addresses[0]

    for name in ("g1", "g2"):
        assert site.out(name, "nstat", "-asz", "IcmpInEchos").split()[2] == "0"


def test_ipv6_follows_a_takeover(site):
    slaac = {"ipv6_ra_mode": "slaac", "ipv6_address_mode": "slaac"}
    networks = [site.network(f"fd00:{n}::/64", **slaac) for n in (1, 2)]
    site.router(*networks, on="host1")
    _, address = (site.guest(name, "host3", network) for name, network in zip("ab", networks, strict=True))
    site.await_calm()

    site.fault("host1", "power-off")

    site.await_reach("a", address)
    assert "default" in site.out("a", "ip", "-6", "route")


def test_a_drain_keeps_translated_connections_and_leaves_nothing(site):
    edge = Edge(site)
    for name in ("one", "two"):
        site.guest(name, "host3", edge.network)

    with (
        ExitStack() as clients,
        site.traffic("outside", "accept") as by_snat,
        site.traffic("guest", "accept") as by_floating_ip,
    ):
        for name, first_port, address in (
            ("one", 10000, OUTSIDE),
            ("two", 10000, OUTSIDE),
            ("outside", 0, edge.address),
        ):
            clients.enter_context(site.traffic(name, "connect", 20, first_port, address))
        assert "Done" in site.out("server", "netmuster", "host", "drain", "host1")
        assert site.namespaces("host1") == []

    assert (by_snat, by_floating_ip) == ({"held": 40, "answered": 40}, {"held": 20, "answered": 20})


def test_a_whole_zone_fails_over_with_no_slow_path(start_site):
    site = start_site("[DEFAULT]\nsilent_host_time = 3600\n", hosts=6, zones=2)
    public, zone = site.public_network(), ("host1", "host3", "host5")
    routers = [site.router(gateway=public, on="host1") for _ in zone]
    for router, host in zip(routers, zone, strict=True):
        site.relocate("move", host, resource_id=router["id"])
    site.await_calm()
    assert {site.standby(router) for router in routers}.isdisjoint(zone)

    for host in zone:
        site.fault(host, "power-off")

    wait_for(lambda: {site.where(router) for router in routers}.isdisjoint(zone), "the routers to leave the zone")
    assert site.api.list("events", kind="recovery") == []


def test_a_host_that_is_retired_while_its_agent_is_down_is_silenced(site):
    edge = Edge(site)
    site.fault("host1", "kill")

    site.api.delete("hosts", site.host("host1")["id"])

    edge.await_takeover()
    edge.await_one_owner()
