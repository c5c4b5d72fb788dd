"""Requests that race end in one valid outcome. On PostgreSQL they go to two servers."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from threading import Barrier

import pytest

from netmuster.server.store import events, tables
from netmuster.server.store.database import Deposed, leader_epoch
from tests.support.cloud import Cloud

ROUNDS = 8


@pytest.fixture
def race(cloud, tmp_path):
    """Sends calls at one moment, to the servers by turns. Returns their statuses."""
    with closing(Cloud(tmp_path / "second", cloud.database)) as second:
        callers = [cloud.admin, replace(cloud.admin, url=second.start().url if cloud.database else cloud.url)]

        def race(*calls):
            start = Barrier(len(calls))

            def send(number):
                start.wait()
                return callers[number % 2].request(*calls[number]).status_code

            callers.reverse()
            with ThreadPoolExecutor(len(calls)) as pool:
                return list(pool.map(send, range(len(calls))))

        yield race


def test_one_address_goes_to_one_port(cloud, race):
    network, _ = cloud.admin.network_with_subnet(enable_dhcp=False)
    for n in range(ROUNDS):
        port = {"network_id": network["id"], "fixed_ips": [{"ip_address": f"10.0.0.{n + 10}"}]}

        assert sorted(race(*[("POST", "/ports", {"port": port})] * 4)) == [201, 409, 409, 409]
    assert len(cloud.admin.get("/ports")) == ROUNDS


def test_one_router_goes_to_one_agent(cloud, race):
    agents = [cloud.join(name).agent("L3 agent")["id"] for name in "ab"]
    for _ in range(ROUNDS):
        id = cloud.admin.create("routers")["id"]

        statuses = race(*(("POST", f"/agents/{agent}/l3-routers", {"router_id": id}) for agent in agents))

        assert sorted(statuses) == [201, 409]
        assert [each["id"] for each in cloud.admin.get(f"/routers/{id}/l3-agents")] == [agents[statuses.index(201)]]


def test_a_deleted_network_is_scheduled_nowhere(cloud, race):
    host = cloud.join("a")
    hosted = f"/agents/{host.agent('DHCP agent')['id']}/dhcp-networks"
    for _ in range(ROUNDS):
        id = cloud.admin.create("networks")["id"]

        assert race(("DELETE", f"/networks/{id}"), ("POST", hosted, {"network_id": id})) in ([204, 201], [204, 404])
    assert cloud.admin.get(hosted) == cloud.admin.get("/ports") == cloud.rows(tables.workloads) == []


def test_a_replaced_leader_cannot_write(cloud):
    database, (state,) = cloud.server.database, cloud.rows(tables.fleet_state)

    async def write_as_leader(reason):
        leader_epoch.set(state["leader_epoch"])
        await database.write(lambda tx: events.record(tx, "test", reason))

    cloud.call(write_as_leader("in office"))
    cloud.call(
        database.write(lambda tx: tx.update(tables.fleet_state, state, {"leader_epoch": state["leader_epoch"] + 1}))
    )

    with pytest.raises(Deposed):
        cloud.call(write_as_leader("thawed"))
    assert cloud.events("test") == ["in office"]
