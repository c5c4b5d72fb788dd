"""A plugin hears of every change of status, and cannot hold one up."""

import pytest

from netmuster.client.waiting import wait_for
from netmuster.extensions.server import ServicePlugin, Transaction


@pytest.fixture
def watch(cloud, install):
    def watch(*watchers):
        plugin = ServicePlugin("history", status_watchers=[("routers", each) for each in watchers[:1]])
        other = ServicePlugin("other", status_watchers=[("routers", each) for each in watchers[1:]])
        for each in (plugin, other):
            install("netmuster.service_plugins", each.name, lambda settings, each=each: each)
        cloud.start(default={"service_plugins": ["history", "other"]})

    return watch


def test_a_watcher_sees_what_hosts_report_and_what_an_outage_takes_down(cloud, watch):
    seen = []
    watch(lambda tx, before, after: seen.append((after["id"], before["status"], after["status"])))
    host, (router,) = cloud.join("a"), cloud.routers(1)
    cloud.settle()
    assert seen[-1][::2] == (router["id"], "ACTIVE")
    seen.clear()

    cloud.admin.update("routers", router["id"], name="only renamed")
    cloud.settle()
    host.die()
    cloud.admin.update("hosts", host.id, fenced=True)
    host.start()

    assert seen == [(router["id"], "ACTIVE", "DOWN"), (router["id"], "DOWN", "ACTIVE")]


def test_a_watcher_sees_a_status_that_an_update_sets(cloud, watch):
    seen = []
    watch(lambda tx, before, after: seen.append(after["status"]))
    router = cloud.admin.create("routers")

    cloud.call(cloud.server.database.write(lambda tx: tx.update(tx.table("router"), router, {"status": "ERROR"})))

    assert seen[-1:] == ["ERROR"]


def test_a_watcher_that_raises_holds_up_no_report_no_failover_and_no_other_watcher(cloud, watch):
    def broken(tx, before, after):
        tx.note(tx.table("router"), after["id"], name="half done")
        raise KeyError("oops")

    seen = []
    watch(broken, lambda tx, before, after: seen.append(after["status"]))
    hosts, (router,) = {name: cloud.join(name) for name in "ab"}, cloud.routers(1)
    cloud.settle()
    (owner,) = cloud.assignments(router)

    hosts[owner].die()
    cloud.admin.update("hosts", hosts.pop(owner).id, fenced=True)
    wait_for(lambda: cloud.assignments(router).keys() == hosts.keys(), "the router to move")
    cloud.settle()

    shown = cloud.admin.get(f"/routers/{router['id']}")
    assert (shown["status"], shown["name"], seen[-1], "DOWN" in seen) == ("ACTIVE", "", "ACTIVE", True)
    assert "Telling history of a status in routers" in str(cloud.status()["faults"])


def test_a_status_that_nobody_watches_takes_one_statement(cloud):
    router = cloud.admin.create("routers")

    def statements(tx: Transaction):
        routers, count = tx.table("router"), []
        tx.before_statement = lambda: count.append(1)
        tx.note(routers, router["id"], status="ACTIVE")
        tx.note_all(routers, routers.c.status == "ACTIVE", status="DOWN")
        return len(count)

    assert cloud.call(cloud.server.database.write(statements)) == 2
