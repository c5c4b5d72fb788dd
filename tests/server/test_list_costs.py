"""What a list costs among many rows, counted in the database's own steps and in memory."""

import http.client
import json
import threading
import tracemalloc
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from netmuster.client.waiting import wait_for
from netmuster.extensions.server import grants
from netmuster.server.api import search, selection
from netmuster.server.metering import limits
from netmuster.server.store.database import Database
from netmuster.server.store.engines import writing
from netmuster.server.store.tables import networks, subnets
from tests.support.crowd import copy_port

pytestmark = pytest.mark.slow

PORTS = 12_000
_READ_SO_FAR = (
    "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relnamespace = 'public'::regnamespace"
)


@pytest.fixture(scope="module")
def crowd(shared_cloud):
    cloud = shared_cloud
    many, few = cloud.member, cloud.account("member", "few")
    port = many.create("ports", network_id=many.create("networks")["id"])
    own = few.create("ports", network_id=few.create("networks")["id"])

    def vary(n):
        return {"tags": ["common", *["rare"] * (n == 7)], "device_id": "one" * (n == 9)}

    copy_port(cloud.server.database.engine, port["id"], PORTS, vary)
    cloud.start()
    copy_port(cloud.server.database.engine, own["id"], 1)
    return SimpleNamespace(admin=cloud.admin, many=many, few=few, network_id=port["network_id"])


@pytest.fixture
def rows_read(monkeypatch):
    """By requests. On SQLite, where nothing counts them, ten steps of its machine stand for a row."""
    counts, read_for = [], Database.read_for

    def counted(work):
        def run(tx):
            if tx.connection.dialect.name == "sqlite":
                driver = tx.connection.connection.dbapi_connection
                driver.set_progress_handler(lambda: counts.append(10), 100)
                try:
                    return work(tx)
                finally:
                    driver.set_progress_handler(None, 0)
            before = tx.connection.exec_driver_sql(_READ_SO_FAR).scalar()
            result = work(tx)
            counts.append(tx.connection.exec_driver_sql(_READ_SO_FAR).scalar() - before)
            return result

        return run

    monkeypatch.setattr(
        Database, "read_for", lambda it, who, cost, work, **more: read_for(it, who, cost, counted(work), **more)
    )
    return counts


@pytest.mark.parametrize("who", ["admin", "many", "few"])
def test_a_page_costs_a_page(crowd, rows_read, monkeypatch, who):
    monkeypatch.setattr("netmuster.server.api.tag_index._RARE", 100)
    caller, costs = getattr(crowd, who), {}
    queries = ["", "page_reverse=true", "sort_key=name&sort_dir=asc", "sort_key=name&sort_dir=desc", "tags=rare"]
    queries += [
        "tags=common",
        "tags=common,rare",
        "tags-any=rare,none",
        "not-tags=rare",
        "device_id=one",
        "status=DOWN",
    ]
    queries += [f"project_id={caller.project_id}", *[f"network_id={crowd.network_id}"] * (who != "few")]
    for query in queries:
        path = f"/ports?limit=10&{query}"
        for number in (1, 2):
            rows_read.clear()
            links = caller.expect(200, "GET", path)["ports_links"]
            costs[query, number] = sum(rows_read)
            path = "^" + links[-("reverse" in query)]["href"].removeprefix(caller.url)

    assert {key: cost for key, cost in costs.items() if cost > 1000} == {}
    assert costs["", 1] > 0


def _get(caller, path):
    connection = http.client.HTTPConnection(caller.url.removeprefix("http://"), timeout=60)
    connection.request("GET", f"/v2.0{path}", headers={"X-Auth-Token": caller.token})
    return connection


def test_a_long_list_takes_less_memory_than_its_own_text(crowd, monkeypatch):
    monkeypatch.setattr(limits, "ROWS_AT_ONCE", 100)

    def measure():
        tracemalloc.start()
        try:
            with closing(_get(crowd.many, "/ports")) as connection:
                reply = connection.getresponse()
                size = sum(map(len, iter(lambda: reply.read(2**16), b"")))
            return tracemalloc.get_traced_memory()[1], size
        finally:
            tracemalloc.stop()

    # The whole process is traced, so one reading may also hold a cache that fills or a table that grows.
    peak, size = min(measure(), measure())

    assert peak < size > PORTS * 500


