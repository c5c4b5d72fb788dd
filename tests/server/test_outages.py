"""What is on a host that is off is not ACTIVE, and a fence lasts until its host comes back."""

import asyncio
import time

import pytest

from netmuster.client.waiting import wait_for

pytestmark = pytest.mark.slow

KINDS = ("ports", "routers", "floatingips", "lb/pools", "lb/vips", "lb/members", "fwaas/firewall_groups")


def furnish(cloud, host):
    """One of each kind, all on the one host that has the roles for them."""
    admin = cloud.admin
    (router,), (network, subnet) = cloud.routers(1), admin.network_with_subnet()
    interface = admin.expect(200, "PUT", f"/routers/{router['id']}/add_router_interface", {"subnet_id": subnet["id"]})
    guest = admin.create("ports", {"binding:host_id": host.name}, network_id=network["id"])
    admin.create("floatingips", floating_network_id=router["external_gateway_info"]["network_id"], port_id=guest["id"])
    pool = admin.create("lb/pools", subnet_id=subnet["id"], protocol="TCP", lb_method="SOURCE_IP")
    admin.create("lb/vips", pool_id=pool["id"], subnet_id=subnet["id"], protocol="TCP", protocol_port=80)
    admin.create("lb/members", pool_id=pool["id"], address="10.0.0.200", protocol_port=80)
    policy = admin.create("fwaas/firewall_policies")
    admin.create("fwaas/firewall_groups", ingress_firewall_policy_id=policy["id"], ports=[interface["port_id"]])
    cloud.settle()
    return active(cloud)


def active(cloud):
    return {kind: sum(it["status"] == "ACTIVE" for it in cloud.admin.get(f"/{kind}")) for kind in KINDS}


def test_statuses_go_down_with_a_fenced_host_and_not_with_its_agent(cloud):
    a = cloud.join("a")
    before = furnish(cloud, a)
    assert all(before.values())

    a.die()
    assert active(cloud) == before
    cloud.admin.update("hosts", a.id, fenced=True)
    assert not any(active(cloud).values())
    assert cloud.admin.get("/routers")[0]["status_description"] == "Its host is fenced, and not alive."

    a.start()
    assert active(cloud) == before


@pytest.mark.parametrize("is_linked", [False, True])
def test_statuses_go_down_with_a_host_that_its_peers_have_lost(cloud, is_linked):
    a, b, c = cloud.join("a"), cloud.join("b", roles="l2"), cloud.join("c", roles="l2")
    before = furnish(cloud, a)
    network_id = cloud.admin.get("/networks?router:external=false")[0]["id"]
    cloud.admin.create("ports", {"binding:host_id": "b"}, network_id=network_id)
    cloud.settle()
    if not is_linked:
        a.die()

    b.loses(a, hears=[c]), c.loses(a, hears=[b])
    wait_for(lambda: active(cloud) == dict.fromkeys(KINDS, 0) | {"ports": 1}, "all but b's port to be down")
    cloud.admin.create("ports", {"binding:host_id": "a"}, network_id=network_id)
    cloud.settle()
    assert active(cloud)["ports"] == 1

    b.loses(hears=[a, c]), c.loses(hears=[a, b])
    if not is_linked:
        a.start()
    wait_for(lambda: active(cloud) == before | {"ports": before["ports"] + 2}, "all to be back")
    assert len(cloud.events("death")) == (not is_linked)


def test_statuses_stay_with_a_silent_host_that_still_answers_pings(cloud):
    cloud.start(default={"silent_host_time": 0.2})
    a, b = cloud.join("a"), cloud.join("b", roles="l2")
    before = furnish(cloud, a)
    b.loses(hears=[a])

    a.die()
    wait_for(lambda: cloud.events("failure"), "the verdict")

    assert active(cloud) == before


def test_a_fence_ends_when_a_silent_host_resumes_and_holds_on_one_that_never_paused(cloud):
    cloud.start(default={"agent_down_time": 60, "report_interval": 2})
    thawed, beats = asyncio.Event(), {"a": [], "b": []}

    def join(name):
        async def between_beats(seconds):
            await asyncio.sleep(seconds)
            if name == "a":
                await thawed.wait()
            beats[name].append(time.monotonic())

        host = cloud.new_host(name, token=cloud.admin.create("join_tokens", admit=True)["token"])
        host.simulated.link.between_beats = between_beats
        return host.start()

    async def thaw():
        thawed.set()

    hosts = join("a"), join("b")
    for host in hosts:
        cloud.admin.update("hosts", host.id, fenced=True)
    wait_for(lambda: len(beats["b"]) > 1, "two beats")
    cloud.call(thaw())

    wait_for(lambda: [it["fenced"] for it in cloud.admin.get("/hosts")] == [False, True], "only a's fence to end")
    assert cloud.events("death") == []
