"""A real probe finds what the model cannot, and a trace knows of hosts that are off or behind."""

import json
import socket
import time
from datetime import datetime

import pytest

from netmuster.client.api import Client
from netmuster.client.waiting import wait_for
from tests.support.sockets import received, socket_in
from tests.support.tenants import Tenant, tcp
from tests.support.tracing import decider, live_trace, trace

pytestmark = pytest.mark.slow

FOREIGN_FIREWALL = """table inet foreign {
    chain input { type filter hook input priority 0; udp dport 4789 drop; }
    chain output { type filter hook output priority 0; %s }
}"""


@pytest.fixture
def tenant(site):
    """`web` is on host1 and `db` on host2, with a router on host3 between them. They are the member's."""
    tenant = Tenant(site)
    tenant.member = Client.from_file(site.lab.clouds_file, "netmuster-demo")
    tenant.owner = {"project_id": tenant.member.create("networks")["project_id"]}
    front, back = tenant.network("10.1.0.0/24", "fd00:1::/64"), tenant.network("10.2.0.0/24", "fd00:2::/64")
    tenant.open = tenant.group({}, {"ethertype": "IPv6"})
    tenant.guest("web", "host1", front, [tenant.open])
    tenant.guest("db", "host2", back, [tenant.open])
    gateway = {"network_id": site.public_network()["id"]}
    router = site.api.create("routers", name="edge", **tenant.owner)["id"]
    site.api.call("POST", f"/agents/{site.agent('host3', 'L3 agent')['id']}/l3-routers", {"router_id": router})
    site.api.update("routers", router, external_gateway_info=gateway)
    for subnet in site.api.list("subnets", **tenant.owner):
        site.api.call("PUT", f"/routers/{router}/add_router_interface", {"subnet_id": subnet["id"]})
    site.settle()
    return tenant


def unseen(traced):
    return [each["text"] for each in traced["live"]["sightings"] if not each["seen"]]


def test_a_probe_is_seen_all_the_way_there_and_back(site, tenant):
    db = [ip["ip_address"] for ip in tenant.ports["db"]["fixed_ips"]]
    for to, port in [(db[0], {}), (db[1], {}), (db[0], {"tcp": 22}), (db[1], {"tcp": 22}), ("198.18.0.1", {})]:
        traced = live_trace(site.api, "web", to, **port)
        assert (traced["live"]["verdict"], unseen(traced)) == ("delivered", []), traced["live"]
        assert traced["live"]["sightings"][-1]["text"] == "going into port web"
        assert ("nothing listens on port 22" in traced["summary"]) == bool(port)

    with socket_in(site, "db") as listener:
        listener.bind(("", 22))
        listener.listen()
        assert "its reply came back" in live_trace(site.api, "web", "db", tcp=22)["summary"]

    with socket_in(site, "db", type=socket.SOCK_DGRAM) as listener:
        listener.bind(("", 5000))
        traced = live_trace(tenant.member, "web", "db", udp=5000)
        assert len(received(listener, 10)) == 1450 - 28
        assert not received(listener, 0)
    assert (traced["live"]["verdict"], unseen(traced)) == ("delivered", [])
    assert "host" not in json.dumps(traced).replace('"host": null', "")

    # The guest asks for its next hop itself where that is outside.
    tenant.guest("direct", "host1", site.api.find("networks", "public"), [tenant.open])
    site.settle()
    assert live_trace(site.api, "direct", "198.18.0.1")["live"]["verdict"] == "delivered"
    traced = live_trace(site.api, "direct", "198.18.9.9")
    assert (traced["verdict"], "who has 198.18.9.9" in traced["summary"]) == ("dropped", True)
    assert not [name for name in site.links("host1") if name.startswith("nm-trace")]


def test_a_probe_finds_a_foreign_firewall_a_wrong_mtu_and_a_deaf_guest(site, tenant):
    site.run("host2", "nft", "-f", "-", input=FOREIGN_FIREWALL % "udp dport 4789 drop;")
    (router,) = site.namespaces("host3")
    site.run("host3", "ip", "-netns", router, "neighbour", "flush", "all")  # It may have heard from `db` already.
    assert trace(site.api, "web", "db")["verdict"] == "delivered"
    done = site.run("server", "netmuster", "trace", "web", "db", "--live", check=False)
    assert done.returncode == 1
    assert "who has 10.2.0.2. That question was last seen leaving host3. Look for a firewall" in done.stdout
    site.run("host2", "nft", "delete", "table", "inet", "foreign")
    site.await_reach("web", "10.2.0.2")

    site.run("host1", "nft", "-f", "-", input=FOREIGN_FIREWALL % "")
    traced = live_trace(site.api, "web", "db")
    assert decider(traced) == ("host", site.host("host3")["id"])
    assert "The probe's reply was last seen leaving host3, though the trace finds no cause." in traced["summary"]
    site.run("host1", "nft", "delete", "table", "inet", "foreign")

    site.run("db", "ip", "link", "set", "eth0", "mtu", "1300")
    traced = live_trace(site.api, "web", "db")
    assert (traced["verdict"], "an MTU is too low" in traced["summary"]) == ("dropped", True), traced["live"]
    site.run("db", "ip", "link", "set", "eth0", "mtu", "1450")

    site.run("db", "ip", "-4", "address", "flush", "dev", "eth0")
    traced = live_trace(tenant.member, "web", "db", tcp=22)
    assert decider(traced) == ("port", tenant.ports["db"]["id"])
    assert "seen going into port db" in traced["summary"]
    assert "The guest did not answer" in traced["summary"]


def test_a_host_that_is_behind_or_off_is_named_as_the_cause(site, tenant):
    group, host = tenant.group(tcp(22)), ("host", site.host("host2")["id"])
    tenant.change("db", security_groups=[group])
    changed_at = datetime.fromisoformat(tenant.ports["db"]["updated_at"]).timestamp()
    wait_for(lambda: time.time() > changed_at + 1.3, "a later second, as a group's rules are told apart by time")

    site.fault("host2", "freeze")
    tenant.rule(group, **tcp(80))
    traced = wait_for(lambda: decider(it := trace(site.api, "web", "db", tcp=80)) and it, "the host to be behind")
    assert decider(traced) == host
    assert "is not yet applied on host2" in traced["summary"]
    assert "host2" not in json.dumps(trace(tenant.member, "web", "db", tcp=80))
    assert decider(trace(site.api, "web", "db", tcp=22)) is None
    site.heal("host2")
    assert decider(trace(site.api, "web", "db", tcp=80)) is None

    site.fault("host2", "kill")
    wait_for(lambda: not site.host("host2")["alive"], "its agent to be missed")
    traced = trace(site.api, "web", "db", tcp=22)
    assert (decider(traced), traced["warnings"]) == (
        None,
        ["The agent of host2 is down. The host still forwards, by the rules that it had."],
    )

    site.fault("host2", "power-off")
    wait_for(lambda: decider(trace(site.api, "web", "db", tcp=22)) == host, "the host to be missed")
    assert decider(trace(tenant.member, "web", "db", tcp=22)) == ("port", tenant.ports["db"]["id"])
