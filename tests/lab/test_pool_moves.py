import json
import signal
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from netmuster.client.waiting import wait_for
from tests.support.farm import WEB, Farm

pytestmark = pytest.mark.slow

STREAMS = sys.executable, "-P", WEB[2].with_name("streams.py")
HELD = 5


def balance(site, stack, member, address, back, front):
    """A TCP pool on host1, whose member sends back what it gets."""
    stack.enter_context(site.background(member, *STREAMS, "echo", 7000))
    wait_for(lambda: ":7000 " in site.out(member, "ss", "-Hltn"), "the member to listen")
    pool = site.api.create(
        "lb/pools", name="db", subnet_id=back["subnet"]["id"], protocol="TCP", lb_method="ROUND_ROBIN"
    )
    common = {"pool_id": pool["id"], "protocol_port": 7000}
    site.api.create("lb/members", address=address, **common)
    site.relocate("move", "host1", resource_id=pool["id"])
    vip = site.api.create("lb/vips", subnet_id=front["subnet"]["id"], protocol="TCP", **common)
    site.settle()
    return pool, vip


@contextmanager
def calling(site, client, address):
    """Yields a dictionary, which has the outcomes after the block."""
    outcomes = {}
    with (
        tempfile.NamedTemporaryFile("w") as log,
        site.background(client, *STREAMS, "call", address, 7000, HELD, output=log) as process,
    ):
        wait_for(lambda: "ready" in Path(log.name).read_text(), "the connections")
        yield outcomes
        process.send_signal(signal.SIGINT)
        wait_for(lambda: "waits" in Path(log.name).read_text(), "the client to stop")
        report = json.loads(Path(log.name).read_text().splitlines()[-1])
    print(client, report)
    outcomes |= report["outcomes"]
    assert outcomes.pop("short")


def begin(site, kind, host, **more):
    return site.api.create("relocations", kind=kind, host_id=site.host(host)["id"], **more)["id"]


def await_words(site, id, words):
    wait_for(lambda: words in (site.api.show("relocations", id)["status_description"] or ""), repr(words))


def await_end(site, id):
    wait_for(lambda: site.api.show("relocations", id)["status"] == "DONE", "the end")
    site.settle()


def test_a_drain_keeps_connections_on_every_kind_of_path_and_through_restarts(site):
    public, near, far = site.public_network(), site.network("10.1.0.0/24"), site.network("10.2.0.0/24")
    six = site.network("fd00:6::/64", ipv6_ra_mode="slaac", ipv6_address_mode="slaac")
    site.router(near, far, six, gateway=public, on="host3")
    site.guest("client6", "host1", six)
    places = {"routed": ("host1", far), "beside": ("host3", near), "member6": ("host2", six)}
    routed, beside, sixth = (site.guest(name, *place) for name, place in places.items())
    with ExitStack() as stack:
        _, on_wire = balance(site, stack, "routed", routed, near, public)
        _, inner = balance(site, stack, "beside", beside, near, near)
        _, by_six = balance(site, stack, "member6", sixth, six, six)
        floating = site.api.create("floatingips", floating_network_id=public["id"], port_id=inner["port_id"])
        site.settle()
        calls = [
            ("outside", on_wire["address"]),
            ("outside", floating["floating_ip_address"]),
            ("client6", by_six["address"]),
        ]
        with ExitStack() as clients:
            outcomes = [clients.enter_context(calling(site, *each)) for each in calls]
            drain = begin(site, "drain", "host1", at_once=2)
            all_held = ", ".join([f"{2 * HELD} connections of pool db on host1"] * 3)
            await_words(site, drain, all_held)
            assert {site.where({"id": it["pool_id"]}) for it in (on_wire, inner, by_six)}.isdisjoint(["host1"])
            left = "host1", "ip", "netns", "exec", f"qlbaas-{on_wire['pool_id']}"
            assert "chain strays" in site.out(*left, "nft", "list", "ruleset")

            machines = "server", "host1", site.where({"id": inner["pool_id"]})
            for name in machines:
                site.fault(name, "kill")
            for name in machines:
                site.restart(name)
            site.heal("server")
            await_words(site, drain, all_held)

        assert outcomes == [{"busy": HELD, "idle": HELD}] * 3
        await_end(site, drain)

    assert site.namespaces("host1") == []
    assert not [name for name in site.links("host1") if name.startswith("lbh")]
    for pool_id in (it["pool_id"] for it in (on_wire, inner, by_six)):
        inside = site.where({"id": pool_id}), "ip", "netns", "exec", f"qlbaas-{pool_id}"
        assert "netdev" not in site.out(*inside, "nft", "list", "tables")
        assert site.out(*inside, "ip", "neighbour", "show", "nud", "permanent") == ""


