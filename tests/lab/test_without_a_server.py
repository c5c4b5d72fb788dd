"""Failover that the hosts make by themselves, judged from packets."""

import sys
import time

import pytest

from netmuster.client.waiting import wait_for
from netmuster.extensions.server.transaction import timestamp
from netmuster.lab.layout import underlay_address
from netmuster.lab.traffic import fetch, serve_name
from netmuster.model.names import PEER_PORT
from tests.lab.test_failover import OUTSIDE, Edge

pytestmark = pytest.mark.slow

_BABBLE = f"""
import os, socket, sys
wire = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
for size in range(1500):
    wire.sendto(os.urandom(size), (sys.argv[1], {PEER_PORT}))
"""


def is_serving(site, host):
    """Whether any of its routers' links is up."""
    return any(name.startswith("qrh") and "UP" in link["flags"] for name, link in site.links(host).items())


def moves(site):
    return [it["message"] for it in site.api.list("events", kind="move") if "moved from" in it["message"]]


def test_the_machine_with_the_only_server_and_a_router_loses_power_and_comes_back(start_site):
    site = start_site("[DEFAULT]\nagent_down_time = 30\n", hosts=2)
    layout, networks = site.lab.layout, [site.network(f"10.{n}.0.0/24") for n in (1, 2)]
    layout.path("beside.conf").write_text(
        f"[DEFAULT]\nhost = beside\n[vxlan]\nlocal_ip = {underlay_address('server')}\n"
    )
    token = site.api.create("join_tokens", admit=True)["token"]

    def start_agent_beside_the_server():
        options = ["--state-dir", layout.path("beside"), "--config-file", layout.path("beside.conf"), "--join", token]
        with layout.path("beside.log").open("ab") as log:
            site.lab.machine("server").spawn(
                [sys.executable, "-P", "-m", "netmuster", "agent", *map(str, options)], log
            )

    start_agent_beside_the_server()
    wait_for(lambda: site.api.list("hosts", name="beside", in_sync=True), "the third host")
    router = site.router(*networks, on="beside")
    _, far = (site.guest(f"on-{host}", host, network) for host, network in zip(layout.hosts, networks, strict=True))
    site.await_calm()
    standby = site.standby(router)
    site.await_reach("on-host1", far)

    site.fault("server", "power-off")
    site.await_reach("on-host1", far)

    with site.traffic("on-host1", "gaps", 0.01, far) as seen:
        site.fault(standby, "kill")  # So that the old owner links first, and only the record tells of the takeover.
        site.restart("server")
        site.lab.wait_for_server("server")
        start_agent_beside_the_server()
        wait_for(lambda: "Waiting for" in layout.path("server.log").read_text(), "the old owner to be kept waiting")
        site.restart(standby)
        site.await_calm()
    assert (seen["duplicates"], seen["lost"] <= 1) == (0, True)  # The last ping may still be on its way.
    assert site.where(router) == standby
    takeover = f"({underlay_address('server')}), as it has stopped answering: "
    (line,) = (it for it in layout.path(f"{standby}.log").read_text().splitlines() if takeover in it)
    assert f"router {router['id']}" in line
    assert site.standby(router)
    (move,) = (it for it in site.api.list("events", kind="move", resource_id=router["id"]) if it["from_host"])
    assert "took over when beside stopped answering" in move["message"]
    assert "takeovers.json" not in site.out(standby, "ls", "/run/netmuster")


def test_a_router_a_pool_and_dhcp_move_with_the_server_and_its_database_dead(start_site):
    site = start_site(servers=2)
    edge = Edge(site)
    serve_name(site.lab, "guest")
    where = {"subnet_id": edge.network["subnet"]["id"], "protocol": "HTTP"}
    pool = site.api.create("lb/pools", lb_method="ROUND_ROBIN", **where)
    site.api.create("lb/members", pool_id=pool["id"], address=edge.inside, protocol_port=80)
    vip = site.api.create("lb/vips", pool_id=pool["id"], protocol_port=80, **where)
    site.await_calm()
    assert site.where(pool) == site.where(edge.network) == "host1"

    for name in ("database", "server", "server2", "host1"):
        site.fault(name, "power-off")

    site.await_reach("outside", edge.address)
    edge.await_one_owner()
    assert wait_for(lambda: fetch(site.lab, "guest", f"http://{vip['address']}/"), "the pool") == "guest"
    site.run("guest", "busybox", "udhcpc", "-fnq", "-i", "eth0", "-s", "/bin/true")
    for name in ("database", "server2", "server"):
        site.restart(name)
    site.lab.wait_for_server("server")
    wait_for(lambda: len(moves(site)) == 3, "the servers to learn of it")
    assert all("took over when host1" in each for each in moves(site))


