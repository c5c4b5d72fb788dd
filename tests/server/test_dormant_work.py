"""Work whose plugin has been switched off since it was placed."""

import pytest

from netmuster.client.waiting import wait_for
from netmuster.model.wanted import Port

pytestmark = pytest.mark.slow  # Hosts wait before they link again.

OFF = {"service_plugins": "qos"}


@pytest.fixture
def dormant(cloud):
    """A pool, its host and its standby's."""
    hosts = {name: cloud.join(name, roles="lbaas") for name in ("a", "b")}
    _, subnet = cloud.admin.network_with_subnet(enable_dhcp=False)
    common = {"subnet_id": subnet["id"], "protocol": "TCP"}
    pool = cloud.admin.create("lb/pools", lb_method="ROUND_ROBIN", **common)
    cloud.admin.create("lb/vips", pool_id=pool["id"], protocol_port=80, **common)
    cloud.await_calm()
    ((owner, standby),) = cloud.assignments(pool).items()
    cloud.start(default=OFF).settle()
    return pool, hosts[owner], hosts[standby]


def retire(cloud, host):
    host.die()
    cloud.admin.delete("hosts", host.id)


def evict(cloud, host):
    cloud.admin.delete("agent_memberships", cloud.admin.get(f"/hosts/{host.id}")["membership_id"])


def delete_agent(cloud, host):
    host.die()
    cloud.admin.delete("agents", host.agent("Loadbalancer agent")["id"])


def summary(cloud, pool):
    (found,) = cloud.admin.get(f"/explanations?resource={pool['id']}")
    return found["summary"]


@pytest.mark.parametrize("remove", [retire, evict, delete_agent])
def test_it_leaves_an_agent_that_goes_and_is_placed_when_its_plugin_is_back(cloud, dormant, remove):
    pool, owner, standby = dormant

    remove(cloud, owner)

    assert summary(cloud, pool).startswith("It is on no host")
    wait_for(lambda: not standby.wanted(Port), "the standby to be let go")
    cloud.start()
    wait_for(lambda: list(cloud.assignments(pool)) == [standby.name], "the pool to be placed")
    wait_for(lambda: cloud.admin.get(f"/lb/pools/{pool['id']}")["status"] == "ACTIVE", "the pool to run")


def test_it_outlives_its_standby_and_shows_that_it_has_lost_its_last_host(cloud, dormant):
    pool, owner, standby = dormant

    retire(cloud, standby)
    assert summary(cloud, pool).startswith(f"It is on {owner.name},")
    assert cloud.admin.get(f"/hosts/{owner.id}")["agents"][0]["load"] == 1
    retire(cloud, owner)
    cloud.start()

    path = f"/lb/pools/{pool['id']}"
    wait_for(lambda: "No agent hosts it" in (cloud.admin.get(path)["status_description"] or ""), "the pool to say so")


def test_status_a_move_and_a_drain_say_why_it_stays(cloud, dormant):
    pool, owner, standby = dormant

    assert any(it.startswith("Each pool stays") and it.endswith("There are 1.") for it in cloud.status()["warnings"])
    move = {"kind": "move", "resource_id": pool["id"], "host_id": standby.id}
    cloud.admin.refused(409, "POST", "/relocations", {"relocation": move})
    path = f"/relocations/{cloud.admin.create('relocations', kind='drain', host_id=owner.id)['id']}"
    wait_for(lambda: cloud.admin.get(path)["status"] == "STOPPED", "the drain to stop")
    assert cloud.admin.get(path)["status_description"] == (
        f"Pool {pool['id']} could not be moved. Its service plugin is switched off."
    )
