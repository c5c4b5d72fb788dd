"""Servers that share a real PostgreSQL, each by a way of its own that can be cut."""

import asyncio
import ctypes
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

import pytest

from netmuster.agent.runtime.identity import Contact
from netmuster.client.waiting import wait_for
from netmuster.model.errors import NetmusterError
from netmuster.model.link import CHANGING_SERVER
from netmuster.model.wanted import Port
from netmuster.server.app import problem_loops
from netmuster.server.fleet import nsdb
from netmuster.server.link import feed, peers
from netmuster.server.store import tables
from netmuster.server.store.database import Database
from netmuster.server.transport.addresses import Addresses
from tests.server.test_metrics import scrape
from tests.support import cloud as cloud_module
from tests.support.cloud import Cloud
from tests.support.postgres import Postgres
from tests.support.pretending import alter_reports
from tests.support.raw_link import raw_link
from tests.support.relay import Relay
from tests.support.rotating import await_new_key, await_trust, believes, ca_file, rotate

pytestmark = pytest.mark.slow
BRISK = {"agent_down_time": 3, "report_interval": 0.5}


class Servers:
    def __init__(self, folder, stack, postgres, url):
        self._folder, self._stack, self._url = folder, stack, url
        self.postgres, self.all = postgres, []

    def add(self, **settings):
        relay = self._stack.enter_context(closing(Relay(self.postgres.port)))
        url = self._url.replace(f":{self.postgres.port}/", f":{relay.port}/")
        server = self._stack.enter_context(closing(Cloud(self._folder / f"server{len(self.all)}", url)))
        self._stack.callback(lambda: relay.lead_to(self.postgres.port))
        server.start(default=BRISK | settings).relay = relay
        if self.all:
            server.admin, server._numbers = replace(self.all[0].admin, url=server.url), self.all[0]._numbers
        self.all.append(server)
        return server

    def replica(self):
        return self._stack.enter_context(closing(Postgres(self._folder / "replica", self.postgres).start()))

    def fail_over_to(self, replica):
        """No server has its way to it yet."""
        for server in self.all:
            server.relay.cut()
        self.postgres.close()
        self.postgres = replica.promote()

    def heal(self, server):
        server.relay.lead_to(self.postgres.port)
        wait_for(lambda: server.anonymous.request("GET", "^/readyz").ok, "the server to be ready")


@pytest.fixture
def servers(tmp_path, postgres, migrated_database):
    with ExitStack() as stack:
        yield Servers(tmp_path, stack, postgres, migrated_database())


@pytest.fixture
def replicated(tmp_path):
    """On a PostgreSQL of their own, which the test may end."""
    with ExitStack() as stack:
        primary = stack.enter_context(closing(Postgres(tmp_path / "primary").start()))
        yield Servers(tmp_path, stack, primary, primary.url())


@pytest.fixture(autouse=True)
def loyal_hosts(monkeypatch):
    """A host stays with the server that it joined, as one does that knows it by another address."""
    monkeypatch.setattr(feed.Feed, "announce", lambda *_: None)


def new_port(server, network, host):
    return server.admin.create("ports", {"network_id": network["id"], "binding:host_id": host.name})["id"]


def is_active(server, port_id):
    return server.admin.get(f"/ports/{port_id}")["status"] == "ACTIVE"


def roster(server):
    return sorted((each["name"], each["present"], each["leader"]) for each in server.status()["servers"])


@pytest.mark.parametrize("fault", ["cut", "stall"])
def test_a_server_that_was_cut_from_the_database_gets_its_hosts_back(servers, fault):
    first, second = servers.add(), servers.add()
    first.join("a", roles="l2")
    host, network = second.join("b", roles="l2"), first.admin.create("networks")

    getattr(second.relay, fault)()
    wait_for(lambda: not first.admin.get(f"/hosts/{host.id}")["alive"], "the leader to give the host up")
    port = new_port(first, network, host)
    servers.heal(second)

    wait_for(lambda: is_active(first, port), "the new port")
    first.await_calm()
    assert [each["alive"] for each in first.admin.get("/agents?host=b")] == [True]


def test_a_host_that_is_between_links_is_in_sync_on_no_server(servers):
    first, second = servers.add(agent_down_time=120), servers.add(agent_down_time=120)
    (host := second.join("a", roles="l2")).die()

    with raw_link(second, host) as link:
        link.receive()
        link.socket.close(CHANGING_SERVER)
    for _ in range(2):  # The first row that is written may have been made before.
        now = second.server.database.clock()
        wait_for(lambda at=now: all(row["seen_at"] > at for row in first.rows(tables.servers)), "the servers' rows")

    shown = [server.admin.get(f"/hosts/{host.id}") for server in (first, second)]
    assert [(each["alive"], each["in_sync"]) for each in shown] == [(True, False)] * 2
    assert not first.status()["ok"]


