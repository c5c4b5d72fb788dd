"""`explain` of ports and addresses. The tests share one fleet, and each has networks of its own."""

import dataclasses
import json
from urllib.parse import quote

import pytest
from msgspec.structs import replace

from netmuster.agent.runtime import gate
from netmuster.client.waiting import wait_for
from netmuster.model.wanted import NO_DEVICE, Port
from tests.support.balancers import Octavia
from tests.support.commands import netmuster, refusal
from tests.support.pretending import alter_reports


@pytest.fixture(scope="module")
def cloud(shared_cloud):
    shared_cloud.join("a")
    return shared_cloud


def explained(cloud, text):
    (found,) = cloud.admin.get(f"/explanations?resource={quote(text)}")
    return found


def await_causes(cloud, port, *causes):
    def found():
        it = explained(cloud, port["id"])
        return it if tuple(each["cause"] for each in it["reasons"]) == causes else None

    return wait_for(found, f"the causes {causes}", 10)


def new_port(cloud, host="", **values):
    network = cloud.member.create("networks", name="blue")
    port = cloud.member.create("ports", network_id=network["id"], **values)
    return cloud.admin.update("ports", port["id"], {"binding:host_id": host})


def report_as(cloud, host, port, state, reason):
    def alter(report):
        own = {
            key: replace(it, state=state, reason=reason) for key, it in report.statuses.items() if it.id == port["id"]
        }
        return dataclasses.replace(report, statuses={**report.statuses, **own})

    alter_reports(cloud, host, alter)


def test_a_port_is_followed_from_unbound_to_a_dead_host(cloud):
    port = new_port(cloud, name="web1", admin_state_up=False)
    it = await_causes(cloud, port, "disabled", "unbound")
    assert it == explained(cloud, "web1")
    assert (it["project"]["name"], it["network"]["name"], it["host"]) == ("demo", "blue", None)
    assert f"openstack port set --enable {port['id']}" in it["reasons"][0]["remedy"]

    cloud.admin.update("ports", port["id"], {"binding:host_id": "late", "admin_state_up": True})
    await_causes(cloud, port, "unknown_host")
    host = cloud.join("late", admit=False, roles="l2")
    assert "netmuster host admit late" in await_causes(cloud, port, "host_not_member")["reasons"][0]["remedy"]
    cloud.admin.create("agent_memberships", agent_id=host.id, ip_address=host.address)
    assert await_causes(cloud, port, "active")["status"] == "ACTIVE"

    cloud.admin.update("networks", port["network_id"], admin_state_up=False)
    assert "network blue is disabled" in await_causes(cloud, port, "disabled")["summary"]
    cloud.admin.update("networks", port["network_id"], admin_state_up=True)
    await_causes(cloud, port, "active")

    report_as(cloud, host, port, "DOWN", NO_DEVICE)
    assert "netmuster port plug" in await_causes(cloud, port, "no_device")["reasons"][0]["remedy"]
    report_as(cloud, host, port, "ERROR", "The bridge is full.")
    assert await_causes(cloud, port, "error")["summary"] == "late says: The bridge is full."
    host.die()
    await_causes(cloud, port, "host_dead")


def test_a_host_that_lags_lacks_an_extension_or_connects_no_guest_is_named(cloud):
    slow, _ = cloud.join("slow", roles="l2"), cloud.join("routing", roles="l3")
    shut = new_port(cloud, "slow")
    cloud.call(cloud.server.database.write(lambda tx: tx.require_extension(shut["id"], "mirror")))
    cloud.settle()
    # A simulated host shuts nothing by itself.
    holds, _ = gate.review([replace(slow.wanted(Port)[shut["id"]], requires=("mirror",))], {}, set())
    report_as(cloud, slow, shut, "ERROR", holds[shut["id"]].reason)
    assert "install mirror and" in await_causes(cloud, shut, "extension")["reasons"][0]["remedy"]

    last = slow.simulated.link.latest
    alter_reports(cloud, slow, lambda _: last)
    assert "yet to report" in await_causes(cloud, new_port(cloud, "slow"), "not_applied")["summary"]
    await_causes(cloud, new_port(cloud, "routing"), "no_agent")
    for host in cloud.hosts[-2:]:
        host.die()


def test_service_ports_and_their_addresses_lead_to_their_work(cloud):
    admin, member = cloud.admin, cloud.member
    public, _ = admin.network_with_subnet("198.18.0.0/24", {"router:external": True}, enable_dhcp=False)
    network, subnet = member.network_with_subnet("10.1.0.0/24", {"name": "inner"})
    router = member.create("routers", name="edge", external_gateway_info={"network_id": public["id"]})
    member.expect(200, "PUT", f"/routers/{router['id']}/add_router_interface", {"subnet_id": subnet["id"]})
    guest = member.create("ports", name="db1", network_id=network["id"], fixed_ips=[{"ip_address": "10.1.0.9"}])
    floating = member.create("floatingips", floating_network_id=public["id"], port_id=guest["id"])
    Octavia(member).create("loadbalancers", name="shop", vip_subnet_id=subnet["id"], vip_address="10.1.0.80")
    outer = router["external_gateway_info"]["external_fixed_ips"][0]["ip_address"]

    holders = [explained(cloud, each)["holders"][0] for each in (outer, "10.1.0.1", "10.1.0.2", "10.1.0.80")]
    assert [each["purpose"] for each in holders] == [
        "the gateway of router edge",
        "the interface of router edge",
        "the DHCP server of network inner",
        "the VIP of load balancer shop",
    ]
    assert {(each["project"]["name"], each["host"]) for each in holders} == {("demo", "a")}
    leading = explained(cloud, floating["floating_ip_address"])
    assert "Router edge translates it to 10.1.0.9, of port db1." in leading["summary"]
    await_causes(cloud, leading["holders"][0], "holds_address")

    await_causes(cloud, holders[1], "active")
    member.update("routers", router["id"], admin_state_up=False)
    assert "router edge is disabled" in await_causes(cloud, holders[1], "disabled")["summary"]
    admin.expect(204, "DELETE", f"/agents/{cloud.hosts[0].agent('L3 agent')['id']}/l3-routers/{router['id']}")
    assert "an administrator took it" in await_causes(cloud, holders[1], "disabled", "unscheduled")["summary"]


