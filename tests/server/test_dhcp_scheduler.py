import pytest

from netmuster.client.waiting import wait_for
from netmuster.services.dhcp.model import Lease

DHCP = "DHCP agent"
NOBODY = "00000000-0000-4000-8000-000000000000"


def where(cloud, network):
    return cloud.hosts_of(f"/networks/{network['id']}/dhcp-agents")


def dhcp_ports(cloud, network):
    return cloud.admin.get(f"/ports?network_id={network['id']}&device_owner=network:dhcp")


def hosted(host):
    return f"/agents/{host.agent(DHCP)['id']}/dhcp-networks"


def test_a_network_is_placed_at_its_first_dhcp_subnet(cloud):
    host = cloud.join("a")
    network, subnet = cloud.member.network_with_subnet(enable_dhcp=False)
    assert where(cloud, network) == []

    cloud.member.update("subnets", subnet["id"], enable_dhcp=True)

    assert where(cloud, network) == ["a"]
    cloud.settle()
    (port,) = dhcp_ports(cloud, network)
    assert (port["status"], port["binding:host_id"], port["fixed_ips"][0]["ip_address"]) == ("ACTIVE", "a", "10.0.0.2")
    assert list(host.wanted(Lease)) == [port["id"]]


def test_both_lists_have_the_keys_of_the_specification(cloud):
    host = cloud.join("a")
    network, subnet = cloud.member.network_with_subnet()
    cloud.member.create("ports", network_id=network["id"])
    cloud.settle()

    (listed,) = cloud.admin.expect(200, "GET", hosted(host) + ".json")["networks"]
    (agent,) = cloud.admin.expect(200, "GET", f"/networks/{network['id']}/dhcp-agents")["agents"]

    assert listed.keys() >= {
        *("status", "subnets", "name", "admin_state_up", "tenant_id", "router:external", "shared", "id"),
        *("provider:physical_network", "provider:network_type", "provider:segmentation_id"),
    }
    assert (listed["subnets"], listed["tenant_id"]) == ([subnet["id"]], cloud.member.project_id)
    assert agent.keys() >= {
        *("binary", "description", "admin_state_up", "heartbeat_timestamp", "alive", "topic", "host"),
        *("agent_type", "created_at", "started_at", "id", "configurations"),
    }
    counts = {"networks": 1, "subnets": 1, "ports": 2, "use_namespaces": True, "dhcp_lease_time": 86400}
    assert agent["configurations"].items() >= counts.items()
    assert "dnsmasq" in agent["configurations"]["dhcp_driver"]


def test_networks_go_to_the_least_loaded_eligible_agent(cloud):
    cloud.join("a"), cloud.join("b"), cloud.join("outsider", admit=False), cloud.join("compute", roles="l2")
    cloud.join("dead").die()
    cloud.admin.update("agents", cloud.join("disabled").agent(DHCP)["id"], admin_state_up=False)

    placed = [where(cloud, cloud.member.network_with_subnet()[0]) for _ in range(4)]

    assert placed == [["a"], ["b"], ["a"], ["b"]]


def test_a_waiting_network_is_placed_when_an_agent_appears(cloud):
    network, _ = cloud.member.network_with_subnet()
    host = cloud.join("a", admit=False)
    assert where(cloud, network) == []

    cloud.admin.create("agent_memberships", agent_id=host.id, ip_address=host.address)

    wait_for(lambda: where(cloud, network) == ["a"], "the placement")


def test_raising_dhcp_agents_per_network_adds_replicas_with_ports_of_their_own(cloud):
    cloud.join("a"), cloud.join("b"), cloud.join("c")
    network, _ = cloud.member.network_with_subnet()

    cloud.start(default={"dhcp_agents_per_network": 2})

    wait_for(lambda: where(cloud, network) == ["a", "b"], "the second replica")
    assert sorted(port["fixed_ips"][0]["ip_address"] for port in dhcp_ports(cloud, network)) == ["10.0.0.2", "10.0.0.3"]


def test_a_flat_network_goes_only_where_its_physical_network_is_mapped(cloud):
    unmapped, _ = cloud.join("a", linux_bridge={}), cloud.join("b")
    flat = {"provider:network_type": "flat", "provider:physical_network": "public"}
    network, _ = cloud.admin.network_with_subnet(network=flat)

    assert where(cloud, network) == ["b"]
    assert "public" in cloud.admin.refused(409, "POST", hosted(unmapped), {"network_id": network["id"]})["message"]


