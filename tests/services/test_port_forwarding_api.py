"""Port forwardings through the API, and what their router's host is told. tests/lab has the packets."""

import pytest

from netmuster.services.port_forwarding.model import ForwardedAddress, Forwarding
from netmuster.services.port_forwarding.server.conflicts import MOST_ENTRIES
from netmuster.services.routers.model import FloatingIp

PORTS = ("external_port", "external_port_range", "internal_port", "internal_port_range")


class Edge:
    """A member's router, with two guests' ports behind it and a floating IP that leads nowhere yet."""

    def __init__(self, cloud):
        self.admin, self.member = cloud.admin, cloud.member
        self.public, _ = self.admin.network_with_subnet("192.0.2.0/24", {"router:external": True}, enable_dhcp=False)
        self.router = self.new_router()
        self.interface = self.member.router_port("10.0.0.0/24", self.router)
        self.alice, self.bob = (self.port_beside(self.interface) for _ in range(2))
        self.floating = self.new_floating_ip()
        self.path = f"floatingips/{self.floating['id']}/port_forwardings"

    def new_router(self):
        return self.member.create("routers", external_gateway_info={"network_id": self.public["id"]})

    def new_floating_ip(self, **values):
        return self.member.create("floatingips", floating_network_id=self.public["id"], **values)

    def port_beside(self, interface):
        return self.member.create("ports", network_id=interface["network_id"])

    def body(self, outer=None, inner=None, to=None, **more):
        sides = {"external_port_range": outer, "internal_port_range": inner}
        return {"port_forwarding": {"internal_port_id": (to or self.alice)["id"], **sides, **more}}

    def forward(self, *ports, on=None, **more):
        path = f"/floatingips/{(on or self.floating)['id']}/port_forwardings"
        return self.member.expect(201, "POST", path, self.body(*ports, **more))["port_forwarding"]

    def refusal(self, status, *ports, on=None, **more):
        path = f"/floatingips/{(on or self.floating)['id']}/port_forwardings"
        return self.member.refused(status, "POST", path, self.body(*ports, **more))["message"]

    def change(self, status, forwarding, **changes):
        reply = self.member.expect(status, "PUT", f"/{self.path}/{forwarding['id']}", {"port_forwarding": changes})
        return next(iter(reply.values()))

    def now(self):
        return self.member.get(f"/floatingips/{self.floating['id']}")


@pytest.fixture
def edge(shared_cloud):
    edge = Edge(shared_cloud)
    yield edge
    for floating in edge.member.get("/floatingips"):  # Its quotas are for the whole module.
        for each in floating["port_forwardings"]:
            edge.member.delete(f"floatingips/{floating['id']}/port_forwardings", each["id"])
        edge.member.delete("floatingips", floating["id"])


def test_each_side_is_a_port_or_a_range_and_is_shown_as_both(edge):
    for given, shown in [
        ({"external_port": "80", "internal_port": 8080}, (80, "80:80", 8080, "8080:8080")),
        ({"outer": "81", "inner": 81, "protocol": "UDP"}, (81, "81:81", 81, "81:81")),
        ({"outer": "82:82", "external_port": 82, "inner": "82", "protocol": "sctp"}, (82, "82:82", 82, "82:82")),
        ({"outer": "100:109", "inner": "200:209"}, (None, "100:109", None, "200:209")),
        ({"outer": "110:119", "internal_port": 22}, (None, "110:119", 22, "22:22")),
    ]:
        made = edge.forward(**given)
        assert (tuple(map(made.get, PORTS)), made["internal_ip_address"]) == (shown, "10.0.0.2")

    assert [it["protocol"] for it in edge.member.get(f"/{edge.path}?external_port=81")] == ["udp"]
    assert [it["internal_port"] for it in edge.member.get(f"/{edge.path}?external_port_range=110:119")] == [22]
    listed = edge.now()["port_forwardings"]
    assert [it.get("external_port_range", it["external_port"]) for it in listed] == [80, 81, 82, "100:109", "110:119"]
    assert tuple(map(edge.change(200, made, external_port=23).get, PORTS)) == (23, "23:23", 22, "22:22")
    assert "as many" in edge.change(400, made, internal_port_range="1:2")["message"]