def test_a_pause_that_all_servers_share_costs_none_its_database(servers, caplog):
    """As when the machine under them is stopped, to be moved or copied."""
    first, second = servers.add(), servers.add()
    (before,) = first.rows(tables.fleet_state)

    async def pause_and_read():
        ctypes.PyDLL(None).sleep(3)  # It keeps the interpreter's lock, so every thread stands still.
        await first.server.database.read(lambda tx: tx.find(tables.networks))

    first.call(pause_and_read())

    for server in first, second:
        woke_at = server.server.database.clock()
        wait_for(lambda at=woke_at: all(row["seen_at"] > at for row in first.rows(tables.servers)), "both to go on")
    assert "The database is away" not in caplog.text
    assert first.rows(tables.fleet_state)[0]["leader_epoch"] == before["leader_epoch"]


def test_a_server_that_stands_still_alone_loses_the_lead(servers):
    first, second = servers.add(), servers.add()

    first.relay.stall()

    wait_for(lambda: roster(second) == sorted([(first.url, False, False), (second.url, True, True)]), "a new leader")


def test_a_promoted_replica_leaves_nothing_on_the_history_that_it_lacks(replicated):
    early = replicated.add()
    near, network = early.join("near", roles="l2"), early.admin.create("networks")
    far = early.join("far", roles="l2")
    kept = new_port(early, network, far)
    early.settle()
    (generation,) = early.rows(tables.journal)
    replica = replicated.replica()
    late = replicated.add()  # Its row, and the link that it holds, are lost too.
    far.stop()
    far.simulated.link.contact = Contact((late.url,), None)
    far.start()
    lost = {new_port(early, network, far) for _ in range(5)}
    early.settle()
    (lost_head,) = early.rows(tables.journal)
    assert far.wanted(Port).keys() == {kept, *lost}

    replicated.fail_over_to(replica)
    early.stop()  # So that neither it nor its host is the one to notice.
    near.stop()
    early.relay.lead_to(replica.port)
    early.start(default=BRISK)
    new = new_port(early, network, far)
    while early.rows(tables.journal)[0]["last_task_id"] <= lost_head["last_task_id"]:
        early.admin.create("networks")
    replicated.heal(late)

    wait_for(lambda: far.wanted(Port).keys() == {kept, new} and is_active(early, new), "the host to follow the replica")
    assert near.start().simulated.host.wanted.revision.generation != generation["id"]
    for server in early, late:
        server.await_calm()
        assert roster(server) == sorted([(early.url, True, True), (late.url, True, False)])
    assert len(early.events("database")) == 1
    early.admin.delete("agent_memberships", early.admin.get(f"/agent_memberships?agent_id={near.id}")[0]["id"])
    wait_for(lambda: [row["host_id"] for row in early.rows(tables.nsdb_tunnel_zone_hosts)] == [far.id], "the NSDB")


def test_what_hosts_said_is_said_again_to_a_replica_that_lacks_it(replicated):
    """No task is lost here, so the journal gives no sign."""
    server = replicated.add()
    host, network = server.join("a", roles="l2"), server.admin.create("networks")
    link, withheld = host.simulated.link, []
    deliver, link.on_update = link.on_update, withheld.append
    port = new_port(server, network, host)
    wait_for(lambda: withheld, "the host to be told")
    replica, (before,) = replicated.replica(), server.rows(tables.journal)
    link.on_update = deliver
    for update in withheld:
        server._loop.call_soon_threadsafe(deliver, update)
    wait_for(lambda: is_active(server, port), "the port")
    assert server.rows(tables.journal)[0]["last_task_id"] == before["last_task_id"]

    replicated.fail_over_to(replica)
    replicated.heal(server)

    wait_for(lambda: is_active(server, port), "the port to be active again")
    assert server.events("death") == []