def test_adding_by_hand(cloud):
    first = cloud.join("a")
    network, _ = cloud.member.network_with_subnet()
    second, outsider, disabled, dead = cloud.join("b"), cloud.join("c", admit=False), cloud.join("d"), cloud.join("e")
    cloud.admin.update("agents", disabled.agent(DHCP)["id"], admin_state_up=False)
    dead.die()
    admin, body = cloud.admin, {"network_id": network["id"]}

    reply = admin.request("POST", hosted(second) + ".json", body)

    assert (reply.status_code, reply.content) == (201, b"null")
    admin.expect(201, "POST", hosted(dead), body)
    assert admin.refused(409, "POST", hosted(first), body)["type"] == "NetworkHostedByDHCPAgent"
    assert "not a member" in admin.refused(409, "POST", hosted(outsider), body)["message"]
    assert admin.refused(404, "POST", hosted(disabled), body)["type"] == "InvalidDHCPAgent"
    for wrong_kind in (first.id, first.agent("Linux bridge agent")["id"]):
        assert admin.refused(404, "POST", f"/agents/{wrong_kind}/dhcp-networks", body)["type"] == "InvalidDHCPAgent"
    assert admin.refused(404, "POST", f"/agents/{NOBODY}/dhcp-networks", body)["type"] == "AgentNotFound"
    assert admin.refused(404, "POST", hosted(first), {"network_id": "junk"})["type"] == "NetworkNotFound"
    for bad in (None, b"{", [], {}, {"id": network["id"]}, {"network_id": 5}):
        admin.refused(400, "POST", hosted(first), bad)
    assert where(cloud, network) == ["a", "b", "e"]


def test_a_removed_network_is_left_alone_for_a_minute_and_then_goes_elsewhere(cloud):
    first = cloud.join("a")
    network, _ = cloud.member.network_with_subnet()
    (before,) = dhcp_ports(cloud, network)
    path = f"{hosted(first)}/{network['id']}"

    cloud.admin.expect(204, "DELETE", path, {"network_id": network["id"]})  # The SDK sends this body.

    assert cloud.admin.refused(409, "DELETE", path)["type"] == "NetworkNotHostedByDhcpAgent"
    cloud.admin.refused(404, "DELETE", f"/agents/{NOBODY}/dhcp-networks/{network['id']}")
    busier = cloud.join("b")
    cloud.admin.expect(201, "POST", hosted(busier), {"network_id": cloud.member.create("networks")["id"]})
    cloud.advance(50)
    cloud.member.create("subnets", network_id=network["id"], cidr="10.9.0.0/24", ip_version=4)
    assert where(cloud, network) == []
    cloud.advance(11)
    wait_for(lambda: where(cloud, network) == ["b"], "the new placement")
    (after,) = dhcp_ports(cloud, network)
    assert (after["id"], after["fixed_ips"][0]) == (before["id"], before["fixed_ips"][0])


@pytest.mark.parametrize("loss", ["evicted", "retired", "agent deleted"])
def test_work_is_placed_again_and_keeps_its_address(cloud, loss):
    first = cloud.join("a")
    network, _ = cloud.member.network_with_subnet()
    cloud.join("b")
    (before,) = dhcp_ports(cloud, network)

    if loss == "evicted":
        cloud.admin.delete("agent_memberships", cloud.admin.get(f"/hosts/{first.id}")["membership_id"])
    elif loss == "retired":
        cloud.admin.delete("hosts", first.id)
    else:
        first.die()
        assert where(cloud, network) == ["a"]
        cloud.admin.delete("agents", first.agent(DHCP)["id"])

    assert where(cloud, network) == ["b"]
    (after,) = dhcp_ports(cloud, network)
    assert (after["fixed_ips"], after["binding:host_id"]) == (before["fixed_ips"], "b")


def test_a_disabled_agent_keeps_its_work(cloud):
    first = cloud.join("a")
    network, subnet = cloud.member.network_with_subnet()
    cloud.join("b")

    cloud.admin.update("agents", first.agent(DHCP)["id"], admin_state_up=False)
    cloud.member.update("subnets", subnet["id"], name="changed")

    assert where(cloud, network) == ["a"]


def test_a_replica_with_no_address_says_so_and_takes_the_first_that_is_freed(cloud):
    network, _ = cloud.member.network_with_subnet("10.0.0.0/30")
    holder = cloud.member.create("ports", network_id=network["id"])
    cloud.join("a")
    wait_for(lambda: dhcp_ports(cloud, network), "DHCP to be placed")
    cloud.settle()
    assert "no address left" in dhcp_ports(cloud, network)[0]["status_description"]

    cloud.member.delete("ports", holder["id"])

    cloud.settle()
    assert dhcp_ports(cloud, network)[0]["status"] == "ACTIVE"


def test_all_four_routes_are_for_administrators(cloud):
    host = cloud.join("a")
    network, _ = cloud.member.network_with_subnet()
    for call in [
        ("GET", hosted(host)),
        ("GET", f"/networks/{network['id']}/dhcp-agents"),
        ("POST", hosted(host), {"network_id": network["id"]}),
        ("DELETE", f"{hosted(host)}/{network['id']}"),
    ]:
        cloud.member.refused(403, *call)
        cloud.anonymous.refused(401, *call)
