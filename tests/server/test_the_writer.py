"""No request keeps the one writer for long, or from failover."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace

import pytest
from sqlalchemy import text

from netmuster.client.waiting import wait_for
from netmuster.extensions.server.transaction import Transaction
from netmuster.model.errors import Unavailable
from netmuster.server.metering import limits
from netmuster.server.networks.networks import Networks
from netmuster.server.store.holds import WORK_MOVED
from netmuster.server.store.turns import Turns
from tests.support.cloud import Cloud

pytestmark = pytest.mark.slow

ENDLESS = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n WHERE x < 1000000000) SELECT max(x) FROM n"


@pytest.fixture
def background():
    with ThreadPoolExecutor(8) as pool:
        yield pool


def on_create(monkeypatch, name, action):
    real = Networks.create

    def create(self, tx, values):
        row = real(self, tx, values)
        if values["name"] == name:
            action(tx)
        return row

    monkeypatch.setattr(Networks, "create", create)


def keep_busy(tx, until=lambda: False):
    wait_for(lambda: not tx.find(tx.table("network")) or until(), "its end")


def swallow(tx):
    with suppress(Exception):
        keep_busy(tx)


@pytest.mark.parametrize(
    "work", [keep_busy, swallow, lambda tx: tx.execute(text(ENDLESS))], ids=["many", "caught", "one"]
)
def test_a_request_that_overstays_is_refused_and_changes_nothing(shared_cloud, monkeypatch, work):
    member = shared_cloud.member
    with monkeypatch.context() as patch:
        patch.setattr(limits, "WRITE_SECONDS", dict.fromkeys(limits.WRITE_SECONDS, 0.3))
        on_create(patch, "slow", work)

        error = member.refused(413, "POST", "/networks", {"networks": [{"name": "quick"}, {"name": "slow"}]})

    assert (error["type"], "smaller parts" in error["message"]) == ("RequestTooCostly", True)
    assert member.get("/networks?name=quick&name=slow") == []
    member.create("networks")


def test_the_servers_own_writes_have_no_limit_and_readiness_tells_of_them(cloud, monkeypatch, background):
    may_end = threading.Event()
    monkeypatch.setattr(limits, "WRITE_SECONDS", dict.fromkeys(limits.WRITE_SECONDS, 0))
    monkeypatch.setattr(limits, "STUCK_SECONDS", 0.3)

    def long(tx):
        may_end.wait(60)
        return tx.find(tx.table("network"))

    done = background.submit(cloud.call, cloud.server.database.write(long))
    try:
        wait_for(
            lambda: "kept all others waiting" in cloud.anonymous.request("GET", "^/readyz").text, "readiness to go"
        )
        wait_for(lambda: "kept all others waiting" in str(cloud.status()["faults"]), "the status to say so")
        cloud.anonymous.expect(200, "GET", "^/healthz")
    finally:
        may_end.set()

    assert done.result() == []
    wait_for(lambda: cloud.anonymous.request("GET", "^/readyz").ok, "readiness to return")


@pytest.mark.parametrize("cause", ["witnesses", "silence", "fence"])
def test_a_long_request_gives_way_to_failover_and_then_succeeds(cloud, monkeypatch, background, cause):
    if cause == "silence":
        cloud.start(default={"silent_host_time": 2})
    hosts = {name: cloud.join(name) for name in "abc"}
    (router,) = cloud.routers(1)
    cloud.await_calm()
    ((owner, standby),) = cloud.assignments(router).items()
    lost, tries, has_moved = hosts.pop(owner), [], threading.Event()
    on_create(monkeypatch, "slow", lambda tx: (tries.append(tx), keep_busy(tx, has_moved.is_set)))
    made = background.submit(cloud.member.create, "networks", name="slow")
    wait_for(lambda: tries, "the request to have the writer")

    if cause == "fence":
        background.submit(cloud.admin.update, "hosts", lost.id, fenced=True)
    else:
        lost.stop()
    for each in hosts.values() if cause == "witnesses" else ():
        each.loses(lost, hears=[other for other in hosts.values() if other is not each])
    wait_for(lambda: [*cloud.assignments(router)] == [standby], "the router to move")
    has_moved.set()

    assert [made.result()] == cloud.member.get("/networks?name=slow")
    assert len(tries) > 1


def test_bulks_give_way_at_once_to_every_urgent_write_and_then_succeed(cloud, monkeypatch, background):
    tries, may_end, member = [], threading.Event(), cloud.member
    monkeypatch.setattr(limits, "FAILOVER_SECONDS", 0)
    monkeypatch.setattr(limits, "GIVE_WAY_SECONDS", 600)
    on_create(monkeypatch, "slow", lambda tx: (tries.append(tx), keep_busy(tx, may_end.is_set)))
    body = {"networks": [{"name": "slow"}, *[{}] * (limits.GIVE_WAY_MEMBERS - 1)]}
    bulks = [background.submit(member.expect, 201, "POST", "/networks", body) for _ in range(8)]

    try:
        for _ in range(5 * len(bulks)):
            seen = cloud.call(cloud.server.database.write(lambda tx: len(tries), is_urgent=True))
            wait_for(lambda seen=seen: len(tries) > seen, "a bulk to have the writer", interval=0.005)
        assert not any(each.done() for each in bulks)
    finally:
        may_end.set()

    assert sum(len(each.result()["networks"]) for each in bulks) == len(member.get("/networks")) == 8 * 50


def test_no_bulk_starts_while_moves_reach_the_hosts_and_one_that_is_kept_out_is_refused(cloud, monkeypatch):
    hosts, (router,), member = {name: cloud.join(name) for name in "ab"}, cloud.routers(1), cloud.member
    cloud.await_calm()
    (owner,) = cloud.assignments(router)
    body = {"networks": [{"name": "bulk"}] * limits.GIVE_WAY_MEMBERS}
    hosts[owner].die()

    with monkeypatch.context() as patch:
        patch.setattr(limits, "FAILOVER_SECONDS", 600)
        patch.setattr(limits, "GIVE_WAY_SECONDS", 600)
        patch.setattr(limits, "GIVING_WAY_SECONDS", 0)
        cloud.admin.update("hosts", hosts.pop(owner).id, fenced=True)
        wait_for(lambda: cloud.assignments(router).keys() == hosts.keys(), "the router to move")
        wait_for(cloud.server.database.signals[WORK_MOVED].is_set, "the news")

        assert "Failover" in member.refused(503, "POST", "/networks", body)["message"]
        member.refused(503, "POST", "/networks", {"networks": [{"unread": 1}] * limits.GIVE_WAY_MEMBERS})
        member.create("networks", name="small")
        patch.setattr(limits, "GIVE_WAY_SECONDS", 0)
        member.refused(503, "POST", "/networks", {"network": {"name": "bulk"}})

    assert member.get("/networks?name=bulk") == []
    member.expect(201, "POST", "/networks", body)


def test_a_lane_that_has_had_its_turn_lets_the_others_go_first():
    turns, order, may_end = Turns(1, "test"), [], threading.Event()
    begun = threading.Event()
    turns.submit("greedy", lambda: (begun.set(), may_end.wait(60)))
    assert begun.wait(60)
    for job, lane in enumerate(["greedy", "greedy", "modest", "server", "server"], start=1):
        turns.submit(lane, lambda job=job: order.append(job), is_urgent=job == 5)

    may_end.set()
    turns.shutdown()

    assert order == [4, 5, 3, 1, 2]


def test_a_quota_is_exact_across_servers(tmp_path, migrated_database):
    database, settings = migrated_database(), {"quotas": {"quota_network": 640}}
    with closing(Cloud(tmp_path / "a", database)) as a, closing(Cloud(tmp_path / "b", database)) as b:
        first = a.start(**settings).member
        second = replace(first, url=b.start(**settings).url)
        first.create("networks")
        made = second.expect(201, "POST", "/networks", {"networks": [{}] * 639})["networks"]

        for caller in (first, second):
            assert caller.refused(409, "POST", "/networks", {"network": {}})["type"] == "OverQuota"
        second.delete("networks", made[0]["id"])
        first.create("networks")
        second.refused(409, "POST", "/networks", {"network": {}})


def test_a_request_gives_way_to_another_servers_urgent_write(tmp_path, migrated_database, monkeypatch, background):
    database, tries, is_written = migrated_database(), [], threading.Event()
    on_create(monkeypatch, "slow", lambda tx: (tries.append(tx), keep_busy(tx, is_written.is_set)))
    with closing(Cloud(tmp_path / "a", database)) as a, closing(Cloud(tmp_path / "b", database)) as b:
        member, other = a.start().member, b.start().server.database
        made = background.submit(member.create, "networks", name="slow")
        wait_for(lambda: tries, "the request to have the writer")

        b.call(other.write(lambda tx: is_written.set(), is_urgent=True))

        assert (made.result()["name"], len(tries) > 1) == ("slow", True)


def test_a_quota_counts_what_the_server_makes_and_is_seldom_counted(cloud, monkeypatch):
    member, counts, values = cloud.start(quotas={"quota_port": 50}).member, [], Transaction.values
    port = {"network_id": member.create("networks")["id"]}
    member.create("ports", port)
    member.router_port()

    def spy(tx, statement, **parameters):
        counts.extend([1] * ("count(*)" in str(statement) and "ports.project_id =" in str(statement)))
        return values(tx, statement, **parameters)

    monkeypatch.setattr(Transaction, "values", spy)
    member.expect(201, "POST", "/ports", {"ports": [port] * 48})

    assert counts == []
    member.refused(409, "POST", "/ports", {"port": port})
    assert counts == [1]


def test_a_write_that_waits_can_be_hurried():
    turns, begun, may_end = Turns(1, "test"), threading.Event(), threading.Event()
    turns.submit("tenant", lambda: (begun.set(), may_end.wait(60)))
    assert begun.wait(60)
    turns.hurry("server")
    turns.submit("server", lambda: None)
    was_urgent = turns.is_wanted_urgently()

    turns.hurry("server")
    is_urgent = turns.is_wanted_urgently()
    may_end.set()
    turns.shutdown()

    assert (was_urgent, is_urgent, turns.is_wanted_urgently()) == (False, True, False)


def test_a_write_that_the_disk_refuses_takes_health_away(cloud, database_kind):
    def refused(tx):
        if database_kind == "postgresql":
            tx.execute(text("DO $$ BEGIN RAISE disk_full; END $$"))
        tx.execute(text("PRAGMA query_only = ON"))
        try:
            tx.execute(text("DELETE FROM journal"))
        finally:
            tx.execute(text("PRAGMA query_only = OFF"))

    with pytest.raises(Unavailable):
        cloud.call(cloud.server.database.write(refused))

    for path in ("^/healthz", "^/readyz"):
        assert "cannot write to its disk" in cloud.anonymous.refused(503, "GET", path)["message"]