def test_a_takeover_that_a_server_hears_of_while_its_database_is_dead_keeps_its_time(start_site):
    site = start_site(servers=2)
    edge = Edge(site)

    for name in ("database", "host1"):
        site.fault(name, "power-off")
    site.await_reach("outside", edge.address)
    taken_by = timestamp(time.time())
    wait_for(lambda: timestamp(time.time() - 1) > taken_by, "a time that could not be taken for that one")
    site.restart("database")
    site.lab.wait_for_server("server")

    wait_for(lambda: len(moves(site)) == 2, "the servers to record it")
    assert max(it["created_at"] for it in site.api.list("events", kind="move")) <= taken_by


def test_an_owner_that_was_cut_off_gives_way_when_it_is_back_and_took_nothing_meanwhile(site):
    edge = Edge(site)
    other = site.network("10.1.0.0/24", enable_dhcp=False)
    site.relocate("move", "host1", resource_id=(second := site.router(other, on="host2"))["id"])
    site.relocate("move", "host2", resource_id=second["id"])
    site.guest("neighbour", "host1", edge.network)
    site.await_calm()
    assert site.standby(second) == "host1"
    (backed,) = site.api.list("ports", device_id=second["id"])
    site.fault("server", "kill")

    site.fault("host1", "cut-underlay")
    wait_for(lambda: is_serving(site, "host2") and site.reaches("outside", edge.address), "the takeover")
    edge.await_one_owner()
    assert "UP" not in site.links("host1")[f"qrh{backed['id'][:11]}"]["flags"]

    site.restart("host1")
    wait_for(lambda: not is_serving(site, "host1"), "the old owner to hear of it")
    site.await_reach("neighbour", OUTSIDE)
    edge.await_one_owner()


def test_a_standby_that_was_replaced_cannot_win(start_site):
    site = start_site(hosts=4)
    edge = Edge(site)
    site.fault("host2", "cut-control")
    site.api.update("hosts", site.host("host2")["id"], cordoned=True)
    wait_for(lambda: site.standby(edge.router) not in (None, "host2"), "another standby")
    wait_for(
        lambda: site.api.list("explanations", resource=edge.router["id"])[0]["placements"][0]["standby_built"], "it"
    )
    heir = site.standby(edge.router)

    site.fault("server", "kill")
    site.fault("host1", "power-off")

    wait_for(lambda: is_serving(site, heir) and site.reaches("outside", edge.address), "the takeover")
    edge.await_one_owner()
    site.restart("server")
    site.lab.wait_for_server("server")
    site.heal("host2")
    wait_for(lambda: site.namespaces("host2") == [], "the old standby to let go")
    wait_for(lambda: site.where(edge.router) != "host1", "the successor to link, and tell of it")
    assert site.where(edge.router) == heir
    assert site.reaches("outside", edge.address)


def test_one_host_s_word_moves_nothing_and_nor_does_noise_on_its_port(site):
    edge = Edge(site)
    site.fault("server", "kill")
    rule = f"ip saddr {underlay_address('host1')} icmp type echo-reply counter drop"
    deaf = f"table ip deaf {{ chain input {{ type filter hook input priority 0; {rule}; }}; }}"

    site.run("host2", "nft", deaf)
    for host in ("host1", "host2", "host3"):
        site.run("host3", sys.executable, "-c", _BABBLE, underlay_address(host))

    def missed():
        return int(site.out("host2", "nft", "list", "table", "ip", "deaf").partition("packets ")[2].split()[0])

    wait_for(lambda: missed() > 15, "many misses")
    assert not is_serving(site, "host2")
    site.run("host3", "nft", deaf)
    wait_for(lambda: is_serving(site, "host2"), "the takeover, now that there is a witness")
    edge.await_one_owner()
    site.await_reach("outside", edge.address)