def test_an_address_is_found_in_any_spelling(cloud):
    network, _ = cloud.admin.network_with_subnet("10.2.0.0/24")
    cloud.admin.create("subnets", network_id=network["id"], cidr="2001:db8:2::/64", ip_version=6)
    ips = [{"ip_address": "10.2.0.7"}, {"ip_address": "2001:db8:2::a7"}]
    port = cloud.admin.create("ports", network_id=network["id"], fixed_ips=ips, mac_address="02:ab:00:00:00:07")

    for text in (
        *("10.2.0.7", " 10.2.0.7/24", "::ffff:10.2.0.7", "2001:DB8:2:0:0:0:0:00A7", "[2001:db8:2::a7]"),
        *("02:AB:00:00:00:07", "02-ab-00-00-00-07", "02ab.0000.0007", "fe80::ab:ff:fe00:7%eth0"),
    ):
        assert [each["id"] for each in explained(cloud, text)["holders"]] == [port["id"]], text
    for text in ("10.2.0.256", "10.2.0", "%", ""):
        assert {each["resource"] for each in cloud.admin.get(f"/explanations?resource={quote(text)}")} <= {"network"}


def test_every_holder_is_listed_and_each_subnet_where_it_is_unused(cloud):
    first, second, _ = (cloud.admin.network_with_subnet("10.3.0.0/24", enable_dhcp=False)[0] for _ in range(3))
    ports = [
        cloud.admin.create("ports", network_id=it["id"], fixed_ips=[{"ip_address": "10.3.0.5"}])
        for it in (first, second)
    ]
    twin, _ = (
        cloud.admin.create("ports", network_id=first["id"], allowed_address_pairs=[{"ip_address": each}])
        for each in ("10.3.0.5/32", "10.3.0.50")
    )

    it = explained(cloud, "10.3.0.5")

    assert {each["id"]: each["held_as"] for each in it["holders"]} == {
        **{each["id"]: "address" for each in ports},
        twin["id"]: "allowed address pair",
    }
    assert [each["state"] for each in it["subnets"]] == ["free"]


def test_an_address_that_no_port_has_says_why(cloud):
    pools = [{"start": "10.4.0.10", "end": "10.4.0.20"}]
    network, _ = cloud.admin.network_with_subnet("10.4.0.0/24", allocation_pools=pools, enable_dhcp=False)
    host = cloud.join("gone", roles="l2")
    port = cloud.admin.create("ports", {"binding:host_id": "gone"}, network_id=network["id"])
    host.die()
    cloud.admin.delete("ports", port["id"])

    for text, words in {
        "10.4.0.1": "it is the gateway",
        "10.4.0.10": "held back until gone confirms",
        "10.4.0.11": "it is free.",
        "10.4.0.99": "outside the allocation pools",
        "10.4.0.255": "broadcast address",
        "10.5.0.1": "It is in no subnet.",
        host.address: "on an interface of gone",
        "02:00:00:00:00:99": "No port has this MAC.",
    }.items():
        assert words in explained(cloud, text)["summary"], text


def test_the_command_prints_each_kind_and_prefers_work_to_a_port_of_its_name(cloud, monkeypatch):
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(cloud.clouds_file))
    monkeypatch.setenv("OS_CLOUD", "netmuster")
    network, _ = cloud.admin.network_with_subnet("10.6.0.0/24", {"name": "twice"})
    other, _ = cloud.admin.network_with_subnet("10.6.0.0/24")
    port = cloud.admin.create("ports", name="twice", network_id=network["id"], fixed_ips=[{"ip_address": "10.6.0.6"}])
    namesakes = [cloud.admin.create("ports", name="eth0", network_id=other["id"])["id"] for _ in range(2)]

    assert all(each in netmuster("explain", "twice") for each in (f"Network twice ({network['id']})", port["id"]))
    assert all(
        each in netmuster("explain", "10.6.0.6") for each in ("bound to no host", port["mac_address"], "is free")
    )
    assert netmuster("explain", "10.6.0.2").count("the DHCP server of") == 2
    assert netmuster("explain", "10.6.0.200").count("it is free") == 2
    assert json.loads(netmuster("explain", port["id"], "--format", "json"))["addresses"] == ["10.6.0.6"]
    assert all(id in refusal(netmuster, "explain", "eth0") for id in namesakes)
    assert "No network, router or load balancer" in refusal(netmuster, "move", port["id"], "--to", "a")
    cloud.member.refused(403, "GET", "/explanations?resource=10.6.0.6")
