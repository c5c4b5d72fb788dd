"""Who may link, and what a linked host may say."""

import threading

import pytest

from netmuster.agent.runtime.identity import Identity
from netmuster.agent.runtime.link import Rejected
from netmuster.client.waiting import wait_for
from netmuster.model.join_token import JoinToken
from netmuster.model.link import Applied, Status
from netmuster.server.fleet import enrolment
from netmuster.server.store import tables
from tests.support.raw_link import raw_link


def refusal(cloud, name, **options):
    before = cloud.admin.get("/hosts?fields=id")
    with pytest.raises(Rejected) as refused:
        cloud.new_host(name, **options).start()
    assert cloud.admin.get("/hosts?fields=id") == before
    return str(refused.value)


@pytest.mark.parametrize("asked", [{}, {"uses": 2}])
def test_a_token_has_one_use_unless_more_are_asked_for(shared_cloud, asked):
    token, uses = shared_cloud.admin.create("join_tokens", asked), asked.get("uses", 1)

    hosts = [shared_cloud.new_host(f"use{n}of{uses}", token=token["token"]).start() for n in range(uses)]

    assert "already been used" in refusal(shared_cloud, "late", token=token["token"])
    assert not shared_cloud.admin.get(f"/hosts/{hosts[0].id}")["member"]
    assert shared_cloud.admin.get(f"/join_tokens/{token['id']}") == token | {
        "token": None,
        "used": uses,
        "state": "spent",
    }
    assert JoinToken.parse(token["token"]).secret not in str(shared_cloud.rows(tables.join_tokens))


def test_a_token_lasts_an_hour(cloud):
    cloud.start(token={"expiration": 10**5})
    token = cloud.admin.create("join_tokens", uses=2)["token"]

    cloud.advance(3500)
    early = cloud.new_host("early", token=token).start()
    cloud.advance(101)

    assert "expired" in refusal(cloud, "late", token=token)
    early.die()
    cloud.new_host("early", token=token, identity=early.identity).start()  # As from a unit file that keeps --join.


def test_a_revoked_token_or_none(shared_cloud):
    token = shared_cloud.admin.create("join_tokens")
    shared_cloud.admin.delete("join_tokens", token["id"])

    assert "revoked" in refusal(shared_cloud, "revoked", token=token["token"])
    assert "--join" in refusal(shared_cloud, "stranger")


def test_a_known_id_with_another_key(shared_cloud):
    host = shared_cloud.join("keyed")

    assert "another key" in refusal(shared_cloud, "keyed", identity=Identity(host.id, Identity.new().private_key))
    assert shared_cloud.admin.get(f"/hosts/{host.id}")["in_sync"]


def test_a_name_clash_does_not_spend_the_token(shared_cloud):
    shared_cloud.join("twin")
    token = shared_cloud.admin.create("join_tokens")["token"]

    assert "Another host is named twin" in refusal(shared_cloud, "twin", token=token)
    assert shared_cloud.new_host("other twin", token=token).start().is_running


def test_a_retired_host_is_cut_off_and_needs_a_new_token(shared_cloud):
    host = shared_cloud.join("retired")

    shared_cloud.admin.delete("hosts", host.id)

    wait_for(lambda: not host.is_running, "the link to end")
    assert shared_cloud.admin.get("/agents?host=retired") == shared_cloud.admin.get(f"/agents?id={host.id}") == []
    assert "retired" in refusal(shared_cloud, "retired", identity=host.identity)
    assert shared_cloud.join("retired", identity=host.identity).is_running


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"signature": bytes(64)}, "signature"),
        ({"public_key": b"short"}, "signature"),
        ({"version": 99}, "version"),
        ({"host_id": "junk"}, "cannot read"),
    ],
)
def test_a_bad_hello(shared_cloud, changes, cause):
    host = shared_cloud.new_host("bad", token=shared_cloud.admin.create("join_tokens")["token"])

    with raw_link(shared_cloud, host, **changes) as raw:
        assert cause in raw.receive().reason
    assert shared_cloud.admin.get("/hosts?name=bad") == []


def test_a_host_that_tires_of_waiting_its_turn_is_not_enrolled_only_to_die(cloud, monkeypatch):
    host, has_gone = cloud.new_host("a", token=cloud.admin.create("join_tokens")["token"]), threading.Event()
    monkeypatch.setattr(enrolment, "holds_work", lambda tx, host_id: not has_gone.wait(30))
    with raw_link(cloud, host):
        pass
    has_gone.set()

    host.start()

    assert [row["connection"] for row in cloud.rows(tables.nsdb_hosts)] == [1]
    assert cloud.events("death") == []


def test_a_host_reports_only_on_its_own_ports_at_their_present_epoch(cloud):
    cloud.join("other")
    host = cloud.join("a")
    host.die()
    network = cloud.admin.create("networks")
    for name, bound in [("own", "a"), ("stale", "a"), ("foreign", "other")]:
        cloud.admin.create("ports", {"binding:host_id": bound}, name=name, network_id=network["id"])
    cloud.settle()
    rows = cloud.rows(tables.ports)
    statuses = tuple(Status("port", row["id"], row["epoch"] - (row["name"] == "stale"), "ERROR") for row in rows)

    with raw_link(cloud, host) as raw:
        _, snapshot = raw.receive(), raw.receive()
        raw.send(Applied(snapshot.revision, statuses))
        wait_for(lambda: cloud.admin.get("/ports?status=ERROR"), "the report")

    found = {port["name"]: port["status"] for port in cloud.admin.get("/ports")}
    assert found == {"own": "ERROR", "stale": "DOWN", "foreign": "ACTIVE"}
