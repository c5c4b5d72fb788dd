"""Every route that writes leaves one event, and no secret in it. A new route fails here until it is called."""

import base64
import re
from contextlib import closing

import pytest

from netmuster.server.store.tables import (
    application_credentials,
    event_changes,
    events,
    join_tokens,
    ports,
    secrets,
    users,
)
from tests.server.test_access import TAG_OWNERS
from tests.support.cloud import Cloud
from tests.support.http import LBAAS, Caller, log_in, singular
from tests.support.inhabited import IN_OCTAVIA, OF_OCTAVIA, RULES, filled, inhabit, octavia_bodies

CANARY = "canary-8d1f"
# The first two are refused for everybody. The last needs an add-on, as in tests/extensions/test_removal.py.
NOT_CALLED = {("POST", "/v2.0/tokens"), ("POST", "/v2.0/agents"), ("DELETE", "/v2.0/addons/{name}")}


@pytest.fixture
def cloud(tmp_path):
    """On SQLite alone, as what is recorded does not depend on the database."""
    with closing(Cloud(tmp_path)) as cloud:
        yield cloud.start()


@pytest.fixture
def writes(monkeypatch):
    """The method, path and request id of each write that succeeds."""
    found, request = [], Caller.request

    def noting(self, method, *rest, **more):
        reply = request(self, method, *rest, **more)
        if reply.ok and method != "GET":
            found.append((method, reply.request.path_url.partition("?")[0], reply.headers["x-openstack-request-id"]))
        return reply

    monkeypatch.setattr(Caller, "request", noting)
    return found


def call(api, method, path, body=None, headers=()):
    reply = api.request(method, path, body, headers)
    assert reply.ok, f"{method} {path}: {reply.text}"
    return next(iter(reply.json().values())) if reply.content and reply.json() else None


def change_each(api, ids):
    for name in TAG_OWNERS:
        tags = f"/{name}/{ids.get(name, ids['qos/policies'])}/tags"
        for method, end, body in (("PUT", "", ["a"]), ("POST", "", ["b"]), ("PUT", "/c", None), ("DELETE", "/c", None)):
            call(api, method, tags + end, body and {"tags": body})
        call(api, "DELETE", tags)
    special = {name: {key: value + 2 for key, value in values.items()} for name, values in RULES.items()}
    special |= {name: {"admin_state_up": False} for name in ("lb/members", "lb/health_monitors")}
    special |= {"rbac-policies": {"target_tenant": "foe"}, "address-scopes": {"name": "changed"}}
    special |= {"ports": {"binding:profile": {"key": CANARY}}, IN_OCTAVIA[1]: {"value": CANARY}}
    special |= {OF_OCTAVIA[3]: {"url_path": f"/?token={CANARY}"}, IN_OCTAVIA[0]: {"weight": 7}}
    for name, path in member_paths(ids).items():
        if not name.endswith("security-group-rules"):
            call(api, "PUT", path, {singular(name): special.get(name, {"description": "changed"})})


def member_paths(ids):
    nested = dict.fromkeys(RULES, "qos/policies/*/") | {"port_forwardings": "floatingips/*/"}
    return {
        name: filled(f"/{'' if name.startswith(LBAAS) else 'v2.0/'}{nested.get(name, '')}{name}/*", ids)
        for name in ids
        if not name.startswith(("parent of", "application_credentials", "access_rules"))
    }


def act(api, ids):
    def put(name, action, body):
        call(api, "PUT", f"/{name}/{ids[name]}/{action}", body)

    route = {"router": {"routes": [{"destination": "10.7.0.0/24", "nexthop": "10.0.0.7"}]}}
    for verb in ("add", "remove"):
        put("routers", f"{verb}_extraroutes", route)
        put("subnetpools", f"{verb}_prefixes", {"prefixes": ["10.33.0.0/16"]})
        put("address-groups", f"{verb}_addresses", {"addresses": ["198.51.100.0/24"]})
    for verb in ("remove", "insert"):
        put("fwaas/firewall_policies", f"{verb}_rule", {"firewall_rule_id": ids["fwaas/firewall_rules"]})
    port = api.router_port("10.8.0.0/24")
    call(api, "PUT", f"/routers/{port['device_id']}/remove_router_interface", {"port_id": port["id"]})
    watching = f"/lb/pools/{ids['lb/pools']}/health_monitors"
    call(api, "DELETE", f"{watching}/{ids['lb/health_monitors']}")
    call(api, "POST", watching, {"health_monitor": {"id": ids["lb/health_monitors"]}})

    call(api, "DELETE", f"/{OF_OCTAVIA[3]}/{ids[OF_OCTAVIA[3]]}")
    for name in OF_OCTAVIA[1:] + IN_OCTAVIA:
        made = api.create(filled(f"/{name}", ids)[2:], octavia_bodies(ids)[name.rpartition("/")[2]])
        ids |= {name: made["id"]} if name == OF_OCTAVIA[3] else {}
    members = [{"address": "10.0.0.9", "protocol_port": 80, "subnet_id": ids["subnets"]}]
    call(api, "PUT", filled(f"/{IN_OCTAVIA[0]}", ids), {"members": members})


