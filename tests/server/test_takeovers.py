"""What the server gives standbys beforehand, and what it makes of what they have done. Hosts are simulated."""

import time
from dataclasses import replace

import pytest
from msgspec import structs

from netmuster.client.waiting import wait_for
from netmuster.extensions.server.transaction import timestamp
from netmuster.model.grants import Grant, Panel, Standby, Witness
from netmuster.model.wanted import Port, Release
from netmuster.server.link import reception
from netmuster.server.store.tables import ports

pytestmark = pytest.mark.slow


@pytest.fixture
def edge(cloud):
    """A router on a, with its standby on c."""
    hosts = [cloud.join(name, zone=zone) for name, zone in (("a", "x"), ("b", "x"), ("c", "y"))]
    (router,) = cloud.routers(1)
    cloud.await_calm()
    assert cloud.assignments(router) == {"a": "c"}
    return router, *hosts


def port_of(host):
    (port,) = host.wanted(Port).values()
    return port


def reboot(host):
    host.stop()
    host.simulated.host.takeovers.taken = ()
    host.simulated._machine += " again"
    host.simulated.link.report(replace(host.simulated.report(), applied=None))


def test_a_standby_is_told_whom_to_ask_and_its_witnesses_whom_to_answer(cloud, edge):
    _, a, b, c = edge

    assert [grant.claims for grant in c.wanted(Grant).values()] == [(port_of(a).token,)]
    assert a.wanted(Grant) == b.wanted(Grant) == {}
    assert {(it.host_id, it.of) for it in c.wanted(Witness).values()} == {(b.id, a.id), (c.id, a.id)}
    assert set(c.wanted(Panel)[c.id].host_ids) == {a.id, b.id}
    assert b.wanted(Standby).keys() == {c.id}
    c.die()
    wait_for(lambda: not b.wanted(Standby), "b to hear that c may be out of date")


def test_a_takeover_is_kept_and_gets_a_new_standby(cloud, edge):
    router, a, _, c = edge
    token, old = port_of(c).token, port_of(a).token
    a.die()

    assert c.takes_over_from(a)

    wait_for(lambda: cloud.assignments(router) == {"c": "b"}, "the server to follow")
    cloud.settle()
    assert (port_of(c).token, port_of(c).claims, c.simulated.host.takeovers.taken) == (token, (old,), ())
    assert "from a to c, as it was the standby, and took over when a stopped answering" in cloud.events("move")[-1]
    assert [port["status"] for port in cloud.rows(ports)] == ["ACTIVE"]


def test_one_made_with_no_server_is_recorded_with_its_true_time_even_under_the_brake(cloud, edge):
    router, a, b, c = edge
    cloud.stop()
    for host in (a, b, c):
        host.stop()
    c.takes_over_from(a)
    takeovers = c.simulated.host.takeovers
    takeovers.taken = tuple(structs.replace(it, at=it.at - 3600) for it in takeovers.taken)
    c.simulated.link.report(c.simulated.report())
    before = timestamp(time.time() - 3660)

    cloud.start(default={"agent_down_time": 600})
    wait_for(lambda: cloud.status()["brake"], "the server to lead, and so to set the brake")
    c.start()

    assert cloud.status()["brake"]
    assert list(cloud.assignments(router)) == ["c"]
    moved_at = cloud.admin.get("/events?kind=move")[-1]["created_at"]
    assert before < moved_at <= timestamp(time.time() - 3600)
    assert cloud.admin.get(f"/explanations?resource={router['id']}")[0]["placements"][0]["since"] == moved_at


def test_a_standby_that_was_replaced_is_claimed_from_and_its_takeover_comes_to_nothing(cloud, edge):
    router, a, _, c = edge
    old_owner, old_standby = port_of(a).token, port_of(c).token
    c.die()
    cloud.admin.update("hosts", c.id, cordoned=True)
    wait_for(lambda: cloud.assignments(router) == {"a": "b"}, "another standby")
    wait_for(lambda: port_of(a).claims == (old_standby,), "the claim")
    assert port_of(a).token != old_owner

    assert c.takes_over_from(a)
    c.start()

    assert (c.wanted(Port), c.simulated.host.takeovers.taken) == ({}, ())
    assert cloud.assignments(router) == {"a": "b"}
    wait_for(lambda: not port_of(a).claims and not c.wanted(Release), "the confirmation")


