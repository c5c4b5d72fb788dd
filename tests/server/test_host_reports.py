"""Nothing that a host says, member or not, can break the API."""

import json
import sqlite3
from contextlib import closing, suppress

import pytest
from msgspec.structs import replace

from netmuster.client.waiting import wait_for
from netmuster.model import link
from netmuster.model.agents import AgentKind
from netmuster.model.errors import NetmusterError
from netmuster.model.settings import Settings
from netmuster.model.wanted import Handover, Port
from netmuster.server.app import offline
from netmuster.server.app.plugins import installed_plugins
from netmuster.server.link import vetting
from netmuster.server.metering import limits
from netmuster.server.store import engines, tables
from tests.released.record import ACCOUNT, HERE
from tests.support.cloud import Cloud
from tests.support.http import log_in
from tests.support.raw_link import raw_link

KINDS_AND_KEYS = ("port", "token"), ("release", "port_id")
DEEP = json.loads("[" * 300 + "]" * 300)


def check_the_api(admin):
    assert [it for it in ("/hosts", "/agents", "/status", "^/metrics") if not admin.request("GET", it).ok] == []
    admin.network_with_subnet()


def configured(facts, configurations):
    return replace(facts, agents=tuple(replace(each, configurations=configurations) for each in facts.agents))


def say(cloud, host, raw, *messages):
    """Returns the host once the server has written it all."""
    for message in (*messages, link.Applied(link.Revision("", 7), ())):
        raw.send(message)
    wait_for(
        lambda: [it for it in cloud.admin.get(f"/hosts?id={host.id}") if it["applied_revision"] == 7], "the report"
    )
    return cloud.admin.get(f"/hosts/{host.id}")


@pytest.fixture
def stranger(shared_cloud):
    token = shared_cloud.admin.create("join_tokens", admit=False)["token"]
    yield (host := shared_cloud.new_host("stranger", token=token))
    shared_cloud.admin.request("DELETE", f"/hosts/{host.id}")


@pytest.mark.parametrize("is_in_hello", [True, False])
@pytest.mark.parametrize(
    "configurations",
    [{"extensions": 5}, {"extensions": [{}]}, {"extensions": ["a", 1]}, {"a": DEEP}, {"a": "a" * 2**16}],
)
def test_bad_configurations_are_ignored_and_named(shared_cloud, stranger, configurations, is_in_hello):
    facts = configured(stranger.simulated.link.latest.facts, configurations)

    with raw_link(shared_cloud, stranger, **{"facts": facts} if is_in_hello else {}) as raw:
        host = say(shared_cloud, stranger, raw, *[] if is_in_hello else [facts])

    assert "reports as `configurations`" in host["problems"][0]
    check_the_api(shared_cloud.admin)


def test_what_is_too_long_or_too_many_is_cut_down(shared_cloud, stranger):
    def agents(batch):
        return tuple(link.AgentReport(AgentKind(f"{batch} {n}", "", None), {}) for n in range(70))

    facts = replace(
        stranger.simulated.link.latest.facts,
        agents=agents("first"),
        interfaces=(link.HostInterface("eth0", ("192.0.2.9", "9" * 46)), link.HostInterface("e" * 256, ())),
        physical_networks=("a", "b" * 256),
        problems=("x" * 5000,),
    )
    with raw_link(shared_cloud, stranger, facts=facts) as raw:
        host = say(shared_cloud, stranger, raw, replace(facts, agents=agents("second")))

    assert (host["interfaces"], host["physical_networks"]) == ([{"name": "eth0", "ip_addresses": ["192.0.2.9"]}], ["a"])
    assert (len(host["agents"]), list(map(len, host["problems"]))[4:]) == (limits.AGENTS_PER_HOST, [4000])


@pytest.mark.parametrize(
    "changes",
    [{"applied": link.Revision("a" * 37, 0)}, {"applied": link.Revision("", 2**63)}, {"consumes": {"a" * 256}}],
)
def test_a_hello_that_no_agent_would_send_is_refused(shared_cloud, stranger, changes):
    with raw_link(shared_cloud, stranger, **changes) as raw:
        assert "cannot read" in raw.receive().reason


@pytest.mark.parametrize(("kind", "state"), [(Port.kind, "ERROR"), (Handover.kind, "ACTIVE")])
def test_only_a_handover_may_carry_megabytes(kind, state):
    connections = link.Status(kind, "id", 1, "ACTIVE", data={"state": "a" * 2**22})  # Those of a busy router.

    (status,) = vetting.decode(link.encode(link.Applied(link.Revision("", 1), (connections,)))).statuses

    assert status.state == state


