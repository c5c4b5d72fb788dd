"""A standby leaves its owner's zone as soon as it can."""

from netmuster.client.waiting import wait_for


def await_standbys(cloud, routers, expected):
    wait_for(lambda: {it for router in routers for it in cloud.assignments(router).values()} == expected, f"{expected}")


def test_after_the_only_host_of_a_zone_was_drained(cloud):
    _, _, c = (cloud.join(name, zone=zone) for name, zone in (("a", "x"), ("b", "x"), ("c", "y")))
    routers = cloud.routers(3)
    cloud.admin.create("relocations", kind="drain", host_id=c.id)
    wait_for(lambda: cloud.admin.get("/relocations?status=DONE"), "the drain")
    await_standbys(cloud, routers, {"a", "b"})

    cloud.admin.update("hosts", c.id, cordoned=False)

    await_standbys(cloud, routers, {"c"})


def test_when_a_second_zone_comes(cloud):
    cloud.join("a", zone="x"), cloud.join("b", zone="x")
    routers = cloud.routers(2)
    cloud.await_calm()

    cloud.join("c", zone="y")

    await_standbys(cloud, routers, {"c"})
