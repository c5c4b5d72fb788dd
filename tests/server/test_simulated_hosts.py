import asyncio
import gc
from contextlib import suppress
from unittest.mock import MagicMock

from netmuster.client.waiting import wait_for
from netmuster.lab.simulated import run_fleet
from netmuster.model.link import Snapshot
from netmuster.model.wanted import Watch
from tests.support.pretending import join_as_real


def test_work_leaves_simulated_hosts_for_as_long_as_there_is_a_real_member(cloud):
    for name in ("sim1", "sim2"):
        cloud.join(name)
    real, routers = join_as_real(cloud, "real", admit=False), cloud.routers(2)
    network_id = routers[0]["external_gateway_info"]["network_id"]
    guest = cloud.admin.create("ports", {"binding:host_id": "sim1"}, network_id=network_id)
    assert cloud.loads() == [0, 1, 1]
    assert [it["name"] for it in cloud.admin.get("/hosts?simulated=true")] == ["sim1", "sim2"]

    cloud.admin.update("hosts", real.id, cordoned=True)
    membership = cloud.admin.create("agent_memberships", agent_id=real.id, ip_address=real.address)
    wait_for(lambda: cloud.loads() == [0, 0, 0] and not cloud.admin.get("/ports?status=ACTIVE"), "the work to leave")
    assert {it["status"] for it in cloud.admin.get("/routers")} == {"BUILD"}
    assert "sim1: It is simulated, so it gets no work in a fleet that has real members." in cloud.status()["warnings"]
    by_hand = f"/agents/{cloud.hosts[0].agent('L3 agent')['id']}/l3-routers", {"router_id": routers[0]["id"]}
    assert "simulated" in cloud.admin.refused(409, "POST", *by_hand)["message"]

    cloud.admin.update("hosts", real.id, cordoned=False)
    wait_for(lambda: [cloud.assignments(it) for it in routers] == [{"real": None}] * 2, "the real host to take it all")
    cloud.admin.delete("agent_memberships", membership["id"])
    wait_for(lambda: cloud.loads() == [0, 1, 1], "the work to go back")
    wait_for(lambda: cloud.admin.get(f"/ports/{guest['id']}")["status"] == "ACTIVE", "the port's status")


def test_simulated_hosts_are_no_witnesses_and_set_no_brake_among_real_ones(cloud):
    simulated = [cloud.join(f"sim{n}") for n in range(3)]
    a, b = join_as_real(cloud, "a"), join_as_real(cloud, "b")
    (router,) = cloud.routers(1)
    wait_for(lambda: [list(it.addresses) for it in b.wanted(Watch).values()] == [[a.id]], "b to watch a alone")
    for host in simulated:
        host.die()

    a.stop(), b.loses(a)

    wait_for(lambda: cloud.assignments(router) == {"b": None}, "the failover")


def test_a_fleet_ends_quietly_while_updates_still_come(caplog):
    host = MagicMock(welcomed=asyncio.Event())

    async def link():
        host.welcomed.set()
        try:
            await asyncio.Event().wait()
        finally:
            host.link.on_update(Snapshot(("", 1), []))

    async def run_and_stop():
        host.link.run = link
        fleet = asyncio.create_task(run_fleet([host], on_all_linked=lambda: fleet.cancel()))
        with suppress(asyncio.CancelledError):
            await fleet

    asyncio.run(run_and_stop())
    gc.collect()  # A task's error is logged when the task is freed.

    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []
