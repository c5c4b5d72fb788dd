"""Work that fails on some of its hosts, or on all."""

from dataclasses import replace

import pytest

from netmuster.client.waiting import wait_for
from netmuster.server.scheduling.troubles import due
from netmuster.server.store.tables import troubles
from tests.support.pretending import alter_reports, fail

pytestmark = pytest.mark.slow


def fleet(cloud, names="abc"):
    return [cloud.join(name) for name in names]


def await_assignments(cloud, resource, assignments):
    """The clock is hurried along, past each wait for a host to mend itself."""

    def are_reached():
        cloud.settle()
        return cloud.assignments(resource) == assignments or cloud.advance(1)

    wait_for(are_reached, f"the assignments to be {assignments}")


def let_time_pass(cloud, looks=3, seconds=320):
    """Past the longest wait, several times over."""
    for _ in range(looks):
        cloud.settle()
        cloud.advance(seconds)
        wait_for(lambda: not cloud.call(cloud.server.database.read(due)), "another look")


def health(cloud):
    return [host["healthy"] for host in cloud.admin.get("/hosts")]


def relocated(cloud, **asked):
    path = f"/relocations/{cloud.admin.create('relocations', asked)['id']}"
    return wait_for(lambda: (it := cloud.admin.get(path))["status"] in ("DONE", "STOPPED") and it, "its end")


@pytest.mark.parametrize("extension", [None, "firewall"])
def test_work_that_fails_everywhere_is_blamed_and_its_hosts_are_not(cloud, extension):
    hosts = fleet(cloud, "abcd")
    (bad,) = cloud.routers(1)
    for host in hosts:
        fail(cloud, host, bad, extension=extension)

    status = wait_for(lambda: (it := cloud.status())["broken"] and it["ok"] and it, "the blame")
    assert status["warnings"] == [f"Router {bad['id']} fails on every host that has tried it: out of order"]
    let_time_pass(cloud, looks=2)  # Now, or the loads of that moment would decide which host is the third.
    for n in range(7):
        guarded = [cloud.member.router_port(f"10.{n}.0.0/24")["id"]]
        cloud.member.create("fwaas/firewall_groups", admin_state_up=False, ports=guarded)
    assert cloud.loads() == [2, 2, 2, 2]

    let_time_pass(cloud, looks=5)
    assert cloud.assignments(bad) == {"a": "c"}, "a third host tries it, and no more"
    assert (cloud.events("move"), len(cloud.events("breakage")), health(cloud)) == ([], 1, [True] * 4)
    for host in hosts:
        fail(cloud, host)
    wait_for(lambda: not cloud.status()["broken"], "the blame to be lifted")


def test_the_broken_work_of_two_projects_is_a_fault(cloud):
    hosts = fleet(cloud, "ab")
    bad = [{"id": each.router_port()["device_id"]} for each in (cloud.admin, cloud.member)]
    for host in hosts:
        fail(cloud, host, *bad)

    status = wait_for(lambda: (it := cloud.status())["broken"] == 2 and it, "the blame")

    assert [each["id"] in " ".join(status["faults"]) for each in bad] == [True, True]
    assert health(cloud) == [True, True]


def test_a_lone_host_is_blamed_only_if_it_builds_nothing_of_the_kind(cloud):
    (a,), (one, two) = fleet(cloud, "a"), cloud.routers(2)

    fail(cloud, a, one)
    wait_for(lambda: cloud.status()["broken"] == 1 and health(cloud) == [True], "the router to be blamed")
    fail(cloud, a, one, two)
    wait_for(lambda: cloud.status()["broken"] == 0 and health(cloud) == [False], "the host to be blamed")


def test_a_sound_standby_takes_over_and_gives_way_in_turn(cloud):
    a, b = fleet(cloud, "ab")
    (router,) = cloud.routers(1)

    fail(cloud, a, router)
    await_assignments(cloud, router, {"b": "a"})
    wait_for(lambda: health(cloud) == [False, True], "the first host to be blamed")
    assert "as it was the standby, and a had failed to run it" in cloud.events("move")[0]
    fail(cloud, a)
    let_time_pass(cloud, looks=2, seconds=3)
    assert cloud.assignments(router) == {"b": "a"}

    fail(cloud, b, router)
    await_assignments(cloud, router, {"a": "b"})


