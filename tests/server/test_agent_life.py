"""Agents as they are changed, deleted, die and come back."""

import pytest

from netmuster.client.waiting import wait_for
from netmuster.model.link import HostInterface, Welcome
from netmuster.model.wanted import Port
from netmuster.server.store import tables
from tests.support.raw_link import raw_link

DHCP = "DHCP agent"
QUICK = {"report_interval": 0.05}


def alive(cloud):
    return {agent["alive"] for agent in cloud.admin.get("/agents")}


def test_an_update_lasts_through_restarts_of_both_ends(cloud):
    host = cloud.join("a", roles="l2,dhcp")
    id = host.agent(DHCP)["id"]

    updated = cloud.admin.update("agents", id, admin_state_up="False", description="räck 4")
    cloud.admin.update("agents", host.id, description="the old one")
    host.stop()
    cloud.start()
    cloud.new_host("a", roles="l2,dhcp", identity=host.identity).start()

    for agent in (updated, host.agent(DHCP)):
        assert (agent["id"], agent["admin_state_up"], agent["description"]) == (id, False, "räck 4")
    assert cloud.admin.get(f"/agents/{host.id}")["description"] == "the old one"
    assert sorted(row["agent_type"] for row in cloud.rows(tables.agents)) == [DHCP, "Linux bridge agent"]
    for bad in ({"admin_state_up": "perhaps"}, {"admin_state_up": None}, {"description": "x" * 256}, {"colour": 1}):
        cloud.admin.refused(400, "PUT", f"/agents/{id}", {"agent": bad})


def test_an_agent_is_deleted_only_when_dead_or_disabled_and_returns_as_it_was(cloud):
    cloud.start(default=QUICK)
    host = cloud.join("a")
    id = host.agent(DHCP)["id"]
    cloud.admin.refused(409, "DELETE", f"/agents/{id}")

    cloud.admin.update("agents", id, admin_state_up=False)
    cloud.admin.delete("agents", id)

    (returned,) = wait_for(lambda: cloud.admin.get(f"/agents?id={id}"), "the agent's return")
    assert returned["admin_state_up"] is False
    cloud.admin.update("agents", id, admin_state_up=True)
    host.die()
    reply = cloud.admin.request("DELETE", f"/agents/{id}.json")
    assert (reply.status_code, reply.content) == (204, b"")
    cloud.admin.refused(404, "GET", f"/agents/{id}")
    assert host.start().agent(DHCP).items() >= {"id": id, "alive": True, "admin_state_up": True}.items()


def test_what_a_midonet_agent_does_not_support(shared_cloud):
    admin, host = shared_cloud.admin, shared_cloud.join("unsupported")
    path = f"/agents/{host.id}"

    for body in ({"admin_state_up": False}, {"admin_state_up": True}, {"admin_state_up": False, "description": "x"}):
        assert "unsupported" in admin.refused(400, "PUT", path, {"agent": body})["message"]
    assert admin.get(path)["description"] is None
    assert admin.update("agents", host.id, admin_state_up=True, description="d")["description"] == "d"
    host.die()
    message = admin.refused(409, "DELETE", path)["message"]
    assert "unsupported" in message
    assert "netmuster host retire" in message


def test_interfaces_follow_the_host(shared_cloud):
    host = shared_cloud.join("changing")

    async def replace_interfaces():
        host.simulated.interfaces[1:] = [HostInterface("eth7", (host.address, "2001:db8::7"))]
        host.simulated.link.report(host.simulated.report())

    def configurations():
        return shared_cloud.admin.get(f"/agents/{host.id}")["configurations"]

    before = configurations()
    shared_cloud.call(replace_interfaces())

    wait_for(lambda: configurations() != before, "the new interface")
    assert configurations() == {
        "hostname": "changing",
        "interfaces": [
            {"name": "lo", "ip_addresses": ["127.0.0.1"]},
            {"name": "eth7", "ip_addresses": [host.address, "2001:db8::7"]},
        ],
    }


def test_a_closed_link_is_death_and_a_server_restart_is_not(cloud):
    patient = {"agent_down_time": 3600}
    cloud.start(default=patient)
    host = cloud.join("a")

    cloud.stop()
    host.stop()
    cloud.start(default=patient)

    other = cloud.join("b")
    other.die()  # So a sweep has run since the start.
    assert {each["alive"] for each in cloud.admin.get("/agents?host=b")} == {False}
    assert cloud.admin.get(f"/agents/{host.id}")["alive"] is host.agent(DHCP)["alive"] is True

    cloud.start(default=QUICK | {"agent_down_time": 0.2})
    wait_for(lambda: alive(cloud) == {False}, "the host that never came back to be dead")


def test_silence_is_death_and_beats_move_the_timestamp(cloud):
    cloud.start(default=QUICK | {"agent_down_time": 0.5})
    host = cloud.new_host("a", token=cloud.admin.create("join_tokens")["token"])

    with raw_link(cloud, host) as silent:
        welcome = silent.receive()
        assert (type(welcome), welcome.report_interval, welcome.longest_interval) == (Welcome, 0.05, 0.25)
        wait_for(lambda: alive(cloud) == {False}, "the silent host to be dead")

    before = host.start().agent(DHCP)
    cloud.advance(100)
    wait_for(lambda: host.agent(DHCP)["heartbeat_timestamp"] > before["heartbeat_timestamp"], "a beat")
    assert host.agent(DHCP)["created_at"] == before["created_at"]


def test_a_renamed_host_keeps_its_agents_work_and_ports(cloud):
    old = cloud.join("old")
    network, _ = cloud.admin.network_with_subnet()
    port = cloud.admin.create("ports", {"binding:host_id": "old"}, network_id=network["id"])
    agents = cloud.admin.get("/agents?fields=id")
    old.die()

    new = cloud.new_host("new", identity=old.identity).start()

    assert cloud.admin.get("/agents?fields=id") == agents
    assert cloud.hosts_of(f"/networks/{network['id']}/dhcp-agents") == ["new"]
    assert [(each["binding:host_id"], each["status"]) for each in cloud.admin.get("/ports")] == [("new", "ACTIVE")] * 2
    assert port["id"] in new.wanted(Port)
    assert [port for port in cloud.join("old").wanted(Port).values() if not port.standby_for] == []


@pytest.mark.parametrize(
    "change",
    [{"agent": {"extensions": "qos"}}, {"linux_bridge": {"physical_interface_mappings": {"public": "a", "more": "b"}}}],
)
def test_a_host_that_restarts_with_other_settings_keeps_the_work_that_it_can_still_do(cloud, change):
    host = cloud.join("a")
    network, subnet = cloud.admin.network_with_subnet()
    pool = cloud.admin.create("lb/pools", subnet_id=subnet["id"], protocol="TCP", lb_method="ROUND_ROBIN")
    cloud.admin.create("lb/vips", pool_id=pool["id"], subnet_id=subnet["id"], protocol="TCP", protocol_port=80)
    cloud.join("b")
    cloud.await_calm()
    host.die()

    cloud.new_host("a", identity=host.identity, vxlan={"local_ip": host.address}, **change).start()

    assert [cloud.assignments(each) for each in (network, pool)] == [{"a": "b"}] * 2
