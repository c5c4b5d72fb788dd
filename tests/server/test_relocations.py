import json

import pytest

from netmuster.client.waiting import wait_for
from netmuster.model.wanted import Port
from tests.support.cloud import daemon, run_program

pytestmark = pytest.mark.slow


def relocate(cloud, until="DONE", **asked):
    path = f"/relocations/{cloud.admin.create('relocations', asked)['id']}"
    return wait_for(lambda: (it := cloud.admin.get(path))["status"] == until and it, f"it to be {until}", 120)


def planned(cloud, **asked):
    return cloud.admin.expect(200, "POST", "/relocation_plans", {"relocation": asked})["moves"]


def test_a_drain_moves_every_kind_of_work_and_the_standbys(cloud):
    a, *_ = (cloud.join(name) for name in "abc")
    cloud.routers(6)
    _, subnet = cloud.admin.network_with_subnet()
    cloud.admin.create("lb/pools", subnet_id=subnet["id"], protocol="TCP", lb_method="SOURCE_IP")

    moves = planned(cloud, kind="drain", host_id=a.id)
    assert sorted(move["resource"] for move in moves) == ["network", "pool", "router", "router"]
    assert not cloud.admin.get(f"/hosts/{a.id}")["cordoned"]
    done = relocate(cloud, kind="drain", host_id=a.id, at_once=1)
    cloud.await_calm()

    assert (done["moved"], done["remaining"], cloud.loads()[0], a.wanted(Port)) == (4, 0, 0, {})
    assert all("its host was drained" in message for message in cloud.events("move"))
    assert len(cloud.admin.get("/events?kind=move&host=a")) == 4


def test_a_drain_waits_for_room_and_says_why(cloud):
    a, b = cloud.join("a"), cloud.join("b")
    cloud.admin.update("hosts", b.id, cordoned=True)
    cloud.routers(2)

    waiting = relocate(cloud, "WAITING", kind="drain", host_id=a.id)
    assert "b: it is disabled" in waiting["status_description"]
    cloud.admin.update("hosts", b.id, cordoned=False)

    wait_for(lambda: cloud.loads() == [0, 2], "the moves")


def test_uncordoning_stops_a_drain(cloud):
    a = cloud.join("a")
    cloud.routers(1)
    id = relocate(cloud, "WAITING", kind="drain", host_id=a.id)["id"]

    cloud.admin.update("hosts", a.id, cordoned=False)

    wait_for(lambda: cloud.admin.get(f"/relocations/{id}")["status"] == "STOPPED", "it to stop")


def test_a_host_whose_agent_is_dead_can_be_drained(cloud):
    a, *_ = (cloud.join(name) for name in "abc")
    cloud.routers(3)
    a.die()

    assert relocate(cloud, kind="drain", host_id=a.id)["moved"] == 1


def test_a_rebalance_makes_the_fewest_moves_and_then_none(cloud):
    cloud.join("a", roles="l3"), cloud.join("b", roles="l3")
    cloud.routers(60)
    cloud.join("c", roles="l3")

    assert len(planned(cloud, kind="rebalance")) == 20
    assert cloud.loads() == [30, 30, 0]
    assert relocate(cloud, kind="rebalance")["moved"] == 20
    assert cloud.loads() == [20, 20, 20]
    assert relocate(cloud, kind="rebalance")["moved"] == 0


def test_replicas_stay_on_different_hosts(cloud):
    cloud.start(default={"dhcp_agents_per_network": 2})
    a, *_ = (cloud.join(name) for name in "abc")
    network, _ = cloud.admin.network_with_subnet()

    relocate(cloud, kind="drain", host_id=a.id)

    assert cloud.assignments(network) == {"b": None, "c": None}
    assert len(cloud.admin.get("/ports?device_owner=network:dhcp")) == 2


def test_a_refused_move_says_why(cloud):
    cloud.join("a")
    outsider, (router,) = cloud.join("b", admit=False), cloud.routers(1)

    body = {"relocation": {"kind": "move", "resource_id": router["id"], "host_id": outsider.id}}
    assert "not a member" in cloud.admin.refused(409, "POST", "/relocations", body)["message"]
    assert (
        "takes host_id"
        in cloud.admin.refused(400, "POST", "/relocations", {"relocation": {"kind": "drain"}})["message"]
    )


def test_a_drain_outlives_its_client_and_the_server(cloud):
    cloud.join("a")
    cloud.routers(50)
    cloud.join("b"), cloud.join("c")

    with daemon("host", "drain", "a", "--at-once", "3", clouds=cloud.clouds_file):
        wait_for(lambda: cloud.loads()[0] < 45, "the first moves")
    cloud.start()
    assert 0 < cloud.loads()[0] < 45
    wait_for(lambda: cloud.loads() == [0, 25, 25], "the rest", 90)

    def netmuster(*arguments):
        return run_program("netmuster", *arguments, clouds=cloud.clouds_file)

    assert netmuster("host", "drain", "a").returncode == 0
    assert len(json.loads(netmuster("events", "--kind", "move", "--format", "json").stdout)) == 50
    cloud.await_calm()
    assert netmuster("status").returncode == 0
    cloud.hosts[0].die()
    assert (netmuster("status").returncode, "a is not alive" in netmuster("status").stdout) == (1, True)
