"""A host that is behind is said to lack what was changed after it fell behind, and nothing else."""

import pytest

from netmuster.client.waiting import wait_for
from netmuster.extensions.server import host_state
from netmuster.server.fleet import host_states
from netmuster.server.store import journal
from netmuster.server.store.tables import nsdb_hosts
from tests.support.balancers import Octavia, listener, pool
from tests.support.tracing import Project, trace, with_two_hosts

pytestmark = pytest.mark.slow
PAIRS = [{"ip_address": "192.0.2.9"}]


@pytest.fixture
def own(cloud, monkeypatch):
    """Both hosts have all of it but a change to a bystander, and take nothing more."""
    monkeypatch.setattr(host_states, "_FEED_SECONDS", 600)  # As if everything happened within one second.
    own = Project(with_two_hosts(cloud), "shop")
    own.friends, own.listed = own.group(), own.api.create("address-groups")["id"]
    own.api.update("ports", own.db["id"], security_groups=[own.group({"protocol": "tcp"})])
    own.spare = own.guest("spare", own.back, security_groups=[own.group({"protocol": "tcp"})])
    own.closed = own.guest("closed", own.back, security_groups=[own.group({"remote_group_id": own.friends})])
    own.guest("listing", own.back, security_groups=[own.group({"remote_address_group_id": own.listed})])
    own.stranger = own.guest("stranger", own.back, "host2")  # With no router on its way, as its host restarts.
    bystanders = [own.guest("", own.front, host.name, security_groups=[]) for host in cloud.hosts]
    listeners = [listener(80, pool(member(own, own.db)))]
    own.balancer = Octavia(own.api).create("loadbalancers", vip_subnet_id=own.front["id"], listeners=listeners)
    own.pool = own.api.create("lb/pools", subnet_id=own.back["id"], protocol="TCP", lb_method="ROUND_ROBIN")["id"]
    own.vip = own.api.create("lb/vips", pool_id=own.pool, subnet_id=own.back["id"], protocol="TCP", protocol_port=80)
    own.member = own.api.create("lb/members", pool_id=own.pool, address=own.db["address"], protocol_port=80)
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


def unapplied(own, *ends):
    """The id of the thing that is said not to be applied, or None if the packet is delivered."""
    traced = trace(own.api, *ends, tcp=80)
    assert traced["verdict"] == "delivered" or traced["hops"][-1]["step"] == "change", traced["summary"]
    return traced["decided_by"] and traced["decided_by"]["id"]


def open_up(own):
    rule = {"security_group_id": own.closed["security_groups"][0], "direction": "ingress", "protocol": "tcp"}
    return own.api.create("security-group-rules", rule)["id"]


def test_ports_routers_and_rules(own):
    assert [unapplied(own, "web", end) for end in ("db", "spare")] == [None, None]

    own.api.update("ports", own.spare["id"], allowed_address_pairs=PAIRS)
    assert unapplied(own, "web", "spare") == own.spare["id"]
    rule = open_up(own)
    assert unapplied(own, "web", "closed") == rule
    own.api.update("routers", own.edge["id"], routes=[{"destination": "192.0.2.0/24", "nexthop": "10.1.0.99"}])
    assert unapplied(own, "web", "db") == own.edge["id"]


def test_those_whom_a_rule_lets_in(own):
    addresses = {"addresses": [f"{own.web['address']}/32"]}
    own.api.expect(200, "PUT", f"/address-groups/{own.listed}/add_addresses", addresses)
    assert unapplied(own, "web", "listing") == own.listed

    own.cloud.hosts[1].stop()
    own.cloud.new_host("host2", identity=own.cloud.hosts[1].identity).begin_linking()
    own.api.update("ports", own.stranger["id"], security_groups=[own.friends])
    wait_for(lambda: own.cloud.admin.get("/hosts?name=host2&in_sync=true"), "the sender's host to have it")
    assert unapplied(own, "stranger", "closed") == own.stranger["id"]


def test_load_balancers_of_both_apis(own):
    v1, v2 = own.vip["address"], own.balancer["vip_address"]
    assert [unapplied(own, "web", end) for end in (v1, v2)] == [None, None]

    Octavia(own.api).create(f"pools/{own.balancer['pools'][0]['id']}/members", member(own, own.spare))
    assert unapplied(own, "web", v2) == own.balancer["id"]
    own.api.update("lb/members", own.member["id"], weight=2)
    assert unapplied(own, "web", v1) == own.member["id"]
    own.api.update("lb/vips", own.vip["id"], connection_limit=5)
    assert unapplied(own, "web", v1) == own.pool


def test_a_host_still_lacks_it_once_its_agent_is_taken_for_dead(own, monkeypatch):
    monkeypatch.setattr(host_states, "_is_heard", lambda tx, id: True)
    rule = open_up(own)

    own.cloud.hosts[0].die()

    assert (unapplied(own, "spare", "closed"), unapplied(own, "spare", "db")) == (rule, None)


def test_a_server_that_did_not_see_it_go_counts_from_its_silence(cloud):
    host = cloud.join("host1")
    host.die()
    cloud.start(default={"agent_down_time": 60})

    def behind_since(death):
        cloud.call(cloud.server.database.write(lambda tx: tx.note(nsdb_hosts, host.id, death=death)))
        return cloud.call(cloud.server.database.read(lambda tx: host_state(tx, host.id))).behind_since

    assert behind_since("its agent closed the link") - behind_since("it was silent for 60 s") == 60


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
