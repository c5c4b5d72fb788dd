"""With simulated hosts, whose probes say what the test tells them to."""

import time

import pytest
from sqlalchemy.exc import OperationalError

from netmuster.client.waiting import wait_for
from netmuster.model.wanted import Port, Release
from netmuster.server.fleet import claims
from netmuster.server.scheduling.scheduler import Scheduler
from netmuster.server.store import event_retention
from netmuster.server.store.tables import bindings, nsdb_hosts, ports

pytestmark = pytest.mark.slow

IMPATIENT = {"silent_host_time": 0.2}


def three(cloud):
    return [cloud.join(name, zone=zone) for name, zone in (("a", "x"), ("b", "x"), ("c", "y"))]


def await_assignments(cloud, resource, assignments):
    wait_for(lambda: cloud.assignments(resource) == assignments, f"the assignments to be {assignments}")


def cordon(cloud, *hosts, cordoned=True):
    for host in hosts:
        cloud.admin.update("hosts", host.id, cordoned=cordoned)


def await_a_ruling(cloud):
    """One that began after this call."""
    cloud.join(f"z{len(cloud.hosts)}", admit=False, roles="")
    seen = cloud.status()["loops"]["failover"]["last_good_run"]
    wait_for(lambda: cloud.status()["loops"]["failover"]["last_good_run"] != seen, "a ruling")


def test_a_standby_is_in_another_zone_and_is_not_listed(cloud):
    a, _, c = three(cloud)
    (router,) = cloud.routers(1)
    cloud.await_calm()

    assert cloud.assignments(router) == {"a": "c"}
    assert cloud.hosts_of(f"/routers/{router['id']}/l3-agents") == ["a"]
    assert cloud.admin.get(f"/routers/{router['id']}")["availability_zones"] == ["x"]
    assert c.agent("L3 agent")["configurations"]["routers"] == 0
    assert [port.standby_for for port in c.wanted(Port).values()] == [a.id]


def test_two_witnesses_move_work_and_nothing_moves_back(cloud):
    a, b, c = three(cloud)
    (router,) = cloud.routers(1)
    cloud.settle()
    (old,) = a.wanted(Port).values()
    a.stop()

    c.loses(a, hears=[b])
    await_a_ruling(cloud)
    assert cloud.assignments(router) == {"a": "c"}
    b.loses(a, hears=[c])
    await_assignments(cloud, router, {"c": "b"})

    cloud.settle()
    assert [port.claims for port in c.wanted(Port).values()] == [(old.token,)]
    assert cloud.admin.get(f"/routers/{router['id']}")["status"] == "ACTIVE"
    assert "from a to c, as it was the standby, and a had failed: it stopped answering" in cloud.events("move")[0]
    b.loses(hears=[a]), c.loses(hears=[a]), a.start()
    cloud.await_calm()
    wait_for(lambda: not a.wanted(Release), "the confirmation")
    assert [port.claims for port in c.wanted(Port).values()] == [()]
    assert cloud.assignments(router) == {"c": "b"}


def test_a_dead_agent_keeps_its_work_until_the_slow_path_and_a_claim_ends_with_retirement(cloud):
    a, *_ = three(cloud)
    (router,) = cloud.routers(1)
    a.die()
    await_a_ruling(cloud)
    assert cloud.assignments(router) == {"a": "c"}
    assert cloud.events("death") == ["a is not alive: its agent closed the link."]

    cloud.start(default=IMPATIENT)
    await_assignments(cloud, router, {"c": "b"})
    cloud.admin.delete("hosts", a.id)
    for seconds, count in ((0, 1), (61, 0)):
        cloud.advance(seconds)
        cloud.call(cloud.server.database.write(claims.drop_retired))
        assert [len(port["tenure"].get("claims", ())) for port in cloud.rows(ports)] == [count]


def test_failover_can_be_switched_off_and_a_fence_still_moves(cloud):
    cloud.start(default=IMPATIENT | {"allow_automatic_l3agent_failover": False})
    a, *_ = three(cloud)
    (router,) = cloud.routers(1)
    network, _ = cloud.admin.network_with_subnet()
    a.die()

    await_assignments(cloud, network, {"c": "b"})
    assert cloud.assignments(router) == {"a": None}
    cloud.admin.update("hosts", a.id, fenced=True)
    assert list(cloud.assignments(router)) == ["b"]
    assert not cloud.admin.get(f"/hosts/{a.start().id}")["fenced"]


