"""What a request's event says, who is shown what, and how events are found."""

import itertools
import json
import logging

import pytest

from netmuster.server.api.history.details import VALUE_BYTES
from netmuster.server.api.history.showing import MOST_SHOWN
from netmuster.server.store.events import record_move

_numbers = itertools.count()


@pytest.fixture(scope="module")
def stranger(shared_cloud):
    return shared_cloud.account("member", "other")


@pytest.fixture
def network(shared_cloud):
    shared_cloud.member.get("/security-groups")  # Or the first port would bring the default group with it.
    return shared_cloud.member.network_with_subnet("10.0.0.0/16", enable_dhcp=False)[0]


def history(api, thing):
    return api.get(f"/events?resource_id={thing['id']}")


def test_a_port_s_life_is_one_event_for_each_request(shared_cloud, network, caplog):
    api = shared_cloud.member
    caplog.set_level(logging.INFO, "netmuster")
    group, port = api.create("security-groups", name="web"), api.create("ports", network_id=network["id"], name="web")
    changes = {"name": "web-1", "security_groups": [group["id"]]}
    reply = api.request("PUT", f"/ports/{port['id']}", {"port": changes})
    api.update("ports", port["id"], changes)  # Which changes nothing.
    api.expect(201, "PUT", f"/ports/{port['id']}/tags/red")
    api.delete("ports", port["id"])

    made, changed, tagged, deleted = found = history(api, port)

    assert [(it["kind"], it["message"]) for it in found] == [
        ("create", "demo created port web."),
        ("update", "demo changed port web-1: name, security_groups."),
        ("update", "demo changed port web-1: tags."),
        ("delete", "demo deleted port web-1."),
    ]
    (user,) = shared_cloud.admin.get("/v3/users?name=demo")
    thing = {"resource_type": "port", "resource_id": port["id"], "project_id": api.project_id}
    values = {"old": {key: port[key] for key in changes}, "new": changes, "withheld": [], "abridged": []}
    assert changed == thing | {key: changed[key] for key in ("id", "created_at", "kind", "message")} | {
        "actor": "demo",
        "user_id": user["id"],
        "user_project_id": api.project_id,
        "address": "127.0.0.1",
        "request": f"PUT /v2.0/ports/{port['id']}",
        "request_id": reply.headers["x-openstack-request-id"],
        "changes": [thing | values | {"action": "update", "name": "web-1"}],
        "change_count": 1,
    }
    assert made["changes"][0]["new"].items() <= port.items()
    assert made["changes"][0]["new"].keys() >= {"fixed_ips", "mac_address", "security_groups"}
    assert (tagged["changes"][0]["old"], tagged["changes"][0]["new"]) == ({"tags": []}, {"tags": ["red"]})
    assert deleted["changes"][0]["old"].items() >= changes.items()
    assert api.get(f"/events/{changed['id']}") == changed
    assert api.get("/events?resource=web-1") == found
    (line,) = (it for it in caplog.messages if it.startswith("DELETE"))
    assert line.endswith(f"by 'demo' ({user['id']}) in project {api.project_id} from 127.0.0.1")


def test_the_log_names_who_logged_in_and_who_was_refused(shared_cloud, caplog):
    caplog.set_level(logging.INFO, "netmuster")

    shared_cloud.log_in("netmuster-demo").refused(403, "POST", "/join_tokens", {"join_token": {}})

    assert ["by 'demo'" in it for it in caplog.messages if it.startswith("POST")] == [True, True]


def test_a_refused_request_leaves_nothing(shared_cloud, network, stranger):
    last = shared_cloud.admin.get("/events")[-1]["id"]
    twins = [{"network_id": network["id"], "mac_address": "fa:16:3e:00:00:01"}] * 2

    shared_cloud.member.refused(409, "POST", "/ports", {"ports": twins})
    stranger.refused(404, "DELETE", f"/networks/{network['id']}")

    assert shared_cloud.admin.get(f"/events?after={last}") == []


