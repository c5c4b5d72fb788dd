from collections import Counter

import pytest

from netmuster.client.waiting import wait_for

L3 = "L3 agent"
NOBODY = "00000000-0000-4000-8000-000000000000"
PUBLIC = {"provider:network_type": "flat", "provider:physical_network": "public", "router:external": True}


def where(cloud, router):
    return cloud.hosts_of(f"/routers/{router['id']}/l3-agents")


def hosted(host):
    return f"/agents/{host.agent(L3)['id']}/l3-routers"


def connected_router(cloud, **values):
    router = cloud.member.create("routers", **values)
    _, subnet = cloud.member.network_with_subnet(enable_dhcp=False)
    cloud.member.expect(200, "PUT", f"/routers/{router['id']}/add_router_interface", {"subnet_id": subnet["id"]})
    return router


def explanation(cloud, resource):
    (found,) = cloud.admin.get(f"/explanations?resource={resource['id']}")
    return found


def status(cloud, router):
    return cloud.member.get(f"/routers/{router['id']}")["status"]


def test_a_router_is_placed_at_its_first_port_and_is_active_once_applied(cloud):
    host = cloud.join("a")
    bare = cloud.member.create("routers")
    assert (where(cloud, bare), bare["status"]) == ([], "ACTIVE")
    assert "first port" in explanation(cloud, bare)["summary"]

    router = connected_router(cloud)
    cloud.settle()
    assert (where(cloud, router), status(cloud, router)) == (["a"], "ACTIVE")

    host.stop()
    cloud.member.update("routers", router["id"], routes=[{"destination": "0.0.0.0/0", "nexthop": "10.0.0.9"}])
    assert status(cloud, router) == "BUILD"
    host.start()
    assert status(cloud, router) == "ACTIVE"


def test_both_lists_have_the_keys_of_the_specification(cloud):
    host, router = cloud.join("a"), connected_router(cloud, name="edge")
    cloud.settle()

    (listed,) = cloud.admin.expect(200, "GET", hosted(host) + ".json")["routers"]
    (agent,) = cloud.admin.expect(200, "GET", f"/routers/{router['id']}/l3-agents.json")["agents"]

    expected = {"status": "ACTIVE", "external_gateway_info": None, "name": "edge", "admin_state_up": True, "routes": []}
    assert listed.items() >= (expected | {"id": router["id"], "tenant_id": cloud.member.project_id}).items()
    assert agent.items() >= {"binary": "netmuster-l3-agent", "topic": "l3_agent", "agent_type": L3, "host": "a"}.items()
    assert agent.keys() >= {
        "description",
        "admin_state_up",
        "heartbeat_timestamp",
        "alive",
        "created_at",
        "started_at",
        "id",
    }
    assert agent["configurations"].keys() >= {
        *("router_id", "gateway_external_network_id", "handle_internal_only_routers", "use_namespaces"),
        *("routers", "interfaces", "floating_ips", "interface_driver", "ex_gw_ports"),
    }
    assert (agent["configurations"]["routers"], agent["configurations"]["interfaces"]) == (1, 1)


def test_adding_and_removing_by_hand(cloud):
    first, second, outsider, disabled = cloud.join("a"), cloud.join("b"), cloud.join("c", admit=False), cloud.join("d")
    admin, router = cloud.admin, cloud.member.create("routers")
    admin.update("agents", disabled.agent(L3)["id"], admin_state_up=False)
    body = {"router_id": router["id"]}
    admin.refused(409, "POST", hosted(outsider), body)
    for path in (hosted(disabled), f"/agents/{first.agent('DHCP agent')['id']}/l3-routers"):
        assert admin.refused(404, "POST", path, body)["type"] == "InvalidL3Agent"
    assert admin.refused(404, "POST", hosted(first), {"router_id": NOBODY})["type"] == "RouterNotFound"

    reply = admin.request("POST", hosted(first) + ".json", body)

    assert (reply.status_code, reply.content, where(cloud, router)) == (201, b"null", ["a"])
    for host in (first, second):
        assert admin.refused(409, "POST", hosted(host), body)["type"] == "RouterHostedByL3Agent"
    admin.refused(409, "DELETE", f"{hosted(second)}/{router['id']}")
    admin.refused(404, "DELETE", f"{hosted(first)}/{NOBODY}")
    admin.expect(204, "DELETE", f"{hosted(first)}/{router['id']}.json")
    admin.refused(409, "DELETE", f"{hosted(first)}/{router['id']}")
    second.die()
    admin.expect(201, "POST", hosted(second), body)


