"""A plugin that raises in a loop that everyone shares costs only the thing that it raises for."""

import pytest

from netmuster.client.waiting import wait_for
from netmuster.extensions.server import ExtraFields, Resource, ServicePlugin, Status
from netmuster.model.link import Applied, Revision
from netmuster.server.store import tables
from tests.support.raw_link import raw_link

pytestmark = pytest.mark.slow  # Each waits for a retry.


class Trap:
    """Raises for whatever is in `armed`."""

    def __init__(self):
        self.armed, self.passed = set(), []

    def __call__(self, key):
        if key in self.armed:
            raise RuntimeError("sprung")
        self.passed.append(key)


@pytest.fixture
def trap():
    return Trap()


@pytest.fixture
def start(cloud, install):
    def start(**parts):
        install("netmuster.service_plugins", "broken", lambda settings: ServicePlugin("broken", **parts))
        cloud.start(default={"service_plugins": ["broken"], "silent_host_time": 0.01})

    return start


def aside(cloud):
    return [fault.partition(" failed, and")[0] for fault in cloud.status()["faults"] if "set aside" in fault]


def mend(cloud, trap):
    trap.armed.clear()
    wait_for(lambda: not aside(cloud), "the retry")


def test_a_status_that_raises_is_undone_and_retried_while_the_others_go_in(cloud, start, trap, caplog):
    class Marks(Resource):
        name, table, attributes, operations = "mark", tables.watches, (), frozenset()

        def take_status(self, tx, host_id, status):
            tx.update(tx.table("network"), {"id": status.id}, {"name": status.reason})
            trap(status.reason)

    start(collections=[Marks()])
    (host := cloud.join("a")).die()
    ids = {name: cloud.admin.create("networks")["id"] for name in ("first", "bad", "last")}
    trap.armed.add("bad")

    with raw_link(cloud, host) as link:
        link.send(Applied(Revision("", 7), tuple(Status("mark", id, 0, "ACTIVE", name) for name, id in ids.items())))
        wait_for(lambda: cloud.admin.get(f"/hosts/{host.id}")["applied_revision"] == 7, "the report")

        assert sorted(each["name"] for each in cloud.admin.get("/networks")) == ["", "first", "last"]
        assert [task["type"] for task in cloud.rows(tables.tasks) if task["resource_id"] == ids["bad"]] == ["CREATE"]
        assert aside(cloud) == [f"Recording the status of mark {ids['bad']} from host {host.id}"]
        assert cloud.anonymous.request("GET", "^/readyz").ok
        mend(cloud, trap)

    assert cloud.admin.get(f"/networks/{ids['bad']}")["name"] == "bad"
    assert caplog.text.count("Traceback") == 1


@pytest.mark.parametrize("culprit", ["rule", "watcher"])
@pytest.mark.parametrize("is_fenced", [False, True])
def test_failover_leaves_behind_only_the_router_that_a_plugin_raises_for(cloud, start, trap, culprit, is_fenced):
    parts = {
        "rule": {"rules": [lambda tx, resource, row, agent: trap(row["id"])]},
        "watcher": {"watchers": [("bindings", lambda tx, before, after: trap((after or before)["resource_id"]))]},
    }
    start(**parts[culprit])
    a = cloud.join("a")
    first, bad, last = cloud.routers(3)
    b, _ = cloud.join("b"), cloud.join("c", roles="l2")
    cloud.await_calm()
    trap.armed.add(bad["id"])

    def hosts(router):
        return cloud.hosts_of(f"/routers/{router['id']}/l3-agents")

    if is_fenced:
        cloud.admin.update("hosts", a.id, fenced=True)
    else:
        a.die()
    wait_for(lambda: hosts(first) == hosts(last) == [b.name], "the others to move")

    assert (hosts(bad), aside(cloud)) == (["a"], [f"Scheduling {bad['id']}"])
    mend(cloud, trap)
    assert hosts(bad) == ["b"]


@pytest.mark.parametrize("way", ["guard", "batch"])
def test_a_fault_is_shown_until_the_work_that_mends_it_is_committed(cloud, start, way):
    start()
    database, shown = cloud.server.database, []
    database.set_aside.add("Counting", ValueError("no"))

    def count(tx):
        if way == "guard":
            with database.set_aside.guard("Counting", tx):
                pass
        else:
            database.set_aside.run_batch(tx, ["Counting"], lambda tx, items: None, str)
        shown.append("Counting" in database.set_aside)

    def count_and_fail(tx):
        count(tx)
        raise RuntimeError("undone")

    with pytest.raises(RuntimeError, match="undone"):
        cloud.call(database.write(count_and_fail))
    assert aside(cloud) == ["Counting"]
    cloud.call(database.write(count))

    assert (shown, aside(cloud)) == ([True, True], [])


def test_a_watcher_that_raises_for_one_host_hides_no_other_death(cloud, start, trap):
    start(watchers=[("nsdb_hosts", lambda tx, before, after: trap(after["name"]))])
    a, b = cloud.join("a"), cloud.join("b")
    trap.armed.add("a")

    a.stop()
    b.die()

    assert f"Recording the death of host {a.id}" in aside(cloud)
    mend(cloud, trap)
    assert cloud.admin.get("/hosts?alive=true") == []


def test_a_plugin_whose_start_raises_is_started_later(cloud, start, trap):
    trap.armed.add("start")
    start(on_start=lambda tx: trap("start"))

    assert aside(cloud) == ["Starting the plugin broken"]
    mend(cloud, trap)
    assert trap.passed == ["start"]


def test_fields_that_raise_leave_the_hosts_the_status_and_the_metrics_readable(cloud, start, trap):
    class Gossip(ExtraFields):
        resource, attributes = "host", ()

        def present(self, tx, rows):
            trap("present")

    start(fields=[Gossip()])
    host = cloud.join("a")
    trap.armed.add("present")

    assert [name.rpartition(".")[2] for name in aside(cloud)] == ["Gossip to hosts"]
    assert [
        path for path in ("/hosts", f"/hosts/{host.id}", "^/metrics") if not cloud.admin.request("GET", path).ok
    ] == []
    mend(cloud, trap)
