"""What a trace says, and to whom. tests/lab/trace holds its verdicts to real packets."""

import json

import pytest

from netmuster.client.waiting import wait_for
from netmuster.server.fleet import host_states
from tests.support.balancers import Octavia, listener, pool
from tests.support.tracing import Project, decider, trace, with_two_hosts


@pytest.fixture(scope="module")
def fleet(shared_cloud):
    return with_two_hosts(shared_cloud)


@pytest.fixture
def own(fleet, request):
    return Project(fleet, request.node.originalname[:60])


def steps(traced, direction="request"):
    return [(hop["host"], hop["step"]) for hop in traced["hops"] if hop["direction"] == direction]


def test_each_hop_is_named_with_its_host_and_the_rule_that_decides(fleet, own):
    traced = own.trace(own.web, own.db, by=fleet.admin, tcp=5432)
    (routing,) = fleet.assignments(own.edge)
    at_web = [("host1", it) for it in ("port", "port security", "security groups")]
    at_router = [(routing, it) for it in ("port", "route", "port")]
    tunnel, at_db = [("host1", "tunnel")], [("host2", "security groups"), ("host2", "port")]
    assert steps(traced) == at_web + (at_router + tunnel if routing == "host1" else tunnel + at_router) + at_db
    assert (traced["verdict"], traced["complete"], traced["warnings"]) == ("delivered", True, [])
    assert traced["hops"][-1]["packet"] == f"tcp {own.db['address']}:5432 > {own.web['address']}:49152"
    admitted = [hop for hop in traced["hops"] if hop["type"] == "security_group_rule"][-1]
    rule = own.api.get(f"/security-group-rules/{admitted['id']}")
    assert (rule["direction"], rule["remote_group_id"]) == ("ingress", own.db["security_groups"][0])


def test_a_project_cannot_divert_an_administrator_s_trace_to_the_internet(fleet, own):
    squatter = Project(fleet, "squatter")
    squatter.guest("", squatter.subnet("9.9.9.0/24"), fixed_ips=[{"ip_address": "9.9.9.9"}])
    assert steps(own.trace(own.web, "9.9.9.9", by=fleet.admin))[-1][1] == "outside"


def test_a_stateless_group_must_allow_the_reply(own):
    own.api.update("ports", own.web["id"], security_groups=[own.group(stateful=False)])
    own.api.update("ports", own.db["id"], security_groups=[own.group({"protocol": "tcp"})])
    traced = own.trace("web", "db", tcp=22)
    assert (decider(traced), traced["hops"][-1]["direction"]) == (("port", own.web["id"]), "reply")
    assert "--ingress --ethertype IPv4 --protocol tcp --dst-port 1024:65535" in traced["suggestions"][0]


def test_from_outside_a_packet_takes_a_floating_ip_or_a_forwarded_port(own):
    own.api.update("ports", own.web["id"], security_groups=[own.group({"protocol": "tcp"})])
    assert "floating ip create" in own.trace("203.0.113.9", "web", tcp=443)["suggestions"][0]
    floating = own.floating()
    address = floating["floating_ip_address"]
    assert decider(own.trace("203.0.113.9", address, tcp=443)) == ("floatingip", floating["id"])

    inside = {"internal_port_id": own.web["id"], "internal_ip_address": own.web["address"], "internal_port": 8443}
    own.api.create(f"floatingips/{floating['id']}/port_forwardings", protocol="tcp", external_port=443, **inside)
    traced = own.trace("203.0.113.9", address, tcp=443)
    assert (decider(traced), (None, "forwarded port") in steps(traced)) == (None, True)
    assert f"tcp 203.0.113.9:49152 > {own.web['address']}:8443" in [hop["packet"] for hop in traced["hops"]]
    assert own.trace("203.0.113.9", "web", tcp=8443)["hops"] == traced["hops"]
    assert decider(own.trace("203.0.113.9", address, tcp=80)) == ("floatingip", floating["id"])

    address = own.floating(own.web)["floating_ip_address"]
    assert own.trace("203.0.113.9", "web", tcp=80)["hops"][-1]["packet"] == f"tcp {address}:80 > 203.0.113.9:49152"
    assert f"{address} leads to port web" in own.trace("203.0.113.9", own.web["address"], tcp=80)["summary"]
    traced = own.trace(address, "203.0.113.9")
    assert (decider(traced), traced["complete"], traced["hops"][0]["name"]) == (None, False, "web")


