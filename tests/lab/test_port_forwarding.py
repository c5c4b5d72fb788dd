"""Port forwardings, judged from packets."""

from contextlib import ExitStack

import pytest

from netmuster.client.waiting import wait_for
from netmuster.services.port_forwarding.server.conflicts import MOST_ENTRIES, MOST_OF_A_GUEST, MOST_OF_ALL_GUESTS
from tests.lab.talk import answering, asking

pytestmark = pytest.mark.slow
OUTSIDE = "198.18.0.1"
BRIEFLY = {"patience": 0.3}


class Edge:
    """A router on host1, and a floating IP. Its guests are on the last host, and answer on a few ports."""

    def __init__(self, site, stack, guests_host):
        self.site, public = site, site.public_network()
        network = site.network(network={"port_security_enabled": False})
        self.router = site.router(network, gateway=public, on="host1")
        self.gateway = self.router["external_gateway_info"]["external_fixed_ips"][0]["ip_address"]
        self.floating = site.api.create("floatingips", floating_network_id=public["id"])
        self.address = self.floating["floating_ip_address"]
        self.path = f"floatingips/{self.floating['id']}/port_forwardings"
        self.ports = {}
        for guest in ("alice", "bob"):
            site.guest(guest, guests_host, network)
            self.ports[guest] = site.api.find("ports", guest)["id"]
            stack.enter_context(answering(site, guest, 22, 80, 81, 82, 83, 7000, 7001))
        self._ask = stack.enter_context(asking(site, "outside"))

    def body(self, outer, guest, inner, protocol="tcp"):
        ports = {"external_port_range": str(outer), "internal_port_range": str(inner)}
        return {"internal_port_id": self.ports[guest], "protocol": protocol, **ports}

    def forward(self, *forwardings):
        body = {"port_forwardings": [self.body(*each) for each in forwardings]}
        made = self.site.api.call("POST", f"/{self.path}", body)["port_forwardings"]
        self.await_active()
        return [each["id"] for each in made]

    def await_active(self):
        wait_for(lambda: self.site.api.show("floatingips", self.floating["id"])["status"] == "ACTIVE", "ACTIVE")

    def ask(self, port, protocol="tcp", **options):
        return self._ask(self.address, port, protocol, **options).removesuffix(f" from {OUTSIDE}")


@pytest.fixture
def start_edge(start_site):
    with ExitStack() as stack:
        yield lambda hosts: Edge(start_site(hosts=hosts), stack, f"host{hosts}")


def test_forwarded_ports_lead_to_their_guests_and_nothing_else_answers(start_edge):
    edge = start_edge(hosts=1)
    site = edge.site

    edge.forward(
        (2222, "alice", 22),
        (2222, "bob", 22, "udp"),
        (2222, "bob", 23, "sctp"),
        ("8080:8082", "alice", "80:82"),
        ("9000:9009", "bob", 80),
        ("7000:7001", "bob", "7000:7001"),
        ("7000:7001", "alice", "7000:7001", "udp"),
    )

    assert [edge.ask(2222, protocol) for protocol in ("tcp", "udp", "sctp")] == ["alice:22", "bob:22", "bob:23"]
    assert [edge.ask(port) for port in (8080, 8081, 8082)] == ["alice:80", "alice:81", "alice:82"]
    assert [edge.ask(port) for port in (9000, 9009, 7000, 7001)] == ["bob:80", "bob:80", "bob:7000", "bob:7001"]
    assert edge.ask(7001, "udp") == "alice:7001"
    for port, protocol in ((22, "tcp"), (8083, "tcp"), (8080, "udp"), (7000, "sctp")):
        assert edge.ask(port, protocol, **BRIEFLY) == "silence"
    assert not site.reaches("outside", edge.address)
    with asking(site, "alice") as from_alice, answering(site, "outside", 80):
        assert from_alice(edge.address, 2222) == f"alice:22 from {edge.gateway}"
        assert from_alice(edge.address, 7001) == f"bob:7001 from {edge.gateway}"
        assert from_alice(edge.address, 22, **BRIEFLY) == "silence"
        assert from_alice(OUTSIDE, 80) == f"outside:80 from {edge.gateway}"

    site.api.update(
        "routers",
        edge.router["id"],
        external_gateway_info={"network_id": edge.floating["floating_network_id"], "enable_snat": False},
    )
    site.settle()
    assert (edge.ask(2222), edge.ask(22, "udp", **BRIEFLY)) == ("alice:22", "silence")
    assert not site.reaches("outside", edge.address)