def test_each_thing_that_a_request_touched_finds_its_one_event(shared_cloud):
    api = shared_cloud.member
    router, group = api.create("routers", name="edge"), api.create("security-groups")
    port = api.router_port("10.9.0.0/24", router)
    rule = api.create("security-group-rules", security_group_id=group["id"], direction="ingress", protocol="tcp")
    network, subnet = api.network_with_subnet()
    api.delete("networks", network["id"])

    assert history(api, port) == history(api, router)[1:]
    assert history(api, port)[0]["message"] == f"demo changed router edge, and created port {port['id']}."
    assert history(api, rule) == history(api, group)[1:]
    assert history(api, rule)[0]["changes"][0]["new"]["protocol"] == "tcp"
    assert history(api, subnet)[-1] == history(api, network)[-1]
    assert {it["action"] for it in history(api, subnet)[-1]["changes"]} == {"delete"}


def test_one_event_is_bounded_and_still_has_each_thing(shared_cloud, network, monkeypatch):
    api, count = shared_cloud.member, MOST_SHOWN + 20
    monkeypatch.setattr("netmuster.server.api.history.recording.EVENT_BYTES", 4096)
    shared_cloud.admin.update("quotas", api.project_id, port=-1)
    ports = api.expect(201, "POST", "/ports", {"ports": [{"network_id": network["id"]}] * count})["ports"]

    (first,), (last,) = history(api, ports[0]), history(api, ports[-1])

    assert (first["id"], first["change_count"], len(first["changes"])) == (last["id"], count, MOST_SHOWN)
    assert first["message"] == f"demo created port {ports[0]['id']}, and made {count - 1} other changes."
    assert first["changes"][0]["new"]["mac_address"] == ports[0]["mac_address"]
    its = last["changes"][-1]
    assert (its["resource_id"], its["new"], "mac_address" in its["withheld"]) == (ports[-1]["id"], {}, True)