def test_bad_input_is_refused_with_its_cause(edge):
    unrouted = edge.member.create("ports", network_id=edge.member.network_with_subnet("10.9.0.0/24")[0]["id"])
    for given, cause in [
        ({"protocol": "icmp"}, "'icmp'"),
        ({"protocol": "dccp"}, "'dccp'"),
        ({"outer": None}, "Give external_port"),
        ({"outer": "0:9"}, "from 1 to 65535"),
        ({"outer": "9:1"}, "the lower one first"),
        ({"inner": "65536"}, "from 1 to 65535"),
        ({"inner": "1; flush ruleset"}, "FIRST:LAST"),
        ({"external_port": True}, "expected a number"),
        ({"external_port": 81}, "disagree"),
        ({"outer": "1:5", "inner": "1:4"}, "as many"),
        ({"inner": "1:4"}, "as many"),
        ({"internal_ip_address": "10.0.0.3"}, "does not have the IPv4 address"),
        ({"internal_ip_address": "fd00::1"}, "does not have the IPv4 address"),
        ({"to": edge.interface}, "not to a guest"),
        ({"to": unrouted}, "no router joins them"),
    ]:
        assert cause in edge.refusal(400, **{"outer": "80", "inner": "80"} | given)
    assert edge.now().items() >= {"router_id": None, "port_forwardings": []}.items()


def test_no_two_share_a_port_on_either_side(edge):
    first, other = edge.forward("100:109", "200:209"), edge.new_floating_ip()

    assert "external tcp port 109" in edge.refusal(400, "109:110", "1", to=edge.bob)
    assert "external tcp port 100" in edge.refusal(400, "1:999", "1", to=edge.bob)
    assert "internal tcp port 205" in edge.refusal(400, "1", "205", on=other)
    edge.forward("100:109", "200:209", protocol="udp")
    edge.forward("100:109", "200:209", to=edge.bob, on=other)
    second = edge.forward("110", "210")
    assert "external tcp port 105" in edge.change(400, second, external_port=105)["message"]
    assert "udp port 100" in edge.change(400, first, protocol="udp")["message"]
    edge.change(200, first, external_port_range="99:108")


def test_a_floating_ip_has_a_port_or_forwardings_and_is_on_one_router(edge):
    elsewhere = edge.port_beside(edge.member.router_port("10.1.0.0/24", second := edge.new_router()))
    path, forwarding = f"/floatingips/{edge.floating['id']}", edge.forward("80", "80")

    for request in (("PUT", path, {"floatingip": {"port_id": edge.bob["id"]}}), ("DELETE", path)):
        assert edge.member.refused(409, *request)["type"] == "FipInUseByPortForwarding"
    for disassociation in ({}, {"port_id": None}):
        assert edge.member.update("floatingips", edge.floating["id"], disassociation)["router_id"] == edge.router["id"]
    whole = edge.new_floating_ip(port_id=edge.bob["id"])
    assert "already leads to port" in edge.refusal(409, "81", "81", on=whole)
    assert "floating IP of its own" in edge.refusal(409, "81", "81", to=edge.bob)
    assert f"behind router {second['id']}" in edge.refusal(400, "81", "81", to=elsewhere)

    assert edge.change(200, forwarding, internal_port_id=elsewhere["id"])["internal_ip_address"] == "10.1.0.2"
    assert edge.now()["router_id"] == second["id"]
    edge.member.delete(edge.path, forwarding["id"])
    assert edge.now()["router_id"] is None


def test_it_goes_with_its_guests_address_and_keeps_its_router_wired(edge):
    edge.forward("80", "80"), edge.forward("81", "81"), edge.forward("82", "82", to=edge.bob)
    router = f"/routers/{edge.router['id']}"
    remove = "PUT", f"{router}/remove_router_interface", {"port_id": edge.interface["id"]}
    adopt = "PUT", f"/routers/{edge.new_router()['id']}/add_router_interface", {"port_id": edge.bob["id"]}

    assert edge.member.refused(409, *remove)["type"] == "RouterInterfaceInUseByFloatingIP"
    assert "gateway" in edge.member.refused(409, "PUT", router, {"router": {"external_gateway_info": None}})["message"]
    assert "a port forwarding leads to it" in edge.member.refused(409, *adopt)["message"]
    spare = edge.member.router_port("10.1.0.0/24", edge.router)
    edge.member.expect(200, "PUT", f"{router}/remove_router_interface", {"port_id": spare["id"]})

    edge.member.update("ports", edge.alice["id"], fixed_ips=[{"ip_address": "10.0.0.77"}])
    assert [it["external_port"] for it in edge.now()["port_forwardings"]] == [82]
    edge.member.delete("ports", edge.bob["id"])
    assert edge.now().items() >= {"router_id": None, "port_forwardings": []}.items()
    edge.member.expect(200, *remove)