def test_an_address_that_guests_share_leads_to_one_that_has_the_pair(own):
    reserved = own.api.create("ports", name="vrrp", network_id=own.back["network_id"])
    address = reserved["fixed_ips"][0]["ip_address"]
    assert decider(own.trace("web", "vrrp")) == ("port", reserved["id"])
    own.api.update("ports", own.db["id"], allowed_address_pairs=[{"ip_address": address}])
    for ends in ("web", "vrrp"), ("web", address), (address, "web"):
        assert decider(own.trace(*ends)) is None, ends
    own.api.update("ports", own.db["id"], allowed_address_pairs=[{"ip_address": "10.2.0.129/25"}])
    assert [decider(own.trace("web", it)) for it in ("vrrp", "10.2.0.200")] == [("port", reserved["id"]), None]


def test_a_guest_that_is_a_next_hop_needs_a_pair_and_a_loop_ends(own):
    own.api.update("routers", own.edge["id"], routes=[{"destination": "172.16.0.0/16", "nexthop": own.db["address"]}])
    traced = own.trace("web", "172.16.0.7")
    assert traced["suggestions"] == [f"openstack port set --allowed-address ip-address=172.16.0.7 {own.db['id']}"]

    other, port = own.api.create("routers"), own.api.create("ports", network_id=own.back["network_id"])
    own.api.expect(200, "PUT", f"/routers/{other['id']}/add_router_interface", {"port_id": port["id"]})
    for router, hop in (own.edge, port["fixed_ips"][0]["ip_address"]), (other, "10.2.0.1"):
        own.api.update("routers", router["id"], routes=[{"destination": "172.16.0.0/16", "nexthop": hop}])
    assert "loop" in own.trace("web", "172.16.0.7")["summary"]


def test_the_right_address_on_the_wrong_network_is_no_delivery(own):
    twin = own.guest("twin", own.subnet("10.2.0.0/24"))
    assert twin["address"] == own.db["address"]
    assert "leads to port db, and not to port twin" in own.trace("web", "twin")["summary"]


def test_a_load_balancer_is_followed_to_its_members_in_both_apis(own):
    closed = own.guest("closed", own.back, security_groups=[own.group()])
    own.api.update("ports", own.db["id"], security_groups=[own.group({"protocol": "tcp"})])
    members = [{"address": it["address"], "protocol_port": 80, "subnet_id": own.back["id"]} for it in (closed, own.db)]
    listeners = [
        listener(80, pool(*members)),
        listener(81, pool(members[0])),
        listener(82, pool(members[1]), allowed_cidrs=["10.9.0.0/16"]),
    ]
    balancer = Octavia(own.api).create("loadbalancers", vip_subnet_id=own.front["id"], listeners=listeners)
    vip = balancer["vip_address"]
    traced = own.trace("web", vip, tcp=80)
    assert (decider(traced), len(traced["warnings"])) == (None, 1)
    assert f"Nothing gets through to the member at {closed['address']}, port 80." in traced["warnings"][0]
    assert decider(own.trace("web", vip, tcp=81)) == ("port", closed["id"])
    assert decider(own.trace("web", vip, tcp=82))[0] == "listener"
    assert "Its VIP serves tcp 80, 81, 82." in own.trace("web", vip, tcp=83)["summary"]

    v1 = own.api.create("lb/pools", subnet_id=own.back["id"], protocol="TCP", lb_method="ROUND_ROBIN")
    vip = own.api.create("lb/vips", pool_id=v1["id"], subnet_id=own.back["id"], protocol="TCP", protocol_port=80)
    assert decider(own.trace("web", vip["address"], tcp=80)) == ("pool", v1["id"])
    own.api.create("lb/members", pool_id=v1["id"], address=own.db["address"], protocol_port=80)
    assert "It comes to port db." in [hop["text"] for hop in own.trace("web", vip["address"], tcp=80)["hops"]]


