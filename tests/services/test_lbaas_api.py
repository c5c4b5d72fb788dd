import pytest

from netmuster.client.waiting import wait_for
from netmuster.model.link import Applied, Revision, Status
from netmuster.services.lbaas.model import Monitor, Pool
from tests.support.raw_link import raw_link

LBAAS = "Loadbalancer agent"
UNKNOWN = "00000000-0000-0000-0000-000000000000"


class Shop:
    """A member's subnet and pool."""

    def __init__(self, cloud):
        self.api = cloud.member
        _, self.subnet = self.api.network_with_subnet(enable_dhcp=False)
        self.pool = self.new_pool()
        self.path = f"/lb/pools/{self.pool['id']}"

    def values(self, name, **more):
        http = {"subnet_id": self.subnet["id"], "protocol": "HTTP"}
        return {
            "pool": lambda: http | {"lb_method": "ROUND_ROBIN"},
            "vip": lambda: http | {"pool_id": self.pool["id"], "protocol_port": "80"},
            "member": lambda: {"pool_id": self.pool["id"], "address": "10.0.0.9", "protocol_port": 80},
            "health_monitor": lambda: {"type": "HTTP", "delay": "5", "timeout": "2", "max_retries": "3"},
        }[name]() | more

    def new_pool(self, **more):
        return self.new("pool", **more)

    def new(self, name, **more):
        return self.api.create(f"lb/{name}s", self.values(name, **more))

    def refusal(self, status, name, **more):
        return self.api.refused(status, "POST", f"/lb/{name}s", {name: self.values(name, **more)})


@pytest.fixture
def shop(shared_cloud):
    return Shop(shared_cloud)


def test_a_pool_is_scheduled_when_created_and_both_routes_show_it(cloud):
    a, b = cloud.join("a"), cloud.join("b")
    shop = Shop(cloud)
    second = shop.new_pool()
    cloud.settle()

    agent = cloud.admin.expect(200, "GET", f"{shop.path}/loadbalancer-agent.json")["agent"]
    (pool,) = cloud.admin.expect(200, "GET", f"/agents/{agent['id']}/loadbalancer-pools.json")["pools"]

    assert shop.pool["status"] == "PENDING_CREATE"
    assert pool == {
        **shop.values("pool"),
        "id": shop.pool["id"],
        "tenant_id": cloud.member.project_id,
        "project_id": cloud.member.project_id,
        "name": "",
        "description": "",
        "admin_state_up": True,
        "provider": "haproxy",
        "vip_id": None,
        "members": [],
        "health_monitors": [],
        "health_monitors_status": [],
        "status": "ACTIVE",
        "status_description": None,
    }
    assert agent.keys() == a.agent(LBAAS).keys()
    assert (agent["host"], agent["topic"], agent["alive"]) == ("a", "lbaas_process_on_host_agent", True)
    assert {"device_driver", "interface_driver"} < agent["configurations"].keys()
    assert agent["configurations"]["devices"] == 1
    assert list(b.wanted(Pool)) == [second["id"]]
    for path in (f"{shop.path}/loadbalancer-agent", f"/agents/{agent['id']}/loadbalancer-pools"):
        cloud.anonymous.refused(401, "GET", path)
        cloud.member.refused(403, "GET", path)
    cloud.admin.refused(404, "GET", f"/lb/pools/{UNKNOWN}/loadbalancer-agent")
    cloud.admin.refused(404, "GET", f"/agents/{UNKNOWN}/loadbalancer-pools")
    cloud.admin.refused(405, "POST", f"/agents/{agent['id']}/loadbalancer-pools", {"pool_id": second["id"]})


