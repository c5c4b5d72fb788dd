"""Several servers on one PostgreSQL, and the loss of each part."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
import requests

from netmuster.client.api import Refusal, Unreachable
from netmuster.client.waiting import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def site(start_site):
    """Two servers. The first leads, and `site.api` calls the second."""
    site = start_site(servers=2)
    site.api = site.lab.api_of("server2")
    assert leader(site) == 0
    return site


def leader(site):
    servers = site.api.call("GET", "/status")["status"]["servers"]
    return next((n for n, server in enumerate(servers) if server["leader"] and server["present"]), None)


def routers_on_host1(site, count):
    public = site.public_network()
    routers = [site.router(gateway=public, on="host1") for _ in range(count)]
    site.await_calm()
    address = routers[0]["external_gateway_info"]["external_fixed_ips"][0]["ip_address"]
    site.await_reach("outside", address)
    return routers, address


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_losing_the_leader_loses_no_write_and_no_host(site, fault):
    _, address = routers_on_host1(site, 1)
    first, acknowledged, is_over = site.lab.api_of("server"), [], Event()
    last_event = site.api.list("events")[-1]["id"]

    def write():
        while not is_over.is_set():
            try:
                acknowledged.append(first.create("networks")["id"])
            except (Refusal, Unreachable):
                is_over.wait(0.1)

    with site.pinging("outside", address) as lost, ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            wait_for(lambda: len(acknowledged) > 5, "some writes")
            site.fault("server", fault)
            wait_for(lambda: leader(site) == 1, "the second server to lead")
            site.router(site.network())
            site.await_calm()
        finally:
            is_over.set()
            site.heal("server")
        writing.result()
        site.await_calm()

    assert (lost, leader(site)) == ([], 1)
    assert {network["id"] for network in site.api.list("networks")} >= set(acknowledged)
    since = site.api.list("events", after=last_event)
    assert [it["message"] for it in since if it["kind"] == "death" or "moved from" in it["message"]] == []


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_the_next_leader_finishes_a_drain(site, fault):
    routers, _ = routers_on_host1(site, 6)
    id = site.api.create("relocations", kind="drain", host_id=site.host("host1")["id"], at_once=1)["id"]
    site.fault("server", fault)
    assert site.api.show("relocations", id)["status"] != "DONE"

    wait_for(lambda: site.api.show("relocations", id)["status"] == "DONE", "the drain", 90, 0.1)
    site.heal("server")
    site.await_calm()

    assert site.namespaces("host1") == []
    assert len([it for it in site.api.list("events", kind="move") if "drained" in it["message"]]) == len(routers)


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_the_next_leader_finishes_a_failover(site, fault):
    (router,), address = routers_on_host1(site, 1)

    site.fault("host1", "power-off")
    site.fault("server", fault)

    wait_for(lambda: site.where(router) != "host1", "the takeover", 60)
    site.await_reach("outside", address)
    successor = site.where(router)
    site.restart("host1")
    site.heal("server")
    site.await_calm()
    assert (site.where(router), site.owners("outside", "198.18.0.1", address)) == (successor, [1])


def test_without_the_database_traffic_flows_and_the_api_says_when_to_try_again(site):
    (router,), address = routers_on_host1(site, 1)

    def readiness():
        reply = requests.get(f"{site.api.url}/readyz", timeout=30)
        return reply.status_code, "Retry-After" in reply.headers

    with site.pinging("outside", address) as lost:
        site.fault("database", "power-off")
        with pytest.raises(Refusal) as refusal:
            site.api.create("networks")
        assert (refusal.value.status, readiness()) == (503, (503, True))
        site.heal("database")
        wait_for(lambda: readiness() == (200, False), "the second server")
        site.router(site.network())
        site.await_calm()

    assert (lost, site.where(router), site.api.list("events", kind="death")) == ([], "host1", [])