@pytest.mark.parametrize("stage", [(search.Search, "rows"), (selection.LongPage, "survey")], ids=["first", "rest"])
def test_lists_that_take_long_hold_up_no_token_check_write_or_host(shared_cloud, crowd, monkeypatch, stage):
    host = shared_cloud.join(f"host-{stage[1]}")
    begun, may_end, real = threading.Event(), threading.Event(), getattr(*stage)

    def slow(*arguments):
        begun.set()
        may_end.wait(60)
        return real(*arguments)

    monkeypatch.setattr(*stage, slow)
    with ExitStack() as stack:
        stack.callback(may_end.set)
        lists = [stack.enter_context(closing(_get(crowd.many, "/ports?fields=id&limit=600"))) for _ in range(8)]
        assert begun.wait(30)

        network = crowd.admin.create("networks")
        port = crowd.admin.create("ports", {"network_id": network["id"], "binding:host_id": host.name})
        wait_for(lambda: crowd.admin.get(f"/ports/{port['id']}")["status"] == "ACTIVE", "the host to hear of it")

        may_end.set()
        assert [each.getresponse().read().count(b'"id"') for each in lists] == [600] * 8


def test_one_project_cannot_take_all_the_room_for_long_lists(crowd, monkeypatch):
    monkeypatch.setattr(limits, "LONG_LIST_WAIT_SECONDS", 0)
    with ExitStack() as stack:  # Each is far more than the sockets' buffers hold, and none is read.
        unread = [stack.enter_context(closing(_get(crowd.many, "/ports"))) for _ in range(limits.LONG_LISTS[1])]
        assert {each.getresponse().status for each in unread} == {200}

        crowd.many.refused(429, "GET", "/ports?limit=600")
        assert len(crowd.admin.get("/ports?limit=600")) == 600

    wait_for(lambda: crowd.many.request("GET", "/ports?limit=600").ok, "the room to be given back")


def test_unread_pages_of_large_rows_take_a_bounded_room(cloud, monkeypatch):
    monkeypatch.setattr(limits, "REPLIES_BYTES", (80 * 2**20, 40 * 2**20))
    member = cloud.start().member
    port = member.create("ports", network_id=member.create("networks")["id"])
    copy_port(cloud.server.database.engine, port["id"], 300, lambda n: {"tags": ["x" * 255] * 200})

    with ExitStack() as stack:  # Each has 15 MiB.
        unread = [stack.enter_context(closing(_get(member, "/ports"))).getresponse() for _ in range(3)]

        assert [each.status for each in unread] == [200, 200, 429]
        assert len(cloud.admin.get("/ports")) == len(json.load(unread[0])["ports"]) == 301


def test_a_page_costs_a_page_among_others_grants(cloud, rows_read):
    cloud.start()
    owner, friend = cloud.member, cloud.account("member", "friends")
    network, _ = owner.network_with_subnet(network={"name": "lent"})
    grant = {"object_type": "network", "object_id": network["id"], "action": "access_as_shared"}
    owner.expect(201, "POST", "/rbac-policies", {"rbac_policy": grant | {"target_tenant": friend.project_id}})
    with writing(cloud.server.database.engine) as connection:
        for table, vary in (
            (networks, lambda id: {"segment": id, "name": id}),
            (subnets, lambda id: {"network_id": id}),
            (grants, lambda id: {"object_id": id, "target_tenant": id}),
        ):
            row = dict(zip(table.c.keys(), connection.execute(table.select()).one(), strict=True))
            connection.execute(table.insert(), [row | {"id": id} | vary(id) for id in map(str, range(5000))])
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql("ANALYZE")

    costs = {}
    for path in ("/networks?", "/networks?shared=true", "/networks?name=lent", "/subnets?", "/subnets?shared=true"):
        rows_read.clear()
        assert len(friend.get(f"{path}&limit=10")) == 1
        costs[path] = sum(rows_read)

    assert {key: cost for key, cost in costs.items() if cost > 1000} == {}