def test_a_pool_waits_for_an_agent_and_leaves_an_evicted_one(cloud):
    shop = Shop(cloud)
    vip = shop.new("vip")
    assert "No agent hosts it" in shop.api.get(shop.path)["status_description"]
    cloud.admin.refused(404, "GET", f"{shop.path}/loadbalancer-agent")
    assert "no Loadbalancer agent" in cloud.admin.get(f"/explanations?resource={shop.pool['id']}")[0]["summary"]

    a = cloud.join("a")
    wait_for(lambda: shop.api.get(f"/lb/vips/{vip['id']}")["status"] == "ACTIVE", "the VIP")
    cloud.join("b")
    cloud.admin.delete("agent_memberships", cloud.admin.get(f"/hosts/{a.id}")["membership_id"])
    cloud.settle()

    port = cloud.admin.get(f"/ports/{vip['port_id']}")
    assert (port["name"], port["binding:host_id"], port["status"]) == (f"vip-{vip['id']}", "b", "ACTIVE")
    assert shop.api.get(shop.path)["status"] == "ACTIVE"
    assert a.wanted(Pool) == {}


def test_a_change_is_pending_until_the_host_has_it_and_stats_outlive_a_run(cloud):
    host = cloud.join("a")
    shop = Shop(cloud)
    cloud.settle()
    epoch = host.wanted(Pool)[shop.pool["id"]].epoch
    host.die()

    assert shop.api.update("lb/pools", shop.pool["id"], name="x")["status"] == "ACTIVE"
    assert shop.api.update("lb/pools", shop.pool["id"], lb_method="SOURCE_IP")["status"] == "PENDING_UPDATE"
    with raw_link(cloud, host) as link:
        for n, (age, run, bytes_in) in enumerate([(1, "one", 5), (0, "stale", 99), (1, "one", "x"), (1, "two", 2)]):
            status = Status("pool", shop.pool["id"], epoch + age, "ACTIVE", data={"run": run, "bytes_in": bytes_in})
            link.send(Applied(Revision("", n), (status,)))
            wait_for(lambda n=n: cloud.admin.get(f"/hosts/{host.id}")["applied_revision"] == n, "the report")

    stats = {"bytes_in": 7, "bytes_out": 0, "active_connections": 0, "total_connections": 0}
    assert shop.api.expect(200, "GET", f"{shop.path}/stats") == {"stats": stats}


def test_a_monitor_reaches_only_the_hosts_of_its_pools(cloud):
    a, b = cloud.join("a"), cloud.join("b")
    shop = Shop(cloud)
    shop.new_pool()
    monitor, watching = shop.new("health_monitor"), f"{shop.path}/health_monitors"
    body = {"health_monitor": {"id": monitor["id"]}}

    assert shop.api.expect(201, "POST", watching, body) == {"health_monitor": [monitor["id"]]}
    cloud.settle()
    assert (list(a.wanted(Monitor)), b.wanted(Monitor)) == ([monitor["id"]], {})
    active = {"status": "ACTIVE", "status_description": None}
    assert shop.api.get(shop.path)["health_monitors_status"] == [{"monitor_id": monitor["id"], **active}]
    assert shop.api.get(f"/lb/health_monitors/{monitor['id']}")["pools"] == [{"pool_id": shop.pool["id"], **active}]
    shop.api.refused(409, "POST", watching, body)
    shop.api.refused(409, "DELETE", f"/lb/health_monitors/{monitor['id']}")

    shop.api.expect(204, "DELETE", f"{watching}/{monitor['id']}")
    shop.api.refused(404, "DELETE", f"{watching}/{monitor['id']}")
    cloud.settle()
    assert a.wanted(Monitor) == {}
    shop.api.delete("lb/health_monitors", monitor["id"])


def test_only_http_monitors_show_http_settings(shop):
    assert (
        shop.new("health_monitor").items() >= {"http_method": "GET", "url_path": "/", "expected_codes": "200"}.items()
    )
    assert "url_path" not in shop.new("health_monitor", type="TCP")


def test_what_is_in_use_stays_and_the_rest_goes_with_its_pool(shop):
    vip, member = shop.new("vip", address="10.0.0.77"), shop.new("member")
    pool = shop.api.get(shop.path)
    assert (pool["vip_id"], pool["members"], vip["address"]) == (vip["id"], [member["id"]], "10.0.0.77")

    assert shop.refusal(409, "vip")["type"] == "VipExists"
    assert shop.refusal(409, "member")["type"] == "MemberExists"
    for path in (shop.path, f"/ports/{vip['port_id']}", f"/subnets/{shop.subnet['id']}"):
        shop.api.refused(409, "DELETE", path)
    shop.api.delete("lb/vips", vip["id"])
    shop.api.refused(404, "GET", f"/ports/{vip['port_id']}")
    shop.api.refused(409, "DELETE", f"/networks/{shop.subnet['network_id']}")
    shop.api.delete("lb/pools", pool["id"])
    shop.api.refused(404, "GET", f"/lb/members/{member['id']}")
    shop.api.delete("networks", shop.subnet["network_id"])


