import signal
from collections import Counter

import psutil
import pytest

from netmuster.client.waiting import wait_for
from tests.support.farm import WEB, Farm

pytestmark = pytest.mark.slow


@pytest.fixture
def farm(start_site):
    with Farm(start_site(hosts=2)) as farm:
        farm.serve("a")
        farm.serve("b")
        yield farm


def test_each_balancing_method(farm):
    farm.balance("TCP")
    assert farm.answers() == "aabb"
    farm.change("members", farm.members["a"], weight=3)
    assert farm.answers(count=8) == "aaaaaabb"
    farm.change("members", farm.members["a"], weight=1)

    farm.change("pools", farm.pool, lb_method="SOURCE_IP")
    assert farm.answers() in ("aaaa", "bbbb")

    farm.change("pools", farm.pool, lb_method="LEAST_CONNECTIONS")
    hold = f"import socket, time; held = socket.create_connection(('{farm.vip['address']}', 80)); time.sleep(60)"
    with farm.site.background("client", WEB[0], "-c", hold):
        (busy,) = wait_for(lambda: [it for it in "ab" if farm.site.out(it, "ss", "-Htn", "state", "established")], "it")
        for _ in range(3):
            wait_for(lambda: farm.stats["active_connections"] == 1, "only the held connection to be open")
            assert farm.answers(count=1) == {"a": "b", "b": "a"}[busy]


def test_each_persistence_type_also_across_a_reload(farm):
    farm.balance()
    for n, persistence in enumerate([{"type": "SOURCE_IP"}, {"type": "HTTP_COOKIE"}]):
        farm.change("vips", farm.vip, session_persistence=persistence)
        ((first, *cookie),) = farm.ask(count=1)
        assert bool(cookie) == bool(n)
        assert farm.answers(*cookie) == first * 4
    assert farm.answers() == "aabb"

    farm.change("vips", farm.vip, session_persistence={"type": "APP_COOKIE", "cookie_name": "session"})
    sessions = dict(farm.ask(path="/login", count=2))
    assert {name: farm.answers(cookie) for name, cookie in sessions.items()} == {"a": "aaaa", "b": "bbbb"}
    farm.change("vips", farm.vip, connection_limit=100)
    assert {name: farm.answers(cookie) for name, cookie in sessions.items()} == {"a": "aaaa", "b": "bbbb"}


@pytest.mark.parametrize("type", ["PING", "TCP", "HTTP", "HTTPS"])
def test_each_monitor_type_takes_out_a_stopped_member(farm, type):
    certificate = [farm.site.lab.layout.path("server", "server.pem")] if type == "HTTPS" else []
    for name in "ab" if certificate else "":
        farm.stop(name)
        farm.serve(name, *certificate)
    farm.balance("HTTPS" if certificate else "HTTP")
    farm.watch(type)

    farm.stop("a")
    farm.await_status("a", "INACTIVE")
    # A check that was under way at the stop fails in other words, and the next one replaces them.
    stopped = farm.members["a"]["id"]
    wait_for(lambda: "Layer4" in farm.api.show("lb/members", stopped)["status_description"], "the cause to be given")
    farm.await_status("b", "ACTIVE")
    assert certificate or farm.answers() == "bbbb"

    farm.serve("a", *certificate)
    farm.await_status("a", "ACTIVE")


def test_a_sick_member_stays_out_across_a_reload_and_a_path_is_only_a_path(farm, tmp_path):
    farm.stop("b")
    with (tmp_path / "paths").open("w") as paths:
        farm.serve("b", output=paths)
    farm.balance()
    farm.watch("TCP")
    monitor = farm.watch("HTTP", url_path="/health?a='${HOME} #\n\\", expected_codes="200-204, 301")
    wait_for(lambda: "/health?a=%27$%7BHOME%7D%20%23%0A%5C\n" in (tmp_path / "paths").read_text(), "the check")

    farm.site.run("a", "touch", "/run/a.sick")
    farm.await_status("a", "INACTIVE")
    farm.change("health_monitors", monitor, delay=600)
    assert farm.answers() == "bbbb"

    farm.change("health_monitors", monitor, admin_state_up=False)
    farm.await_status("a", "ACTIVE")
    assert farm.answers() == "aabb"

    farm.change("health_monitors", monitor, admin_state_up=True, delay=1, url_path="/strict")
    farm.await_status("b", "INACTIVE")
    farm.change("health_monitors", monitor, http_version=1.1, domain_name="shop.test")
    farm.await_status("b", "ACTIVE")


def test_reloads_and_agent_restarts_drop_nothing_and_stats_only_rise(farm, tmp_path):
    farm.balance()
    outcomes = tmp_path / "outcomes"
    with (
        outcomes.open("w") as log,
        farm.site.background("client", *WEB, "load", farm.vip["address"], output=log) as load,
    ):
        wait_for(lambda: farm.stats["total_connections"], "traffic")
        totals = []
        for weight in range(2, 12):
            farm.change("members", farm.members["a"], weight=weight)
            totals.append(farm.stats["total_connections"])
        (pid,) = wait_for(lambda: len(pids := farm.site.pids(farm.host, "haproxy")) == 1 and pids, "one haproxy")
        farm.site.fault(farm.host, "kill")
        farm.site.heal(farm.host)
        assert farm.site.pids(farm.host, "haproxy") == [pid]
        load.send_signal(signal.SIGINT)
        wait_for(lambda: not load.is_running(), "the client to stop")

    assert list(Counter(outcomes.read_text().splitlines())) == ["200"]
    assert totals == sorted(totals)
    before = farm.stats
    assert min(before["bytes_in"], before["bytes_out"]) > 0

    psutil.Process(pid).kill()
    wait_for(lambda: farm.site.pids(farm.host, "haproxy") not in ([], [pid]), "haproxy to be started again")
    assert len(farm.ask()) == 4
    wait_for(lambda: farm.stats["total_connections"] >= before["total_connections"] + 4, "the count to go on")


def test_a_vip_on_a_physical_network_and_nothing_left_after_the_pool(farm):
    site = farm.site
    farm.balance(subnet_id=site.public_network()["subnet"]["id"])
    host = farm.host
    assert farm.answers(client="outside") == "aabb"

    farm.change("members", farm.members["a"], admin_state_up=False)
    assert farm.answers(client="outside") == "bbbb"
    farm.change("vips", farm.vip, admin_state_up=False)
    assert site.pids(host, "haproxy") == []
    assert site.api.show("lb/vips", farm.vip["id"])["status"] == "INACTIVE"
    farm.change("vips", farm.vip, admin_state_up=True)

    site.api.delete("lb/vips", farm.vip["id"])
    site.api.delete("lb/pools", farm.pool["id"])
    site.settle()
    assert site.pids(host, "haproxy") == []
    assert not [name for name in [*site.namespaces(host), *site.links(host)] if name.startswith(("qlbaas", "lbh"))]


def test_a_routed_member_is_reached_from_the_pool_s_own_subnet(site):
    front, back, far = (site.network(f"10.{n}.0.0/24") for n in (1, 2, 3))
    site.router(back, far)
    site.guest("client", "host1", front)
    member = site.guest("member", "host2", far)
    pool = site.api.create("lb/pools", subnet_id=back["subnet"]["id"], protocol="TCP", lb_method="ROUND_ROBIN")
    site.api.create("lb/members", pool_id=pool["id"], address=member, protocol_port=7000)
    vip = site.api.create(
        "lb/vips", pool_id=pool["id"], subnet_id=front["subnet"]["id"], protocol="TCP", protocol_port=7000
    )

    assert site.seen_as("client", "member", vip["address"]).startswith("10.2.0.")