def test_the_brake_holds_when_most_hosts_are_silent_and_a_fence_overrides_it(cloud):
    cloud.start(default={"silent_host_time": 1})
    hosts = [cloud.join(name) for name in "abcde"]
    cloud.routers(5)
    for host in hosts[:3]:
        host.stop()
    wait_for(lambda: cloud.status()["brake"], "the brake")
    for _ in range(2):
        await_a_ruling(cloud)

    assert cloud.loads()[:3] == [1, 1, 1]
    assert "only 2 of 5" in cloud.status()["faults"][0]
    assert "only 2 of 5" in cloud.events("brake")[-1]
    cloud.admin.update("hosts", hosts[0].id, fenced=True)
    assert cloud.loads()[0] == 0


def test_a_host_that_comes_back_midway_keeps_the_rest(cloud, monkeypatch):
    a, b, c = three(cloud)
    cordon(cloud, b, c)
    cloud.routers(100)
    cordon(cloud, b, c, cordoned=False)
    cloud.await_calm()
    review = Scheduler.review

    def answer_again_after_one_batch(scheduler, tx, ids, is_urgent=False):
        review(scheduler, tx, ids, is_urgent)
        if is_urgent and ids:
            tx.execute(nsdb_hosts.update().values(hearing={"heard": [a.id]}))

    monkeypatch.setattr(Scheduler, "review", answer_again_after_one_batch)
    b.loses(a, hears=[c]), c.loses(a, hears=[b])
    wait_for(lambda: cloud.events("recovery"), "the recovery")
    cloud.await_calm()

    assert cloud.loads()[0] == 50


def test_a_database_error_does_not_end_failover(cloud, monkeypatch):
    a, b, c = three(cloud)
    (router,) = cloud.routers(1)

    def fail(*_, **__):
        raise OperationalError("", None, OSError("disk I/O error"))

    with monkeypatch.context() as broken:
        broken.setattr(Scheduler, "review", fail)
        b.loses(a, hears=[c]), c.loses(a, hears=[b])
        health = wait_for(lambda: (it := cloud.status()["loops"]["failover"])["failure"] and it, "the failure")
        assert health["last_good_run"]

    await_assignments(cloud, router, {"c": "b"})
    wait_for(lambda: not cloud.status()["loops"]["failover"]["failure"], "the recovery")


def test_a_host_that_its_peers_cannot_reach_gets_no_work_and_says_why(cloud):
    a, b, c = three(cloud)
    b.loses(a, hears=[c]), c.loses(a, hears=[b])

    host = wait_for(lambda: not (it := cloud.admin.get(f"/hosts/{a.id}"))["healthy"] and it, "the verdict")
    cloud.routers(4)

    assert host["alive"]
    assert "b and c cannot reach it" in " ".join(host["problems"])
    assert cloud.loads() == [0, 2, 2]


def test_hosts_return_after_each_long_outage_and_nothing_moves(cloud):
    quick = IMPATIENT | {"report_interval": 0.1, "agent_down_time": 4}
    cloud.start(default=quick)
    hosts = three(cloud)
    cloud.routers(6)
    cloud.await_calm()
    before = cloud.rows(bindings)

    for _ in range(3):
        cloud.stop()
        wait_for(lambda: all(host.simulated.link._failures >= 3 for host in hosts), "the hosts to back off")
        cloud.start(default=quick)
        cloud.await_calm()

    assert cloud.rows(bindings) == before
    assert cloud.events("death") == []


@pytest.mark.parametrize(("hours", "words"), [(1, "60 min ahead"), (-1, "60 min behind")])
def test_a_wrong_clock_is_a_warning_and_no_more(cloud, hours, words):
    cloud.start(default={"report_interval": 0.1})
    host = cloud.join("a")
    host.simulated.link.clock = lambda: time.time() + hours * 3600

    cloud.start(default={"report_interval": 0.1})
    wait_for(lambda: words in " ".join(cloud.status()["warnings"]), "the warning")
    cloud.advance(hours * 3600)
    del cloud.admin  # Its token has expired.
    wait_for(lambda: not cloud.status()["warnings"], "the clocks to agree")

    assert cloud.events("death") == []


def test_events_are_kept_for_a_bounded_time(cloud):
    cloud.join("a")
    assert cloud.events("admission")
    cloud.advance(31 * 86400)
    del cloud.admin  # Its token has expired.
    cloud.join("b")

    cloud.call(event_retention.prune(cloud.server.database))

    assert {event["host"] for event in cloud.admin.get("/events")} == {"b", None}