@pytest.mark.slow
def test_a_load_balancer_that_is_its_own_member_ends_the_trace_soon(own):
    octavia = Octavia(own.api)
    one, other = (octavia.create("loadbalancers", vip_subnet_id=own.front["id"]) for _ in range(2))
    for here, there in (one, other), (other, one):
        members = [{"address": there["vip_address"], "protocol_port": port} for port in range(1, 11)]
        shared = octavia.create("pools", pool(protocol="TCP"), loadbalancer_id=here["id"], members=members)
        for port in range(1, 11):
            where = {"loadbalancer_id": here["id"], "default_pool_id": shared["id"]}
            octavia.create("listeners", protocol="TCP", protocol_port=port, **where)
    assert "loop" in own.trace("web", one["vip_address"], tcp=1)["summary"]


@pytest.mark.slow
def test_a_member_learns_nothing_of_hosts_or_of_other_projects(fleet, own):
    other = Project(fleet, "neighbour")
    other.api.update("ports", other.db["id"], security_groups=[other.group({})])
    open_, shut = (other.floating(port)["floating_ip_address"] for port in (other.db, other.web))
    assert [decider(own.trace(own.web, it, by=fleet.admin)) for it in (open_, shut)] == [
        None,
        ("port", other.web["id"]),
    ]

    # Nor by giving a port of its own the address in question.
    for is_disguised in False, True:
        told = set()
        for address in open_, shut, "198.18.7.7":
            if is_disguised:
                own.guest("", own.subnet("198.18.0.0/16", gateway_ip=None), fixed_ips=[{"ip_address": address}])
            told.add(json.dumps(own.trace("web", address)).replace(address, "THERE"))
        assert len(told) == 1
    assert "host" not in json.dumps(own.trace("web", "db")).replace('"host": null', "")
    for ends in (f"from={other.web['id']}&to=db", f"from=web&to={other.db['id']}", f"from={open_}x&to=db"):
        assert own.api.refused(404, "GET", f"/trace?{ends}")["type"] == "PortNotFound"


def test_between_its_own_ports_another_project_s_router_is_one_hop_with_no_name(fleet, own):
    admin, router = fleet.admin, fleet.admin.create("routers", name="secret")
    subnets = [admin.network_with_subnet(f"10.{n}.0.0/24", {"shared": True}, enable_dhcp=False)[1] for n in (7, 8)]
    ends = [own.guest("", each) for each in subnets]
    for subnet in subnets:
        added = admin.expect(200, "PUT", f"/routers/{router['id']}/add_router_interface", {"subnet_id": subnet["id"]})
    passing = own.trace(*ends)
    assert (decider(passing), steps(passing).count((None, "another project"))) == (None, 1)

    admin.create("fwaas/firewall_groups", name="secret", ports=[added["port_id"]])
    by_firewall = own.trace(*ends)
    admin.update("routers", router["id"], admin_state_up=False)
    assert by_firewall == own.trace(*ends)
    assert decider(by_firewall) == ("other_project", None)
    assert not [it for it in ("secret", router["id"], added["port_id"]) if it in json.dumps([passing, by_firewall])]


def test_bad_questions_are_refused_with_their_cause(fleet, own):
    own.guest("db", own.front)
    only_six = own.guest("six", own.subnet("fd00::/64"))
    for query, status, cause in [
        ("from=web", 400, "to: Field required"),
        ("from=web&to=six&protocol=tcp", 400, "need a port"),
        ("from=web&to=six&port=80", 400, "icmp takes none"),
        ("from=web&to=six&protocol=tcp&port=65536", 400, "port"),
        ("from=web&to=six&protocol=sctp&port=1", 400, "protocol"),
        ("from=web&to=web", 400, "the same port"),
        (f"from=web&to={only_six['address']}", 400, "same IP version"),
        ("from=web&to=224.0.0.1", 400, "multicast"),
        ("from=web&to=db", 409, own.db["id"]),
        ("from=web&to=10.1.0.256", 404, "no IP address"),
        ("from=192.0.2.1&to=192.0.2.2", 404, "No port of yours"),
    ]:
        assert cause in own.api.refused(status, "GET", f"/trace?{query}")["message"], query