def test_a_change_cuts_the_connections_of_that_forwarding_and_no_others(start_edge):
    edge = start_edge(hosts=1)
    site = edge.site
    removed, shifted, repointed, narrowed, used_from_inside, _, _ = edge.forward(
        (1, "alice", 22),
        (2, "alice", 80),
        (3, "alice", 80, "udp"),
        ("7000:7001", "alice", "7000:7001"),
        (8, "alice", 82, "udp"),
        (4, "alice", 81),
        (5, "alice", 81, "udp"),
    )
    lines = {1: "tcp", 2: "tcp", 3: "udp", 4: "tcp", 5: "udp", 7000: "tcp", 7001: "tcp"}
    assert all(edge.ask(port, protocol, line=port).startswith("alice:") for port, protocol in lines.items())
    namespace = "ip", "netns", "exec", f"qrouter-{edge.router['id']}"

    def tracked():
        """By id, since a connection that was forgotten would be picked up again unnoticed."""
        listed = site.out("host1", *namespace, "conntrack", "-L", "-o", "id", "-d", edge.address).splitlines()
        return {int(line.split("dport=")[1].split()[0]): line.split()[-1] for line in listed}

    with asking(site, "bob") as by_hairpin:
        assert by_hairpin(edge.address, 8, "udp").startswith("alice:82")
    before = tracked()
    site.api.delete(edge.path, used_from_inside)
    site.api.delete(edge.path, removed)
    for id, change in (
        (shifted, {"internal_port": 82}),
        (repointed, {"internal_port_id": edge.ports["bob"]}),
        (narrowed, {"external_port": 7000, "internal_port": 7000}),
    ):
        site.api.call("PUT", f"/{edge.path}/{id}", {"port_forwarding": change})
    edge.forward((6, "bob", 22))

    assert tracked() == {port: before[port] for port in (4, 5, 7000)}
    assert [edge.ask(port, line=port, **BRIEFLY) for port in (1, 7001)] == ["silence", "silence"]
    assert (edge.ask(2, line=2), edge.ask(2), edge.ask(3, "udp", line=3)) == ("refusal", "alice:82", "bob:80")
    assert [edge.ask(port, lines[port], line=port) for port in (4, 5, 7000)] == ["alice:81", "alice:81", "alice:7000"]

    for each in site.api.list(edge.path):
        site.api.delete(edge.path, each["id"])
    site.settle()
    assert (tracked(), site.owners("outside", OUTSIDE, edge.address)) == ({}, [0])


def test_connections_outlast_a_drain_and_new_ones_work_after_a_failover(start_edge):
    edge = start_edge(hosts=3)
    site = edge.site
    edge.forward(
        (7200, "alice", 7200), (2222, "alice", 22), (2222, "bob", 22, "sctp"), ("8080:8082", "bob", "80:82", "udp")
    )
    site.await_calm()
    assert [edge.ask(2222, it, line=it) for it in ("tcp", "sctp")] == ["alice:22", "bob:22"]

    # The guest speaks first on these, which only a copied translation lets through.
    with site.traffic("alice", "accept") as idle, ExitStack() as client:
        client.enter_context(site.traffic("outside", "connect", 5, 0, edge.address))
        site.relocate("drain", "host1")
        later = client.pop_all()
    with later:
        assert (site.where(edge.router), idle) == ("host2", {"held": 5, "answered": 5})
    listed = site.out("host2", "ip", "netns", "exec", f"qrouter-{edge.router['id']}", "conntrack", "-L")
    assert listed.count("dport=2222 ") == 2
    assert [edge.ask(2222, it, line=it) for it in ("tcp", "sctp")] == ["alice:22", "bob:22"]

    site.await_calm()
    site.fault("host2", "power-off")
    wait_for(lambda: site.where(edge.router) != "host2", "the takeover")
    edge.await_active()
    assert (edge.ask(2222), edge.ask(8081, "udp")) == ("alice:22", "bob:81")


def test_connections_from_behind_the_same_router_outlast_a_drain(start_edge):
    edge = start_edge(hosts=2)
    edge.forward((2222, "bob", 22), ("8080:8082", "bob", "80:82", "udp"))
    edge.site.await_calm()

    with asking(edge.site, "alice") as ask:

        def answers():
            return [ask(edge.address, port, protocol, line=port) for port, protocol in ((2222, "tcp"), (8081, "udp"))]

        before = answers()
        edge.site.relocate("drain", "host1")
        assert answers() == before == [f"bob:{port} from {edge.gateway}" for port in (22, 81)]
    assert edge.site.where(edge.router) == "host2"


def test_a_host_builds_as_much_as_the_api_accepts(start_edge):
    edge = start_edge(hosts=1)
    ranges = [(f"{n}:{n + 8}", "bob", f"{n}:{n + 8}") for n in range(10_000, 15_000, 10)]
    last = 20_000 + MOST_ENTRIES - len(ranges) - 2

    for n in range(MOST_OF_ALL_GUESTS // MOST_OF_A_GUEST):
        on_public = {
            "floating_network_id": edge.floating["floating_network_id"],
            "project_id": edge.site.project(f"guests{n}"),
        }
        path = f"/floatingips/{edge.site.api.create('floatingips', **on_public)['id']}/port_forwardings"
        edge.site.api.call("POST", path, {"port_forwarding": edge.body(f"1:{MOST_OF_A_GUEST}", "alice", 100 + n)})

    edge.forward(*ranges, ("1:65535", "bob", "1:65535", "udp"), (f"20000:{last}", "alice", 80))

    assert (edge.ask(last), edge.ask(83, "udp"), edge.ask(14_998)) == ("alice:80", "bob:83", "refusal")
    assert edge.ask(14_999, **BRIEFLY) == "silence"
