"""What a drain, a rebalance or a move previews is what a real server then does."""

from collections import Counter
from dataclasses import replace

import pytest

from netmuster.client.waiting import wait_for
from netmuster.server.scheduling.fleet import Fleet
from netmuster.server.store.tables import agents, workloads
from tests.server.test_relocations import planned, relocate
from tests.support.balancers import Octavia

pytestmark = pytest.mark.slow


def owners(cloud):
    return Counter((each["resource_id"], each["host"]) for each in cloud.admin.get("/placements"))


def ends(moves, end):
    return Counter((each["resource_id"], each[end]) for each in moves)


def relocate_as_previewed(cloud, at_once, **asked):
    # The backlog's work is done first, or the fleet might change between the preview and the request.
    ids = [each["id"] for each in cloud.rows(workloads)]
    cloud.call(cloud.server.database.write(lambda tx: tx.registry.scheduler.review(tx, ids)))
    before, moves = owners(cloud), planned(cloud, **asked)

    done = relocate(cloud, at_once=at_once, grace_time=0, **asked)

    assert owners(cloud) == before - ends(moves, "from") + ends(moves, "to"), asked
    assert done["moved"] == len(moves) > 0


def test_every_kind_of_work_goes_where_the_preview_said(cloud):
    cloud.start(default={"dhcp_agents_per_network": 2})
    one, two, _ = (cloud.join(f"host{n}", zone=zone) for n, zone in ((1, "az1"), (2, "az2"), (3, "az1")))
    cloud.routers(6)
    (network, subnet), *_ = [cloud.admin.network_with_subnet() for _ in range(3)]
    for _ in range(3):
        cloud.admin.create("lb/pools", subnet_id=subnet["id"], protocol="TCP", lb_method="SOURCE_IP")
    for _ in range(3):
        Octavia(cloud.admin).create("loadbalancers", vip_subnet_id=subnet["id"])

    relocate_as_previewed(cloud, 100, kind="drain", host_id=two.id)
    cloud.admin.update("hosts", two.id, cordoned=False)
    relocate_as_previewed(cloud, 3, kind="rebalance")
    (free,) = (host for host in cloud.hosts if host.name not in cloud.assignments(network))
    relocate_as_previewed(cloud, 1, kind="move", resource_id=network["id"], host_id=free.id)
    relocate_as_previewed(cloud, 3, kind="drain", host_id=one.id)


def test_a_drain_keeps_to_its_preview_when_standbys_shift_under_it(cloud):
    """Between equally loaded hosts a move goes to the standby, so a plan made afresh would swap every target."""
    a = cloud.join("a", roles="l3")
    cloud.routers(6)
    cloud.join("b", roles="l3"), cloud.join("c", roles="l3")
    cloud.await_calm()
    before, moves = owners(cloud), planned(cloud, kind="drain", host_id=a.id)

    def begin_and_swap_standbys(tx):
        drain = tx.create("relocation", {"kind": "drain", "host_id": a.id, "at_once": 3})
        fleet, others = Fleet(tx), {it["id"] for it in tx.find(agents, agent_type="L3 agent") if it["host_id"] != a.id}
        for each in tx.find(workloads):
            tx.registry.scheduler.edit(
                tx, each["id"], lambda all: [replace(it, standby=min(others - {it.standby})) for it in all], fleet
            )
        return drain

    drain = cloud.call(cloud.server.database.write(begin_and_swap_standbys))

    assert all(each in moves for each in planned(cloud, kind="drain", host_id=a.id))
    wait_for(lambda: cloud.admin.get(f"/relocations/{drain['id']}")["status"] == "DONE", "the drain")
    assert owners(cloud) == before - ends(moves, "from") + ends(moves, "to")