def test_a_rotation_reaches_every_server_and_outlives_a_replica_that_lacks_it(replicated):
    first, second = replicated.add(), replicated.add()
    host, old, ended = second.join("a", roles="l2"), ca_file(first), first.admin
    replica = replicated.replica()

    rotate(first, "host", host)
    renewed, new = await_new_key(first, host), rotate(first, "ca", now=True)["ca"]["ca_file"]
    await_trust(host, new)
    rotate(first, "token_key", now=True)
    assert second.admin.request("GET", "/networks").status_code == 401
    first.admin = first.log_in("netmuster")
    second.admin = replace(first.admin, url=second.url)
    wait_for(lambda: not believes(first, old) and not believes(second, old), "both to drop the bridge")

    replicated.fail_over_to(replica)
    for server in first, second:
        replicated.heal(server)

    wait_for(lambda: first.admin.request("GET", "/networks").ok, "the keys to be put back")
    assert ended.request("GET", "/networks").status_code == 401
    assert (ca_file(first), ca_file(second)) == (new, new)
    wait_for(lambda: first.admin.get(f"/hosts/{host.id}")["public_key"] == renewed.public_key.hex(), "the host's key")


def test_a_host_is_not_set_back_by_a_server_that_is_behind(servers, monkeypatch):
    first, second = servers.add(), servers.add()
    host, network = first.join("a", roles="l2"), first.admin.create("networks")
    may_read = hold_back(second, monkeypatch)
    port = new_port(first, network, host)
    first.settle()
    link, held = host.simulated.link, []
    deliver = link.on_update
    link.on_update = lambda update: (deliver(update), held.append(set(host.wanted(Port))))

    host.stop()
    link.contact = Contact((second.url,), None)
    host.simulated.welcomed.clear()
    first.call(begin(host))
    wait_for(host.simulated.welcomed.is_set, "the host to reach the second server")
    may_read()

    assert wait_for(lambda: held, "a snapshot")[0] == {port}


@pytest.mark.parametrize("is_too_far", [False, True])
def test_tasks_are_kept_for_a_server_that_is_behind_but_not_without_end(servers, monkeypatch, is_too_far):
    if is_too_far:
        monkeypatch.setattr(nsdb, "_MOST_HELD_BACK", 5)
    first, second = servers.add(journal_length=1), servers.add()
    host, network = second.join("a", roles="l2"), first.admin.create("networks")
    (before,), may_read = first.rows(tables.nsdb_hosts), hold_back(second, monkeypatch)

    ports = {new_port(first, network, host) for _ in range(10)}
    wait_for(lambda: (it := first.rows(tables.journal)[0])["last_consumed_id"] == it["last_task_id"], "pruning")
    assert (len(first.rows(tables.tasks)) < len(ports)) == is_too_far
    may_read()

    wait_for(lambda: host.wanted(Port).keys() == ports, "the ports")
    assert (first.rows(tables.nsdb_hosts)[0]["connection"] > before["connection"]) == is_too_far


def test_tasks_that_were_kept_for_a_server_go_once_it_has_read_them(servers, monkeypatch):
    first, second = servers.add(journal_length=1), servers.add()
    may_read = hold_back(second, monkeypatch)
    for _ in range(5):
        first.admin.create("networks")
    wait_for(lambda: (it := first.rows(tables.journal)[0])["last_consumed_id"] == it["last_task_id"], "pruning")
    assert len(first.rows(tables.tasks)) >= 5

    may_read()

    wait_for(lambda: len(first.rows(tables.tasks)) == 1, "the rest to be pruned")


def hold_back(server, monkeypatch):
    """Stops its feed, until what this returns is called."""
    advance, may_read, is_waiting = feed.Feed._advance, asyncio.Event(), []

    async def held_back(it, database):
        if database is server.server.database:
            is_waiting.append(True)
            await may_read.wait()
        await advance(it, database)

    monkeypatch.setattr(feed.Feed, "_advance", held_back)
    wait_for(lambda: is_waiting, "the feed to stop")
    return partial(server._loop.call_soon_threadsafe, may_read.set)


async def begin(host):
    host._task = asyncio.create_task(host.simulated.link.run())


def test_servers_that_advertise_one_address_each_have_their_own_row(servers, monkeypatch):
    monkeypatch.setattr(cloud_module, "Addresses", partial(Addresses, advertised="https://localhost:1"))
    first, second = servers.add(), servers.add()
    first.join("a", roles="l2")
    second.join("b", roles="l2")

    def await_roles(asked, *roles):
        def seen():
            return {name.partition(" ")[0]: role for name, *role in roster(asked)}, len(roster(asked))

        wait_for(lambda: seen() == (dict(zip((first.url, second.url), roles, strict=True)), 2), f"the roles {roles}")

    leading, serving, away = [True, True], [True, False], [False, False]
    for server in first, second:
        server.await_calm()
        await_roles(server, leading, serving)
    first.stop()
    await_roles(second, away, leading)
    second.start(default=BRISK)
    await_roles(second, away, leading)
    assert any(first.url in warning and "away" in warning for warning in second.status()["warnings"])
    first.start(default=BRISK)
    await_roles(first, serving, leading)