def test_a_third_host_takes_what_fails_on_both_owner_and_standby(cloud):
    a, b, _ = fleet(cloud)
    network, _ = cloud.admin.network_with_subnet()

    fail(cloud, b, network), fail(cloud, a, network)

    await_assignments(cloud, network, {"c": "a"})
    wait_for(lambda: health(cloud) == [False, True, True] and not cloud.status()["broken"], "a host to be blamed")


def test_work_that_fails_on_whichever_host_owns_it_comes_to_rest(cloud):
    hosts = fleet(cloud, "abcd")
    (router,) = cloud.routers(1)
    for host in hosts:
        fail(cloud, host, router, as_standby=False)

    await_assignments(cloud, router, {"c": "b"})
    let_time_pass(cloud, looks=4)

    assert (len(cloud.events("move")), cloud.status()["broken"], health(cloud)) == (2, 1, [True] * 4)


def test_failing_work_stays_where_failover_is_switched_off(cloud):
    cloud.start(default={"allow_automatic_l3agent_failover": False})
    a, _ = fleet(cloud, "ab")
    (router,) = cloud.routers(1)

    fail(cloud, a, router)
    wait_for(lambda: cloud.rows(troubles), "the news")
    let_time_pass(cloud)

    assert cloud.assignments(router) == {"a": None}


def test_a_drain_moves_the_rest_and_names_what_no_host_can_build(cloud):
    hosts = fleet(cloud, "ab")
    bad, *_ = cloud.routers(6)
    for host in hosts:
        fail(cloud, host, bad)
    wait_for(lambda: cloud.status()["broken"], "the blame")
    asked = {"kind": "drain", "host_id": hosts[0].id}

    moves = cloud.admin.expect(200, "POST", "/relocation_plans", {"relocation": asked})["moves"]
    drain = relocated(cloud, **asked, at_once=1)

    assert [(it["to"], "out of order" in (it["obstacle"] or "")) for it in moves] == [("b", 0), ("b", 0), (None, 1)]
    assert (drain["status"], drain["moved"], cloud.loads()) == ("STOPPED", 2, [1, 5])
    assert drain["status_description"].startswith(f"Router {bad['id']} could not be moved. It fails on every host")


def test_a_drain_moves_the_rest_while_it_waits_for_what_its_target_cannot_build(cloud):
    (a,), routers = fleet(cloud, "a"), cloud.routers(3)
    first = min(routers, key=lambda router: router["id"])
    fail(cloud, b := cloud.join("b"), first)

    id = cloud.admin.create("relocations", kind="drain", host_id=a.id, at_once=1)["id"]

    wait_for(lambda: cloud.loads() == [1, 2] or cloud.advance(1), "the other two to move")
    wait_for(lambda: "out of order" in str(cloud.admin.get(f"/relocations/{id}")) or cloud.advance(1), "the reason")
    fail(cloud, b)
    wait_for(lambda: cloud.loads() == [0, 3], "the last to move")


def test_work_that_an_agent_is_stuck_on_goes_to_its_standby_and_what_runs_there_stays(cloud):
    failing, stuck = fleet(cloud, "ab")
    moving, running = sorted(cloud.routers(2), key=lambda router: list(cloud.assignments(router)))
    spare = cloud.join("c")
    assert (cloud.assignments(moving), cloud.assignments(running)) == ({"a": "b"}, {"b": "a"})
    built = stuck.simulated.report().statuses
    alter_reports(cloud, stuck, lambda report: replace(report, statuses=built))
    failing.die()
    stuck.loses(failing, hears=[spare])
    spare.loses(failing, hears=[stuck])
    wait_for(lambda: cloud.assignments(moving) == {"b": "c"}, "the failover")

    alter_reports(cloud, stuck, lambda report: replace(report, statuses=built, is_stuck=True))

    wait_for(lambda: "c" in cloud.assignments(moving) or cloud.advance(1), "it to move on")
    wait_for(lambda: cloud.admin.get(f"/routers/{moving['id']}")["status"] == "ACTIVE", "it to run")
    assert (list(cloud.assignments(running)), cloud.events("breakage")) == (["b"], [])