def run_fleet(cloud, ids, hosts):
    api, (a, b) = cloud.admin, hosts
    cloud.settle()
    call(api, "PUT", f"/{OF_OCTAVIA[0]}/{ids[OF_OCTAVIA[0]]}/failover")
    for name, key, shown in (("dhcp-networks", "network", "dhcp-agents"), ("l3-routers", "router", "l3-agents")):
        id = ids[f"{key}s"]
        hosted = f"/agents/{api.get(f'/{key}s/{id}/{shown}')[0]['id']}/{name}"
        call(api, "DELETE", f"{hosted}/{id}")
        call(api, "POST", hosted, {f"{key}_id": id})
    port = api.create("ports", {"binding:host_id": a.name}, network_id=ids["networks"], device_owner="compute:nova")
    bindings = f"/ports/{port['id']}/bindings"
    call(api, "POST", bindings, {"binding": {"host": b.name}})
    call(api, "PUT", f"{bindings}/{b.name}", {"binding": {"profile": {"key": CANARY}}})
    call(api, "PUT", f"{bindings}/{b.name}/activate")
    call(api, "DELETE", f"{bindings}/{a.name}")
    call(api, "POST", "/trace", {"trace": {"from": port["id"], "to": ids["ports"]}})
    api.delete("ports", port["id"])
    call(api, "POST", "/tunnel_keys/rotate")
    call(api, "POST", "/rotations", {"rotation": {"key": "token_key"}})
    for path, limits in ((f"/{LBAAS}/quotas", {"listener": 9}), ("/quotas", {"port": 99})):
        call(api, "PUT", f"{path}/{api.project_id}", {"quota": limits})
        call(api, "DELETE", f"{path}/{api.project_id}")

    spare = cloud.join("spare", admit=False)
    membership = api.create("agent_memberships", agent_id=spare.id, ip_address=spare.address)
    api.update("agents", agent := spare.agent("L3 agent")["id"], admin_state_up=False)
    api.delete("agents", agent)
    api.update("hosts", spare.id, cordoned=True)
    api.delete("relocations", api.create("relocations", kind="drain", host_id=a.id)["id"])
    api.delete("agent_memberships", membership["id"])
    spare.die()
    api.delete("hosts", spare.id)


def run_identity(cloud):
    """Returns secrets: those that it was given, and what the server stored of them."""
    api = cloud.admin
    user = api.create("v3/users", name="eve", password=f"{CANARY}1", api_key=CANARY)
    project = api.create("v3/projects", name="new", api_key=CANARY)
    role = f"/v3/projects/{project['id']}/users/{user['id']}/roles/{api.get('/v3/roles?name=member')[0]['id']}"
    call(api, "PUT", role)
    call(api, "PATCH", f"/v3/users/{user['id']}", {"user": {"password": f"{CANARY}2"}})
    call(api, "PATCH", f"/v3/projects/{project['id']}", {"project": {"description": "changed"}})
    for method, end, body in (("PUT", "", {"tags": ["a"]}), ("PUT", "/b", None), ("DELETE", "/b", None)):
        call(api, method, f"/v3/projects/{project['id']}/tags{end}", body)
    call(api, "DELETE", f"/v3/projects/{project['id']}/tags")
    eve, credentials = log_in(cloud.url, "eve", f"{CANARY}2", "new"), f"v3/users/{user['id']}/application_credentials"
    made = [eve.create(credentials, name="given", secret=CANARY), eve.create(credentials, name="random")]
    tokens = [api.create("join_tokens", purpose=purpose) for purpose in ("join", "metrics")]
    found = [eve.token, made[1]["secret"], *(it["token"][-20:] for it in tokens), *stored_secrets(cloud)]
    eve.delete(credentials, made[0]["id"])
    api.delete("join_tokens", tokens[0]["id"])
    change = {"original_password": f"{CANARY}2", "password": f"{CANARY}3"}
    call(eve, "POST", f"/v3/users/{user['id']}/password", {"user": change})
    token = log_in(cloud.url, "eve", f"{CANARY}3", "new").token
    call(Caller(cloud.url, token), "DELETE", "/v3/auth/tokens", headers={"X-Subject-Token": token})
    found += [token, *stored_secrets(cloud)]
    for path in (role, f"/v3/users/{user['id']}", f"/v3/projects/{project['id']}"):
        call(api, "DELETE", path)
    return found