def test_the_limit_is_the_routers_and_counts_what_its_maps_hold(edge):
    edge.forward("1:65535", "1:65535", protocol="udp")
    large = edge.forward(f"1:{MOST_ENTRIES - 1}", "22")

    assert f"has {MOST_ENTRIES}, and this forwarding needs 1" in edge.refusal(409, "1", "1", on=edge.new_floating_ip())
    assert edge.change(409, large, external_port_range=f"1:{MOST_ENTRIES}")["type"] == "PortForwardingsExhausted"
    edge.change(200, large, external_port_range=f"2:{MOST_ENTRIES}")


def test_other_projects_have_a_budget_apart_from_the_routers_own(edge, shared_cloud):
    network_id = edge.interface["network_id"]
    edge.admin.update("networks", network_id, shared=True)

    def forward(guest, status, count):
        floating = guest.create("floatingips", floating_network_id=edge.public["id"])
        body = edge.body(f"1:{count}", "22", to=guest.create("ports", network_id=network_id))
        return str(guest.expect(status, "POST", f"/floatingips/{floating['id']}/port_forwardings", body))

    *guests, late = (shared_cloud.account("member", f"guests{n}") for n in range(5))
    for guest in guests:
        forward(guest, 201, 256)
        assert "at most 256 ports for each other project" in forward(guest, 409, 1)

    assert "at most 1024 ports for all other projects" in forward(late, 409, 1)
    edge.forward(f"1:{MOST_ENTRIES}", "22")


def test_it_is_its_floating_ips_projects_alone(edge, shared_cloud):
    stranger = shared_cloud.account("member", "strangers")
    made = edge.admin.expect(201, "POST", f"/{edge.path}", edge.body("80", "80"))["port_forwarding"]
    own = stranger.create("floatingips", floating_network_id=edge.public["id"])
    own_path = f"/floatingips/{own['id']}/port_forwardings"

    assert made["project_id"] == edge.member.project_id
    edge.change(200, made, description="web")
    for path in (f"/{edge.path}", f"/{edge.path}/{made['id']}", f"{own_path}/{made['id']}"):
        stranger.refused(404, "GET", path)
    stranger.refused(404, "DELETE", f"{own_path}/{made['id']}")
    stranger.refused(404, "POST", f"/{edge.path}", edge.body("81", "81"))
    assert stranger.refused(404, "POST", own_path, edge.body("81", "81"))["type"] == "PortNotFound"
    edge.admin.refused(400, "POST", f"/{edge.path}", edge.body("81", "81", project_id=stranger.project_id))


def test_the_floating_ip_is_active_only_once_its_host_has_every_forwarding(cloud):
    host, edge = cloud.join("host1"), Edge(cloud)
    first = edge.forward("100:109", "200:209")
    cloud.settle()
    (told,) = host.wanted(ForwardedAddress).values()
    assert (told.forwardings, edge.now()["status"]) == ((Forwarding("tcp", 100, 109, "10.0.0.2", 200, 209),), "ACTIVE")
    # All that a host of the last release consumes. It would open every port for such a value, and report it ACTIVE.
    assert host.wanted(FloatingIp) == {}

    host.stop()
    edge.change(200, first, description="Nothing that a host needs")
    assert edge.now()["status"] == "ACTIVE"
    second = edge.forward("80", "80", to=edge.bob)
    assert edge.now()["status"] == "DOWN"
    host.start()
    assert edge.now()["status"] == "ACTIVE"

    edge.member.delete(edge.path, first["id"])
    cloud.settle()
    assert [len(it.forwardings) for it in host.wanted(ForwardedAddress).values()] == [1]
    for is_up, status in ((False, "DOWN"), (True, "ACTIVE")):
        edge.member.update("routers", edge.router["id"], admin_state_up=is_up)
        cloud.settle()
        assert edge.now()["status"] == status
    edge.member.delete(edge.path, second["id"])
    cloud.settle()
    assert (host.wanted(ForwardedAddress), edge.now()["status"]) == ({}, "DOWN")
