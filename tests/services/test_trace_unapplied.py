"""A host that is behind is said to lack what was changed after it fell behind, and nothing else."""

import pytest

from netmuster.client.waiting import wait_for
from netmuster.server.fleet import host_states
from netmuster.server.store import journal
from tests.support.balancers import Octavia, listener, pool
from tests.support.tracing import Project, trace, with_two_hosts

pytestmark = pytest.mark.slow
PAIRS = [{"ip_address": "192.0.2.9"}]


@pytest.fixture
def own(cloud, monkeypatch):
    """Both hosts have all of it but a change to a bystander, and take nothing more."""
    monkeypatch.setattr(host_states, "_FEED_SECONDS", 600)  # As if everything happened within one second.
    own = Project(with_two_hosts(cloud), "shop")
    own.api.update("ports", own.db["id"], security_groups=[own.group({"protocol": "tcp"})])
    own.spare = own.guest("spare", own.back, security_groups=[own.group({"protocol": "tcp"})])
    own.closed = own.guest("closed", own.back, security_groups=[own.group()])
    bystanders = [own.guest("", own.front, host.name, security_groups=[]) for host in cloud.hosts]
    listeners = [listener(80, pool(member(own, own.db)))]
    own.balancer = Octavia(own.api).create("loadbalancers", vip_subnet_id=own.front["id"], listeners=listeners)
    cloud.settle()
    own.api.update("ports", own.db["id"], description="No host is told of this.")
    cloud.settle()
    for host, port in zip(cloud.hosts, bystanders, strict=True):
        monkeypatch.setattr(host.simulated.link, "on_update", (unread := []).append)
        own.api.update("ports", port["id"], allowed_address_pairs=PAIRS)
        wait_for(unread.copy, f"{host.name} to fall behind")
    return own


def member(own, port):
    return {"address": port["address"], "protocol_port": 80, "subnet_id": own.back["id"]}


def test_what_it_had_applied_a_moment_before_is_delivered(own):
    for end in ("db", own.balancer["vip_address"]):
        assert trace(own.api, "web", end, tcp=80)["verdict"] == "delivered"


def test_a_port_a_rule_and_a_load_balancer_that_changed_since_are_named(own):
    own.api.update("ports", own.spare["id"], allowed_address_pairs=PAIRS)
    rule = {"security_group_id": own.closed["security_groups"][0], "direction": "ingress", "protocol": "tcp"}
    rule = own.api.create("security-group-rules", rule)
    Octavia(own.api).create(f"pools/{own.balancer['pools'][0]['id']}/members", member(own, own.spare))

    for end, changed in ("spare", own.spare), ("closed", rule), (own.balancer["vip_address"], own.balancer):
        traced = trace(own.api, "web", end, tcp=80)
        assert (traced["hops"][-1]["step"], traced["decided_by"]["id"]) == ("change", changed["id"])


def test_the_journal_names_all_that_changed_or_nothing(cloud, monkeypatch):
    def read(question):
        return cloud.call(cloud.server.database.read(question))

    start = read(journal.head).task_id
    ids = {cloud.admin.create("networks")["id"] for _ in range(2)}
    assert read(lambda tx: journal.changed_after(tx, start)) >= ids

    with monkeypatch.context() as patch:
        patch.setattr(journal, "_MOST_CHANGES", 1)
        assert read(lambda tx: journal.changed_after(tx, start)) is None
    cloud.call(cloud.server.database.write(lambda tx: journal.prune(tx, start + 1)))
    assert read(lambda tx: journal.changed_after(tx, start)) is None
