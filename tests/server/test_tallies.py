from collections import Counter

from netmuster.client.waiting import wait_for
from netmuster.server.store.tables import bindings, tallies


def check(cloud):
    """Returns how many assignments there are."""
    assignments, kept = cloud.call(cloud.server.database.read(lambda tx: (tx.find(bindings), tx.find(tallies))))
    pairs = Counter(
        (assignment["agent_id"], assignment["standby_agent_id"])
        for assignment in assignments
        if assignment["standby_agent_id"]
    )
    assert {tally["id"]: tally["load"] for tally in kept} == Counter(
        assignment["agent_id"] for assignment in assignments
    )
    assert {(tally["id"], standby): n for tally in kept for standby, n in tally["backing"].items()} == pairs
    return len(assignments)


def test_the_counts_follow_work_as_it_comes_moves_and_goes(cloud):
    a, b, *_ = (cloud.join(name) for name in "abcd")
    routers = cloud.routers(8)
    network, _ = cloud.member.network_with_subnet()
    cloud.await_calm()
    assert check(cloud) == 9

    cloud.admin.create("relocations", kind="drain", host_id=a.id)
    wait_for(lambda: cloud.loads()[0] == 0, "the drain")
    assert check(cloud) == 9
    b.die()
    cloud.admin.expect(204, "DELETE", f"/hosts/{b.id}")
    assert check(cloud) == 9
    for router in routers:
        cloud.admin.expect(204, "DELETE", f"/routers/{router['id']}")
    assert check(cloud) == 1
    cloud.member.expect(204, "DELETE", f"/networks/{network['id']}")
    assert check(cloud) == 0


def test_work_that_an_earlier_release_placed_is_counted_at_the_next_start(cloud):
    cloud.join("a"), cloud.join("b")
    cloud.routers(3)
    cloud.call(cloud.server.database.write(lambda tx: tx.execute(tallies.update().values(load=7, backing={}))))

    cloud.start()

    assert (check(cloud), cloud.loads()) == (3, [2, 1])