def test_of_a_long_list_only_the_difference_is_kept(shared_cloud):
    api, addresses = shared_cloud.member, [f"192.0.2.{n}/32" for n in range(VALUE_BYTES // 12)]
    group = api.create("address-groups", addresses=addresses)
    api.expect(200, "PUT", f"/address-groups/{group['id']}/add_addresses", {"addresses": ["10.0.0.0/8"]})

    made, added = (event["changes"][0] for event in history(api, group))

    assert (made["withheld"], "addresses" in made["new"]) == (["addresses"], False)
    assert (added["old"], added["new"]) == ({"addresses": []}, {"addresses": ["10.0.0.0/8"]})
    assert added["abridged"] == ["addresses"]


def test_a_member_learns_nothing_of_hosts_or_of_what_is_for_administrators(cloud):
    admin, api, host = cloud.admin, cloud.member, cloud.join("hidden-host")
    provider = {"provider:network_type": "vxlan", "provider:segmentation_id": 987654}
    network = admin.create("networks", provider, project_id=api.project_id)
    admin.create("subnets", network_id=network["id"], cidr="10.0.0.0/24", ip_version=4, project_id=api.project_id)
    port = api.create("ports", network_id=network["id"])
    admin.update("ports", port["id"], {"binding:host_id": "elsewhere"})
    admin.update("ports", port["id"], {"binding:host_id": host.name, "name": "bound"})
    admin.update("hosts", host.id, fenced=True)

    _, seen = history(api, port)

    assert [it["message"] for it in history(admin, port)[1:]] == [
        f"admin changed port {port['id']}: binding:host_id.",
        "admin changed port bound: binding:host_id, name.",
    ]
    assert (seen["message"], seen["changes"][0]["new"]) == ("admin changed port bound: name.", {"name": "bound"})
    assert (seen["actor"], seen["address"], seen["request"], seen["user_project_id"]) == ("admin", None, None, None)
    everything = json.dumps(api.get("/events"))
    for secret in (host.name, host.id, "elsewhere", "binding:host_id", "provider:", "987654", admin.project_id):
        assert secret not in everything
        assert secret in json.dumps(admin.get("/events"))
    assert api.get(f"/events?resource={host.name}") == history(api, {"id": host.id}) == []
    for query in (f"host={host.name}", "address=127.0.0.1", "message=x", "sort_key=address&sort_dir=asc"):
        api.refused(400, "GET", f"/events?{query}")


def test_projects_that_share_a_network_learn_nothing_of_each_other(shared_cloud, network, stranger):
    owner = shared_cloud.member
    grant = {"object_type": "network", "object_id": network["id"], "action": "access_as_shared"}
    owner.create("rbac-policies", grant, target_tenant=stranger.project_id)
    port = stranger.create("ports", network_id=network["id"], name="theirs")
    owner.delete("ports", port["id"])

    (deletion,), (made, deleted) = history(owner, port), history(stranger, port)

    assert (deletion["message"], deletion["changes"]) == (f"demo deleted port {port['id']}.", [])
    assert deleted["message"] == "Somebody outside the project deleted port theirs."
    assert not any(it in json.dumps(stranger.get("/events")) for it in ("demo", owner.project_id))
    assert stranger.get("/events?user=demo") == history(stranger, network) == []
    assert owner.get("/events?resource=theirs") == owner.get(f"/events?project_id={stranger.project_id}") == []
    owner.refused(404, "GET", f"/events/{made['id']}")


def test_a_bulk_for_two_projects_shows_each_its_own(shared_cloud, stranger):
    callers = {"mine": shared_cloud.member, "yours": stranger}
    bodies = [{"name": name, "project_id": api.project_id} for name, api in callers.items()]
    made = shared_cloud.admin.expect(201, "POST", "/address-groups", {"address_groups": bodies})["address_groups"]

    for (name, api), own, other in zip(callers.items(), made, made[::-1], strict=True):
        (event,) = history(api, own)
        assert (event["message"], event["change_count"]) == (f"admin created address group {name}.", 1)
        assert not any(other[key] in json.dumps(event) for key in ("id", "name", "project_id"))
        assert history(api, other) == []


@pytest.mark.parametrize("role", ["admin", "member"])
def test_each_filter_is_paged_both_ways(shared_cloud, stranger, role):
    api, name = getattr(shared_cloud, role), f"paged{next(_numbers)}"
    after = shared_cloud.admin.get("/events")[-1]["id"]
    group = shared_cloud.member.create("address-groups", name=name)
    for n in range(4):
        shared_cloud.member.update("address-groups", group["id"], name=f"renamed{n}")
        stranger.create("networks")
    own = [it["id"] for it in history(api, group)]
    first = api.get(f"/events/{own[0]}")

    for query, expected in {
        f"resource={name}": own,
        "user=demo": own,
        f"user={first['user_id']}&resource_type=address_group": own,
        f"project=demo&since={first['created_at']}&until=2999-01-01": own,
        "kind=update": own[1:],
        f"request_id={first['request_id']}": own[:1],
        f"resource_id={group['id']}&kind=create": own[:1],
        "until=2001-01-01T00:00:00%2B01:00": [],
    }.items():
        path = f"/events?after={after}&limit=2&{query}"
        assert [it["id"] for it in api.pages(path)] == expected, query
        assert [it["id"] for it in api.pages(f"{path}&sort_key=id&sort_dir=desc")] == expected[::-1], query
        assert [it["id"] for it in api.pages(f"{path}&page_reverse=true", "previous")] == expected, query
    assert len(own) == 5
    assert "since takes a time" in api.refused(400, "GET", "/events?since=yesterday")["message"]


def test_a_host_s_call_is_an_event(shared_cloud, network):
    host = shared_cloud.join("caller")
    shared_cloud.admin.update("networks", network["id"], hosts_may_attach=True)
    values = {"network": network["id"], "name": "job", "guest": "abc", "device_owner": "host:namespace"}
    port = host.simulated.link.calls("make_port", values).result()["port"]

    (event,), (seen,) = history(shared_cloud.admin, port), history(shared_cloud.member, port)

    assert event["message"] == "host caller created port job."
    assert (event["host"], event["address"], event["request"]) == ("caller", "127.0.0.1", "make_port")
    assert seen["message"] == "Somebody outside the project created port job."
    assert not any(it in json.dumps(seen) for it in ("caller", host.id, "127.0.0.1"))


def test_a_project_s_id_may_be_as_long_as_keystone_likes(shared_cloud):
    id = "p" * 255
    shared_cloud.call(shared_cloud.server.database.write(lambda tx: tx.registry.quotas.store.put(tx, id, {"port": 7})))

    shared_cloud.admin.expect(204, "DELETE", f"/quotas/{id}")

    (event,) = history(shared_cloud.admin, {"id": id})
    assert (event["resource_id"], event["changes"][0]["old"]) == (id, {"limits": {"port": 7}})


def test_logouts_and_passwords_are_told_in_plain_words(cloud):
    admin, user = cloud.admin, cloud.account("member")
    own, revoked = cloud.log_in("netmuster-demo"), cloud.log_in("netmuster-demo")
    who = user.expect(200, "GET", "/v3/auth/tokens", headers={"X-Subject-Token": user.token})["token"]["user"]
    after = admin.get("/events")[-1]["id"]

    for caller, subject in ((own, own), (admin, revoked)):
        caller.expect(204, "DELETE", "/v3/auth/tokens", headers={"X-Subject-Token": subject.token})
    user.expect(
        204, "POST", f"/v3/users/{who['id']}/password", {"user": {"original_password": "secret", "password": "other"}}
    )

    seen, everything = ([it["message"] for it in api.get(f"/events?after={after}")] for api in (cloud.member, admin))
    assert seen == ["demo logged out.", f"{who['name']} changed their own password."]
    assert everything[:2] == ["demo logged out.", "admin revoked a token of demo."]


def test_quotas_are_changed_under_their_project_s_name(shared_cloud):
    api = shared_cloud.account("member", "limited")
    shared_cloud.admin.update("quotas", api.project_id, port=7)
    shared_cloud.admin.expect(204, "DELETE", f"/quotas/{api.project_id}")

    found = api.get("/events?resource_type=quota")

    assert {(it["kind"], it["message"]) for it in found} == {
        ("update", "admin changed the quotas of project limited: limits.")
    }
    assert [it["changes"][0]["new"] for it in found] == [{"limits": {"port": 7}}, {"limits": {}}]


def test_an_owner_sees_an_administrator_s_policy_on_its_network(shared_cloud, network, stranger):
    grant = {"object_type": "network", "object_id": network["id"], "action": "access_as_shared"}
    policy = shared_cloud.admin.create("rbac-policies", grant, target_tenant=stranger.project_id)
    shared_cloud.admin.delete("rbac-policies", policy["id"])

    found = history(shared_cloud.member, network)[-2:]

    assert [it["message"] for it in found] == [
        f"admin {verb} RBAC policy {policy['id']}." for verb in ("created", "deleted")
    ]
    assert found[0]["changes"][0]["new"] == grant | {"target_tenant": stranger.project_id}
    assert shared_cloud.admin.project_id not in json.dumps(found)
    assert history(stranger, network) == history(stranger, policy) == []


def test_a_move_calls_a_load_balancer_by_its_noun(shared_cloud):
    host, row = shared_cloud.join("mover"), {"id": "balancer", "name": "shop"}

    shared_cloud.call(
        shared_cloud.server.database.write(lambda tx: record_move(tx, "loadbalancer", row, None, host.id, "it is new"))
    )

    assert history(shared_cloud.admin, row)[0]["message"] == "Load balancer shop went to mover, as it is new."