def stored_secrets(cloud):
    hashes = [row["password_hash"] for row in cloud.rows(users)]
    hashes += [row["secret_hash"] for table in (application_credentials, join_tokens) for row in cloud.rows(table)]
    keys = [base64.b64encode(row["value"]).decode() for row in cloud.rows(secrets)]
    return [*hashes, *keys, *re.findall(r"'([0-9a-f]{32})'", str([row["tenure"] for row in cloud.rows(ports)]))]


def delete_each(cloud, ids):
    """Of what others depend on, a new one."""
    api, paths = cloud.admin, member_paths(ids)
    call(api, "DELETE", f"/auto-allocated-topology/{cloud.member.project_id}")
    network, subnet = api.network_with_subnet()
    fresh = {"subnets": subnet, "networks": network, "routers": api.create("routers")}
    fresh |= {"address-scopes": api.create("address-scopes", name="spare", ip_version=4)}
    fresh |= {"subnetpools": api.create("subnetpools", name="spare", prefixes=["10.64.0.0/16"])}
    fresh |= {"security-groups": api.create("security-groups")}
    for name, made in fresh.items():
        api.delete(name, made["id"])
    paths[OF_OCTAVIA[0]] += "?cascade=true"
    api.update("fwaas/firewall_groups", ids["fwaas/firewall_groups"], ports=[])
    first = [*IN_OCTAVIA, *(OF_OCTAVIA[n] for n in (4, 3, 2, 1, 0)), "lb/vips", "lb/members", "lb/pools"]
    for name in dict.fromkeys([*first, *reversed(paths)]):
        if name not in fresh:
            call(api, "DELETE", paths[name])


def route_of(cloud, method, path):
    fitting = (it for it in cloud.server.routes if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", it.path), path))
    return next(it for it in fitting if it.method == method)


@pytest.mark.slow
def test_each_write_is_one_event_with_no_secret(cloud, writes):
    hosts, ids = [cloud.join(name) for name in "ab"], inhabit(cloud)
    act(cloud.member, ids)
    run_fleet(cloud, ids, hosts)
    change_each(cloud.admin, ids)
    known = [CANARY, cloud.admin.token, *run_identity(cloud)]
    delete_each(cloud, ids)

    called = {id: route for method, path, id in writes if not (route := route_of(cloud, method, path)).read_only}
    writing = {(it.method, it.path) for it in cloud.server.routes if it.method != "GET" and not it.read_only}
    assert writing - {(it.method, it.path) for it in called.values()} == NOT_CALLED
    stored = cloud.admin.get("/events")
    for id, route in called.items():
        its = [it for it in stored if it["request_id"] == id]
        own = [it for it in its if it["changes"] or it["kind"] == "action"]
        assert len(own or its) == 1, (route.method, route.path, its)
        assert all(it["actor"] and it["user_id"] and it["address"] == "127.0.0.1" for it in its)
        assert all(it["request"].startswith(route.method) and it["message"].endswith(".") for it in its)
    text = str(cloud.call(cloud.server.database.read(lambda tx: [tx.find(events), tx.find(event_changes)])))
    assert [secret for secret in known if secret in text] == []
    assert not [it for it in stored if it["actor"] == "demo" and "quota" in it["message"]]
    assert cloud.admin.get(f"/events?resource_id={ids[OF_OCTAVIA[0]]}")[0]["resource_type"] == "loadbalancer"
    assert "admin changed host spare: cordoned" in text
    assert f"demo changed pool {ids['lb/pools']}: health_monitors." in text
    assert "admin changed user eve: password." in text
    assert not any(host.id in str(cloud.member.get("/events")) for host in hosts)