def test_all_four_routes_are_for_administrators(cloud):
    host, router = cloud.join("a"), cloud.member.create("routers")
    for call in [
        ("GET", hosted(host)),
        ("GET", f"/routers/{router['id']}/l3-agents"),
        ("POST", hosted(host), {"router_id": router["id"]}),
        ("DELETE", f"{hosted(host)}/{router['id']}"),
    ]:
        cloud.member.refused(403, *call)
        cloud.anonymous.refused(401, *call)


def test_a_router_that_is_given_a_gateway_moves_to_a_host_that_maps_it(cloud):
    cloud.join("a", linux_bridge={})
    router, (public, _) = connected_router(cloud), cloud.admin.network_with_subnet("192.0.2.0/24", PUBLIC)
    assert where(cloud, router) == ["a"]

    cloud.member.update("routers", router["id"], external_gateway_info={"network_id": public["id"]})

    assert (where(cloud, router), status(cloud, router)) == ([], "BUILD")
    assert "physical network public" in explanation(cloud, router)["other_agents"][0]["refusals"][0]
    cloud.join("b")
    wait_for(lambda: status(cloud, router) == "ACTIVE", "the router")
    assert {port["binding:host_id"] for port in cloud.admin.get(f"/ports?device_id={router['id']}")} == {"b"}


def test_load_is_even_and_a_cordoned_host_gets_no_more(cloud):
    first = cloud.join("a")
    cloud.join("b"), cloud.join("c")
    routers = [connected_router(cloud) for _ in range(6)]

    assert cloud.admin.update("hosts", first.id, cordoned=True)["cordoned"]

    routers += [connected_router(cloud) for _ in range(4)]
    assert Counter(host for router in routers for host in where(cloud, router)) == {"a": 2, "b": 4, "c": 4}
    cloud.admin.update("hosts", first.id, cordoned=False)
    assert where(cloud, connected_router(cloud)) == ["a"]


def test_zones_are_listed_with_their_state(cloud):
    cloud.join("a", zone="east"), cloud.join("b", zone="west", roles="dhcp").die()

    assert cloud.account("reader").get("/availability_zones") == [
        {"name": "east", "resource": "network", "state": "available"},
        {"name": "east", "resource": "router", "state": "available"},
        {"name": "west", "resource": "network", "state": "unavailable"},
    ]
    assert cloud.member.get("/availability_zones?state=unavailable&fields=name") == [{"name": "west"}]


@pytest.mark.parametrize("collection", ["networks", "routers"])
def test_an_unknown_hint_is_refused(cloud, collection):
    cloud.join("a", zone="east")

    error = cloud.member.refused(
        404, "POST", f"/{collection}", {collection[:-1]: {"availability_zone_hints": ["mars"]}}
    )

    assert (error["type"], cloud.member.get(f"/{collection}")) == ("AvailabilityZoneNotFound", [])


def test_a_hint_is_kept_even_if_that_means_waiting_and_explain_names_it(cloud):
    cloud.join("a", zone="east")
    west = cloud.join("b", zone="west")
    west.die()

    router = connected_router(cloud, availability_zone_hints=["west"])

    explained = explanation(cloud, router)
    assert explained["summary"] == "It waits: no L3 agent in its hinted zone west is eligible."
    assert {each["host"]: each["refusals"] for each in explained["other_agents"]} == {
        "a": ["it is in zone east, and the hints ask for west"],
        "b": ["it is not alive"],
    }
    west.start()
    wait_for(lambda: cloud.member.get(f"/routers/{router['id']}")["availability_zones"] == ["west"], "the placement")
    assert explanation(cloud, router)["placements"][0]["reason"] == "it was the only eligible agent"


def test_replicas_are_spread_over_zones(cloud):
    cloud.start(default={"dhcp_agents_per_network": 2})
    cloud.join("a", zone="east"), cloud.join("b", zone="east"), cloud.join("c", zone="west")

    networks = [cloud.member.network_with_subnet()[0] for _ in range(2)]

    assert [cloud.hosts_of(f"/networks/{each['id']}/dhcp-agents") for each in networks] == [["a", "c"], ["b", "c"]]
    assert cloud.member.get(f"/networks/{networks[0]['id']}")["availability_zones"] == ["east", "west"]