def test_the_limit_closes_what_is_left_and_either_host_may_die(site):
    network = site.network()
    site.guest("client", "host3", network)
    with ExitStack() as stack:
        pool, vip = balance(site, stack, "member", site.guest("member", "host3", network), network, network)

        def established():
            return len(site.out("client", "ss", "-Htn", "state", "established", "state", "fin-wait-1").splitlines())

        with calling(site, "client", vip["address"]) as outcomes:
            move = begin(site, "move", "host2", resource_id=pool["id"])
            await_words(site, move, f"{2 * HELD} connections")
            site.run("server", "netmuster", "move", pool["id"], "--to", "host2", "--grace-time", 0)
            wait_for(lambda: established() < HELD, "even the idle clients to have been told")
        assert {kind.partition(":")[0] for kind in outcomes} == {"busy", "idle"}
        assert outcomes.keys().isdisjoint(["busy", "idle"])

        # Its new host dies, and it returns to the one that has its connections.
        site.await_calm()
        with calling(site, "client", vip["address"]) as outcomes:
            drain = begin(site, "drain", "host2")
            await_words(site, drain, f"{2 * HELD} connections")
            assert site.where(pool) == "host1"
            site.fault("host1", "power-off")
            wait_for(lambda: site.where(pool) == "host3", "the drain to move it on")
            await_words(site, drain, "on host2")
        assert (outcomes["busy"], outcomes["idle"]) == (HELD, HELD)
        await_end(site, drain)

        # Its old host dies, and the move waits no longer.
        site.heal("host1")
        site.api.update("hosts", site.host("host2")["id"], cordoned=False)
        site.await_calm()
        with site.background("client", *STREAMS, "call", vip["address"], 7000, HELD):
            wait_for(lambda: established() >= 2 * HELD, "the connections")
            move = begin(site, "move", "host1", resource_id=pool["id"])
            await_words(site, move, "connections")
            site.fault("host3", "cut-underlay")
            wait_for(lambda: site.api.show("relocations", move)["status"] == "DONE", "the end")
            wait_for(lambda: site.standby(pool) == "host2", "a new standby")


def test_an_http_pool_moves_with_its_sessions_and_health_and_fails_no_request(start_site, tmp_path):
    with Farm(site := start_site(hosts=2)) as farm:
        farm.serve("a")
        farm.serve("b")
        farm.balance(session_persistence={"type": "APP_COOKIE", "cookie_name": "session"})
        sessions = dict(farm.ask(path="/login", count=2))

        def move():
            site.relocate("move", {"host1": "host2", "host2": "host1"}[farm.host], resource_id=farm.pool["id"])
            site.settle()

        with (
            (outcomes := tmp_path / "outcomes").open("w") as log,
            site.background("client", *WEB, "load", farm.vip["address"], output=log) as load,
        ):
            wait_for(lambda: farm.stats["total_connections"] > 2, "traffic")
            move()  # It ends, though the client would keep a connection for ever.
            load.send_signal(signal.SIGINT)
            wait_for(lambda: not load.is_running(), "the client to stop")
        assert list(Counter(outcomes.read_text().splitlines())) == ["200"]
        assert {name: farm.answers(cookie) for name, cookie in sessions.items()} == {"a": "aaaa", "b": "bbbb"}

        monitor = farm.watch("HTTP", url_path="/health")
        site.run("a", "touch", "/run/a.sick")
        farm.await_status("a", "INACTIVE")
        farm.change("health_monitors", monitor, delay=600)
        site.run("a", "rm", "/run/a.sick")  # So the new host cannot find out by itself.
        move()
        assert farm.answers() == "bbbb"

        farm.change("health_monitors", monitor, delay=1)
        farm.await_status("a", "ACTIVE")