def test_a_takeover_on_an_earlier_grant_of_the_same_standby_is_not_kept(cloud, edge, monkeypatch):
    monkeypatch.setattr(reception, "_LONGEST_WAIT_SECONDS", 0)
    router, a, _, c = edge
    c.die()
    c.takes_over_from(a)
    reboot(a)
    a.start()

    c.start()

    assert cloud.assignments(router) == {"a": "c"}
    assert (port_of(c).standby_for, c.simulated.host.takeovers.taken) == (a.id, ())


@pytest.mark.parametrize("counts_as_dead", [False, True])
def test_an_owner_that_reboots_with_the_server_waits_for_its_standby_s_word(cloud, edge, counts_as_dead):
    router, a, b, c = edge
    if counts_as_dead:
        c.die()
    cloud.stop()
    c.stop()
    reboot(a)
    c.takes_over_from(a)
    cloud.start(default={"agent_down_time": 600})

    a.begin_linking()
    wait_for(lambda: b.id in [it["id"] for it in cloud.admin.get("/hosts?in_sync=true")], "another host to be let in")
    assert not a.simulated.welcomed.is_set()
    c.start()

    cloud.await_calm()
    assert list(cloud.assignments(router)) == ["c"]


def test_hosts_that_all_reboot_with_the_server_do_not_wait_for_each_other(cloud):
    hosts = [cloud.join(name) for name in "ab"]
    routers = cloud.routers(2)
    cloud.await_calm()
    before = [cloud.assignments(router) for router in routers]
    cloud.stop()
    for host in hosts:
        reboot(host)
    cloud.start(default={"agent_down_time": 600})

    for host in hosts:
        host.begin_linking()

    wait_for(lambda: all(host.simulated.welcomed.is_set() for host in hosts), "both to be let in", timeout=15)
    assert [cloud.assignments(router) for router in routers] == before


def test_a_standby_s_reboot_frees_an_owner_that_it_may_have_silenced(cloud, edge):
    _, a, _, c = edge
    claimed = port_of(a).token

    reboot(c)
    c.start()

    assert port_of(a).token != claimed


def test_the_target_of_a_move_gets_no_grant_where_failover_is_off(cloud):
    cloud.start(default={"allow_automatic_l3agent_failover": False})
    a, b = (cloud.join(name) for name in "ab")
    (router,) = cloud.routers(1)
    cloud.settle()
    a.simulated.link.on_update = lambda update: None  # So that the move gets no further.

    cloud.admin.create("relocations", kind="move", resource_id=router["id"], host_id=b.id)

    wait_for(lambda: b.wanted(Port), "the target to stand by")
    assert b.wanted(Grant) == {}
    assert not b.takes_over_from(a)


def test_a_standby_that_is_not_built_takes_nothing(edge):
    _, a, _, c = edge
    link = c.simulated.link
    failing = {key: structs.replace(status, state="ERROR") for key, status in link.latest.statuses.items()}
    link.latest = replace(link.latest, statuses=failing)

    assert not c.takes_over_from(a)


def test_an_address_is_held_back_for_a_standby_that_could_still_raise_it(cloud, edge):
    router, _, _, c = edge
    gateway = cloud.admin.get(f"/routers/{router['id']}")["external_gateway_info"]
    wish = {"port": {"network_id": gateway["network_id"], "fixed_ips": gateway["external_fixed_ips"]}}
    c.die()

    cloud.admin.delete("routers", router["id"])
    cloud.settle()

    cloud.admin.expect(409, "POST", "/ports", wish)
    c.start()
    cloud.admin.expect(201, "POST", "/ports", wish)


def test_a_new_holder_of_an_address_claims_the_token_that_a_silent_owner_really_has(cloud, edge):
    router, a, b, c = edge
    gateway, held = cloud.admin.get(f"/routers/{router['id']}")["external_gateway_info"], port_of(a).token
    a.die()
    cloud.admin.update("hosts", c.id, cordoned=True)
    wait_for(lambda: cloud.assignments(router) == {"a": "b"}, "a new standby, and so a token that a has not heard of")
    cloud.admin.delete("routers", router["id"])
    cloud.settle()

    cloud.admin.create("routers", external_gateway_info=gateway)

    cloud.settle()
    assert held in port_of(b).claims