def test_a_server_that_only_believes_it_has_the_lock_cannot_take_office(servers, monkeypatch):
    first, second = servers.add(), servers.add()
    (before,) = first.rows(tables.fleet_state)

    monkeypatch.setattr(
        peers, "Leadership", lambda present=frozenset(), term=None, real=peers.Leadership: real(present, 1)
    )

    wait_for(lambda: second.status()["loops"]["election"]["failure"], "the attempt")
    assert first.rows(tables.fleet_state)[0]["leader_epoch"] == before["leader_epoch"]


def test_a_connection_that_was_in_use_when_the_database_went_away_is_closed_on_its_return(servers):
    server = servers.add()
    engine = server.server.database.engine
    with engine.connect() as connection:
        driver, pool = connection.connection.dbapi_connection, engine.pool
        server.relay.cut()
        wait_for(lambda: engine.pool is not pool, "the outage to be noticed")
        servers.heal(server)

    assert driver.closed


def test_what_one_server_has_set_aside_shows_in_the_status_of_another(servers):
    first, second = servers.add(), servers.add()

    first.server.database.set_aside.add("Counting", ValueError("no"))
    wait_for(lambda: second.status()["faults"] == ["Counting failed, and is set aside: ValueError: no"], "the fault")
    first.server.database.set_aside.clear("Counting")

    second.await_calm()


def test_a_server_does_not_show_what_its_earlier_run_had_set_aside(servers):
    """That run counts as present until its session has been seen to end."""
    server, other = servers.add(), servers.add()
    other.server.database.set_aside.add("Counting", ValueError("no"))
    wait_for(lambda: server.status()["faults"], "the fault")
    (origin,) = (row["origin"] for row in server.rows(tables.servers) if not row["set_aside"])

    server.call(server.server.database.write(lambda tx: tx.execute(tables.servers.update().values(origin=origin))))

    assert server.status()["faults"] == []


def test_an_add_on_is_not_removed_while_another_server_has_it_loaded(servers):
    late, early = servers.add(), servers.add(service_plugins=["lbaas"])
    policy, removal = late.admin.create("qos/policies"), "/addons/qos?open_ports=true&drop_data=true"

    refusal = early.admin.request("DELETE", removal)

    assert (refusal.status_code, late.url in refusal.text) == (409, True)
    assert late.admin.get("/qos/policies") == [policy]
    late.start(default=BRISK | {"service_plugins": ["lbaas"]})
    wait_for(lambda: early.admin.request("DELETE", removal).status_code == 204, "the removal")


def test_servers_that_see_the_same_problem_record_it_once(servers, monkeypatch):
    async def check(database):
        if database in failing:
            raise NetmusterError("out of order")

    def told(kind):
        return sorted(it.partition(": ")[2] for it in second.events(kind))

    failing = []
    monkeypatch.setattr(Database, "check", check)
    monkeypatch.setattr(problem_loops, "LAG_SECONDS", 0.5)
    monkeypatch.setattr(problem_loops, "LOOK_SECONDS", 0)
    first, second = servers.add(), servers.add()
    slow, _ = second.join("slow"), second.join("quick")
    applied = slow.simulated.link.latest.applied
    alter_reports(second, slow, lambda it: replace(it, applied=applied))
    first.routers(2)
    failing.append(second.server.database)
    for server in servers.all:
        server.server.database.set_aside.add("Publishing x", NetmusterError("no"))

    expected = [
        "It has been out of sync for over 0 s: it has yet to report on the latest change.",
        "Its store is failing: out of order",
        "Publishing x failed, and is set aside: no",
    ]
    wait_for(lambda: told("problem") == expected, "the problems")
    assert [key[1:] for key in scrape(second) if key[0] == "netmuster_host_trouble"] == [("slow", "out_of_sync")]

    first.stop()
    wait_for(lambda: len(second.events("leader")) == 2, "the other to lead")
    failing.clear()
    alter_reports(second, slow, lambda it: it)
    second.server.database.set_aside.clear("Publishing x")
    wait_for(lambda: told("resolution") == expected or second.advance(1), "their ends")
    assert told("problem") == expected