def test_another_project_can_neither_see_nor_use_a_pool(shop, shared_cloud):
    stranger = shared_cloud.account("member", "other")

    assert stranger.get("/lb/pools") == []
    stranger.refused(404, "GET", f"{shop.path}/stats")
    for name in ("pool", "vip", "member"):
        stranger.refused(404, "POST", f"/lb/{name}s", {name: shop.values(name)})


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("pool", {"lb_method": "RANDOM"}, "lb_method"),
        ("pool", {"provider": "f5"}, "provider"),
        ("vip", {"protocol": "TCP"}, "pool is for HTTP"),
        ("vip", {"protocol_port": 0}, "protocol_port"),
        ("vip", {"address": "192.0.2.1"}, "192.0.2.1"),
        ("vip", {"session_persistence": {"type": "APP_COOKIE"}}, "cookie_name"),
        ("vip", {"session_persistence": {"type": "APP_COOKIE", "cookie_name": "a)\n bind :1"}}, "cookie_name"),
        ("member", {"weight": 257}, "weight"),
        ("member", {"address": "0.0.0.0"}, "another machine"),
        ("member", {"address": "fe80::1%\nx"}, "address"),
        ("health_monitor", {"timeout": 6}, "timeout"),
        ("health_monitor", {"http_method": "GET\n"}, "http_method"),
        ("health_monitor", {"expected_codes": "200\nx"}, "expected_codes"),
        ("health_monitor", {"expected_codes": "300-200"}, "expected_codes"),
    ],
)
def test_bad_values_are_named(shop, name, values, cause):
    assert cause in shop.refusal(400, name, **values)["message"]


def test_a_pool_cannot_be_wired_into_a_loop_or_across_versions(cloud):
    shop = Shop(cloud)
    shop.new("member", address="10.0.0.7")
    _, twin = shop.api.network_with_subnet("10.0.0.0/25", enable_dhcp=False)

    assert "is a member" in shop.refusal(400, "vip", address="10.0.0.7")["message"]
    assert "overlaps" in shop.refusal(400, "vip", subnet_id=twin["id"])["message"]
    assert "own VIP" in shop.refusal(400, "member", address=shop.new("vip")["address"])["message"]
    assert "IPv6" in shop.refusal(400, "member", address="fd00::1")["message"]


def test_what_an_administrator_adds_belongs_to_the_pool_s_project(cloud):
    shop = Shop(cloud)

    added = [cloud.admin.create(f"lb/{name}s", shop.values(name)) for name in ("member", "vip")]

    assert {each["project_id"] for each in added} == {cloud.member.project_id}


def test_a_network_stays_shared_while_another_project_has_a_pool_on_it(cloud):
    network, subnet = cloud.admin.network_with_subnet(network={"shared": True}, enable_dhcp=False)
    cloud.member.create("lb/pools", subnet_id=subnet["id"], protocol="TCP", lb_method="SOURCE_IP")

    assert (
        "pools"
        in cloud.admin.refused(409, "PUT", f"/networks/{network['id']}", {"network": {"shared": False}})["message"]
    )


def test_a_vip_with_a_disabled_port_is_inactive(cloud):
    cloud.join("a")
    vip = Shop(cloud).new("vip")

    cloud.member.update("ports", vip["port_id"], admin_state_up=False)
    cloud.settle()

    assert cloud.member.get(f"/lb/vips/{vip['id']}")["status"] == "INACTIVE"


def test_the_listed_provider_is_the_one_that_pools_get(cloud):
    (listed,) = cloud.member.get("/service-providers?service_type=LOADBALANCER")

    assert (listed["name"], listed["default"]) == (Shop(cloud).pool["provider"], True)