def test_a_nul_in_a_report_is_replaced_and_does_not_stop_the_agent():
    said = link.Status("port", "id", 1, "ERROR", "a\0b", {"\0": "\\u0000\\\0"})

    (status,) = vetting.decode(link.encode(link.Applied(link.Revision("", 1), (said,)))).statuses

    assert (status.reason, status.data) == ("a\ufffdb", {"\ufffd": "\\u0000\\\ufffd"})


def spoilt(value):
    """Each way of replacing one part, at any depth, with something odd."""
    yield from (None, True, -1, 2**31 - 1, 2**70, 0.5, "", '\n"%é', "a" * 300, [], ["a"] * 2, [[]], {}, {"a": None})
    if isinstance(value, dict):
        yield from (value | {key: odd} for key in value for odd in spoilt(value[key]))
    elif isinstance(value, list):
        yield from ([*value[:n], odd, *value[n + 1 :]] for n in range(len(value)) for odd in spoilt(value[n]))


@pytest.mark.slow
def test_no_part_of_any_report_can_be_spoilt_so_that_it_hurts_the_server(cloud, caplog):
    cloud.start(default={"agent_down_time": 600})
    host = cloud.join("a", roles="dhcp")
    network, _ = cloud.admin.network_with_subnet()
    cloud.settle()
    host.die()
    ((id, port),) = host.wanted(Port).items()
    facts = replace(
        configured(host.simulated.link.latest.facts, {"extensions": ["a"]}),
        failures=(link.Failure(network["id"], "a", "a"),),
        **dict.fromkeys(("physical_networks", "problems", "failing_extensions", "dead_uplinks"), ("a",)),
    )
    statuses = [link.Status(kind, id, port.epoch, "ACTIVE", "a", {key: id}) for kind, key in KINDS_AND_KEYS]
    sound = (
        facts,
        link.Beat(1, 1, True),
        link.ProbeReport(*[(host.id,)] * 4),
        link.Applied(link.Revision("", 0), statuses),
    )

    with raw_link(cloud, host) as raw:
        raw.receive()
        for n, message in enumerate((odd for each in sound for odd in spoilt(json.loads(link.encode(each)))), start=2):
            with suppress(NetmusterError):
                vetting.decode(content := json.dumps(message).encode())
                raw.socket.send(content)
                raw.send(link.Applied(link.Revision("", n), ()))
                while cloud.admin.get(f"/hosts/{host.id}")["applied_revision"] != n:
                    assert cloud.admin.get(f"/hosts/{host.id}")["alive"], message
                assert cloud.admin.request("GET", "^/metrics").ok, message

    check_the_api(cloud.admin)
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []


def test_a_long_report_is_whole_before_its_host_counts_as_having_applied_it(cloud):
    (host := cloud.join("a")).die()
    port = cloud.admin.create("ports", {"binding:host_id": "a"}, network_id=cloud.admin.create("networks")["id"])
    filler = [link.Status("nothing", str(n), 0, "ACTIVE") for n in range(2 * limits.STATUSES[0])]

    with raw_link(cloud, host) as raw:
        last = link.Status("port", port["id"], cloud.rows(tables.ports)[0]["epoch"], "ACTIVE", data={"a": DEEP})
        say(cloud, host, raw, link.Applied(link.Revision("", 7), (*filler, last)))

        assert cloud.admin.get(f"/ports/{port['id']}")["status"] == "ERROR"


@pytest.mark.parametrize("stored", [{"extensions": 5}, {"extensions": [[]]}])
def test_bad_configurations_that_a_release_stored_break_nothing(tmp_path, new_database, stored):
    with closing(sqlite3.connect(old := tmp_path / "netmuster.db")) as connection, connection:
        connection.executescript((HERE / "0010-firewall0002-lbaas0001-qos0001.sql").read_text())
        connection.execute("UPDATE agents SET configurations = ? WHERE host = 'a'", [json.dumps(stored)])
    if url := new_database():
        offline.restore(engines.file_url(old), engines.parse_url(url), tmp_path, installed_plugins(Settings()), False)

    with closing(Cloud(tmp_path, url)) as cloud:
        check_the_api(admin := log_in(cloud.start().url, *ACCOUNT))
        assert "qos" in admin.get("/hosts?name=b")[0]["extensions"]