def test_only_who_began_a_live_trace_may_read_it_and_a_reader_begins_none(fleet, own):
    fleet.settle()
    body, project = (
        {"trace": {"from": "web", "to": "db"}},
        fleet.admin.get(f"/v3/projects/{own.api.project_id}")["name"],
    )
    live = own.api.expect(201, "POST", "/trace", body)["trace"]["live"]
    assert (live["status"], live["verdict"]) == ("DONE", None)
    assert own.api.get(f"/trace/{live['id']}")["live"] == live
    reader = fleet.account("reader", project)
    assert decider(trace(reader, "web", "db")) is None
    reader.refused(404, "GET", f"/trace/{live['id']}")
    own.api.refused(400, "POST", "/trace", {"trace": body["trace"] | {"protocol": "tcp", "port": True}})
    reader.refused(403, "POST", "/trace", body)
    own.api.refused(
        400, "POST", "/trace", {"trace": {"from": "198.18.0.1", "to": own.floating(own.web)["floating_ip_address"]}}
    )


@pytest.mark.slow
def test_live_traces_are_limited_and_forgotten_and_a_silent_host_changes_no_verdict(cloud, monkeypatch):
    monkeypatch.setattr(host_states, "is_simulated", lambda host: False)  # It then reports as one of the last release.
    cloud.join("host1")
    network, _ = cloud.admin.network_with_subnet(enable_dhcp=False)
    a, b = (cloud.admin.create("ports", {"binding:host_id": "host1"}, network_id=network["id"]) for _ in "ab")
    cloud.settle()
    body = {"trace": {"from": a["id"], "to": b["id"]}}
    path = [f"/trace/{cloud.admin.expect(201, 'POST', '/trace', body)['trace']['live']['id']}" for _ in range(3)][-1]
    assert "live traces at once" in cloud.admin.refused(429, "POST", "/trace", body)["message"]

    cloud.advance(5)
    traced = wait_for(lambda: (it := cloud.admin.get(path))["live"]["status"] == "DONE" and it, "the trace to end")
    assert (traced["verdict"], traced["live"]["verdict"]) == ("delivered", None)
    assert ("of an earlier release" in traced["live"]["summary"], traced["live"]["sightings"]) == (True, [])
    ends = " > ".join(each["fixed_ips"][0]["ip_address"] for each in (a, b))
    assert cloud.admin.get(f"/events?resource_id={a['id']}")[-1]["message"] == f"admin created probe icmp {ends}."
    cloud.advance(300)
    wait_for(lambda: cloud.admin.request("GET", path).status_code == 404, "it to be forgotten")


def test_a_port_in_error_may_still_pass_packets(fleet, own):
    fleet.settle()
    failing = {"status": "ERROR", "status_description": "host2 cannot build it."}
    fleet.call(fleet.server.database.write(lambda tx: tx.note(tx.table("port"), own.db["id"], **failing)))
    traced = trace(fleet.admin, own.web, own.db)
    assert (decider(traced), traced["complete"]) == (("port", own.db["id"]), False)
    assert ("cannot build" in traced["summary"], "host2" in json.dumps(trace(own.api, "web", "db"))) == (True, False)


def test_a_dead_host_a_stranger_and_an_unbound_port_are_named(cloud):
    hosts = [cloud.join("host1"), cloud.join("host2"), cloud.join("host3", admit=False)]
    network, _ = cloud.admin.network_with_subnet(enable_dhcp=False)
    a, b = (cloud.admin.create("ports", {"binding:host_id": "host1"}, network_id=network["id"]) for _ in "ab")
    hosts[1].die()
    for host, by, words in [
        ("", ("port", b["id"]), "No guest is plugged into"),
        ("host9", ("port", b["id"]), "No host named host9 has joined"),
        ("host3", ("host", hosts[2].id), "is not a member"),
        ("host2", ("host", hosts[1].id), "it is not alive"),
    ]:
        cloud.admin.update("ports", b["id"], {"binding:host_id": host})
        cloud.settle()
        traced = trace(cloud.admin, a, b)
        assert (decider(traced), words in traced["summary"]) == (by, True), traced["summary"]
