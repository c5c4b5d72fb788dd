"""Every route, for every kind of caller. A new route fails here until it is in the table."""

import re

import pytest

from tests.support.http import LBAAS, singular
from tests.support.inhabited import IN_OCTAVIA, OF_OCTAVIA, RULES, contents, filled, inhabit, octavia_bodies

IN = "let in"
# For no token, a reader and a member of the owner's project, a member of another project, and an administrator.
ANYONE = IN, IN, IN, IN, IN
USERS = 401, IN, IN, IN, IN
MEMBERS = 401, 403, IN, IN, IN
OWN_READERS = 401, IN, IN, 404, IN
OWN_MEMBERS = 401, 403, IN, 404, IN
ADMINS = 401, 403, 403, 403, IN
OWN_ADMINS = 401, 403, 403, 404, IN
HIDDEN = 401, 404, 404, 404, IN
# Where the path names a project or a user, there is nothing to hide. The member is that user.
ITS_READERS = 401, IN, IN, 403, IN
ITS_MEMBERS = 401, 403, IN, 403, IN
THAT_USER = 401, 403, IN, 403, 403
THAT_USER_OR_ADMINS = ITS_MEMBERS

TAGGED = [
    *("networks", "subnets", "ports", "routers", "floatingips", "qos/policies", "subnetpools"),
    *("security-groups", "security-group-rules", "address-groups"),
]
OWNED = [
    *TAGGED,
    *("address-scopes", "rbac-policies"),
    *(f"lb/{name}" for name in ("pools", "vips", "members", "health_monitors")),
    *(f"fwaas/firewall_{name}" for name in ("rules", "policies", "groups")),
]
QOS_RULES = [f"qos/policies/*/{name}" for name in RULES]
WRITABLE = [name for name in OWNED if name != "qos/policies"]
TAG_OWNERS = [*TAGGED, "policies"]  # Clients tag a QoS policy without the prefix.
FORWARDINGS, CREDENTIALS = "floatingips/*/port_forwardings", "/v3/users/*/application_credentials"
HOSTED = ["dhcp-networks", "l3-routers"]

# Paths are under /v2.0 unless they start with a slash.
TABLE = [
    (ANYONE, "GET", ["/", "/healthz", "/readyz", "/v3", "/ca.pem", "/openapi"]),
    (ANYONE, "POST", ["/v3/auth/tokens"]),
    (USERS, "GET", ["/v2.0", "extensions", "extensions/*", "availability_zones", "service-providers", "agents"]),
    (USERS, "GET", ["qos/rule-types", "/v3/auth/tokens", "/v3/domains", "/v3/domains/*", "/v3/roles", "/v3/roles/*"]),
    (USERS, "GET", [*OWNED, "events"]),
    (HIDDEN, "GET", ["events/*"]),
    (USERS, "GET", ["trace", "trace/*"]),  # tests/services/test_trace.py has what each of them is told.
    (MEMBERS, "POST", ["trace"]),
    (USERS, "POST", ["/v3/users/*/password"]),
    (USERS, "HEAD DELETE", ["/v3/auth/tokens"]),
    (MEMBERS, "POST", WRITABLE),
    (OWN_READERS, "GET", [f"{name}/*" for name in OWNED + QOS_RULES] + QOS_RULES + ["lb/pools/*/stats"]),
    (OWN_READERS, "GET", [f"{name}/*/{end}" for name in TAG_OWNERS for end in ("tags", "tags/*")]),
    (OWN_MEMBERS, "PUT", [f"{name}/*" for name in WRITABLE if name != "security-group-rules"]),
    (OWN_MEMBERS, "DELETE", [f"{name}/*" for name in WRITABLE]),
    (OWN_MEMBERS, "PUT DELETE", [f"{name}/*/tags/*" for name in TAG_OWNERS]),
    (OWN_MEMBERS, "PUT POST DELETE", [f"{name}/*/tags" for name in TAG_OWNERS]),
    (
        OWN_MEMBERS,
        "PUT",
        [f"routers/*/{a}_{b}" for a in ("add", "remove") for b in ("router_interface", "extraroutes")],
    ),
    (OWN_MEMBERS, "PUT", [f"fwaas/firewall_policies/*/{verb}_rule" for verb in ("insert", "remove")]),
    (OWN_MEMBERS, "POST", ["lb/pools/*/health_monitors"]),
    (OWN_MEMBERS, "DELETE", ["lb/pools/*/health_monitors/*"]),
    (OWN_MEMBERS, "PUT", [f"subnetpools/*/{verb}_prefixes" for verb in ("add", "remove")]),
    (OWN_MEMBERS, "PUT", [f"address-groups/*/{verb}_addresses" for verb in ("add", "remove")]),
    (OWN_READERS, "GET", [f"{name}/*/drops" for name in ("ports", "fwaas/firewall_groups", "fwaas/firewall_rules")]),
    (OWN_READERS, "GET", [FORWARDINGS, f"{FORWARDINGS}/*"]),
    (OWN_MEMBERS, "POST", [FORWARDINGS]),
    (OWN_MEMBERS, "PUT DELETE", [f"{FORWARDINGS}/*"]),
    (
        USERS,
        "GET",
        ["default-security-group-rules", "default-security-group-rules/*", "quotas/project", "quotas/tenant"],
    ),
    (ADMINS, "POST", ["default-security-group-rules"]),
    (ADMINS, "DELETE", ["default-security-group-rules/*"]),
    (ITS_READERS, "GET", ["quotas/*", "quotas/*/default", "quotas/*/details"]),
    (ADMINS, "PUT DELETE", ["quotas/*"]),
    (ADMINS, "GET", ["quotas", "network-ip-availabilities", "network-ip-availabilities/*"]),
    (ITS_MEMBERS, "GET DELETE", ["auto-allocated-topology/*"]),
    (THAT_USER, "POST", [CREDENTIALS]),
    (THAT_USER_OR_ADMINS, "GET", [CREDENTIALS]),
    (THAT_USER_OR_ADMINS, "GET DELETE", [f"{CREDENTIALS}/*"]),
    (THAT_USER_OR_ADMINS, "GET", ["/v3/users/*/access_rules", "/v3/users/*/access_rules/*"]),
    (ADMINS, "GET POST", ["ports/*/bindings"]),
    (ADMINS, "GET PUT DELETE", ["ports/*/bindings/*"]),
    (ADMINS, "PUT", ["ports/*/bindings/*/activate"]),
    (HIDDEN, "GET DELETE", ["agents/*"]),
    (ADMINS, "POST", ["tunnel_keys/rotate"]),
    (ADMINS, "GET", ["tunnels", "tasks", "placements", "hosts", "status", "explanations"]),
    (ADMINS, "GET", ["networks/*/dhcp-agents", "routers/*/l3-agents", "lb/pools/*/loadbalancer-agent"]),
    (ADMINS, "GET", ["agents/*/loadbalancer-pools", "qos/rule-types/*", "/metrics", "/v3/role_assignments"]),
    (ADMINS, "GET", ["hosts/*/guest_ports", "/v3/users/*/projects", "/v3/projects/*/users/*/roles"]),
    (ADMINS, "GET POST", ["agent_memberships", "join_tokens", "relocations", "/v3/projects", "/v3/users"]),
    (ADMINS, "GET POST", [f"agents/*/{name}" for name in HOSTED]),
    (ADMINS, "GET DELETE", ["agent_memberships/*", "join_tokens/*", "relocations/*", "hosts/*"]),
    ((404,) * len(ADMINS), "POST", ["tokens"]),
    (ADMINS, "GET", ["addons", "keys"]),
    (ADMINS, "POST", ["rotations"]),
    (ADMINS, "GET DELETE", ["addons/*"]),
    (ADMINS, "GET PATCH DELETE", ["/v3/projects/*", "/v3/users/*"]),
    (ADMINS, "POST", ["agents", "relocation_plans", "qos/policies", *QOS_RULES]),
    (OWN_ADMINS, "PUT DELETE", [f"{name}/*" for name in ("qos/policies", *QOS_RULES)]),
    (ADMINS, "PUT", ["agents/*", "hosts/*"]),
    (ADMINS, "GET HEAD PUT DELETE", ["/v3/projects/*/users/*/roles/*", "/v3/projects/*/tags/*"]),
    (ADMINS, "GET PUT DELETE", ["/v3/projects/*/tags"]),
    (ADMINS, "DELETE", [f"agents/*/{name}/*" for name in HOSTED]),
    (ANYONE, "GET", ["/load-balancer"]),
    (USERS, "GET", [f"/{name}" for name in OF_OCTAVIA]),
    (USERS, "GET", [f"/{LBAAS}/{name}" for name in ("providers", "quotas", "quotas/defaults")]),
    (MEMBERS, "POST", [f"/{OF_OCTAVIA[0]}"]),
    (OWN_MEMBERS, "POST", [f"/{name}" for name in OF_OCTAVIA[1:] + IN_OCTAVIA]),
    (OWN_MEMBERS, "PUT", [f"/{IN_OCTAVIA[0]}"]),
    (OWN_MEMBERS, "PUT DELETE", [f"/{name}/*" for name in OF_OCTAVIA + IN_OCTAVIA]),
    (OWN_READERS, "GET", [f"/{name}/*" for name in OF_OCTAVIA + IN_OCTAVIA] + [f"/{name}" for name in IN_OCTAVIA]),
    (OWN_READERS, "GET", [f"/{LBAAS}/loadbalancers/*/{name}" for name in ("status", "statuses", "stats")]),
    (OWN_READERS, "GET", [f"/{LBAAS}/listeners/*/stats"]),
    (ITS_READERS, "GET", [f"/{LBAAS}/quotas/*"]),
    (ADMINS, "PUT DELETE", [f"/{LBAAS}/quotas/*"]),
    (ADMINS, "PUT", [f"/{LBAAS}/loadbalancers/*/failover"]),
    (ADMINS, "GET", ["agents/*/agent-loadbalancers", "lbaas/loadbalancers/*/loadbalancer-hosting-agent"]),
]
EXPECTED = {
    (method, path if path.startswith("/") else f"/v2.0/{path}"): outcomes
    for outcomes, methods, paths in TABLE
    for method in methods.split()
    for path in paths
}


def body_for(method, path, ids):
    """A valid one where a stranger has to get past its check to be refused."""
    *_, collection, last = f"/{path}".split("/")
    name = collection if last == "*" else last
    if method not in ("PUT", "POST") or (name, last) == ("tags", "*"):
        return None
    if LBAAS in path and last != "*":
        return {last: []} if method == "PUT" else {singular(last): octavia_bodies(ids).get(last, {})}
    for pattern, body in {
        "tags": {"tags": ["red"]},
        ".*_router_interface": {"subnet_id": ids["subnets"]},
        ".*_extraroutes": {"router": {"routes": []}},
        "(insert|remove)_rule": {"firewall_rule_id": ids["fwaas/firewall_rules"]},
        ".*_prefixes": {"prefixes": ["10.33.0.0/16"]},
        ".*_addresses": {"addresses": ["192.0.2.0/24"]},
        "application_credentials": {"application_credential": {"name": "another"}},
    }.items():
        if re.fullmatch(pattern, name):
            return body
    values = {"id": ids["lb/health_monitors"]} if path.endswith("*/health_monitors") else RULES.get(name, {})
    if last == "port_forwardings":
        values = {"internal_port_id": ids["ports"], "internal_port": 22, "external_port": 22}
    return {singular(name): values}


def test_the_table_has_every_route(shared_cloud):
    routes = {(route.method, re.sub(r"\{\w+\}", "*", route.path)) for route in shared_cloud.server.routes}

    assert routes == EXPECTED.keys()


@pytest.mark.slow
def test_each_caller_gets_what_the_table_says(cloud):
    host = cloud.join("a")
    ids = inhabit(cloud) | {"tags": "red", "agents": host.agent("L3 agent")["id"], "hosts": host.id}
    ids |= {"events": cloud.admin.get("/events?kind=join")[0]["id"]}
    ids |= {"health_monitors": ids["lb/health_monitors"], "policies": ids["qos/policies"]}
    ids |= {"network-ip-availabilities": ids["networks"], "quotas": cloud.member.project_id}
    user = "parent of application_credentials"
    whose = {"auto-allocated-topology": cloud.member.project_id, user: ids[user]}
    ids |= whose
    callers = cloud.anonymous, cloud.account("reader"), cloud.member, cloud.account("member", "other"), cloud.admin
    calls = [(*route, *pair) for route, outcomes in EXPECTED.items() for pair in zip(callers, outcomes, strict=True)]
    before, wrong = contents(cloud.admin), []

    for method, path, caller, refusal in (call for call in calls if call[-1] != IN):
        status = caller.request(method, filled(path, ids), body_for(method, path, ids)).status_code
        wrong += [(method, path, callers.index(caller), status)] * (status != refusal)
    assert contents(cloud.admin) == before

    for method, path, caller, _ in (call for call in calls if call[-1] == IN):
        # Writes get ids and bodies that change nothing which another call needs.
        status = caller.request(method, filled(path, ids if method == "GET" else whose)).status_code
        must_find = method == "GET" and EXPECTED[method, path] in (OWN_READERS, HIDDEN, ITS_READERS, ITS_MEMBERS)
        is_wrong = status in (401, 403) or status >= 500 or (must_find and status >= 400)
        wrong += [(method, path, callers.index(caller), status)] * is_wrong
    assert wrong == []


def test_another_project_lists_none_of_it(cloud):
    ids, stranger = inhabit(cloud), cloud.account("member", "other")

    assert {each["id"] for name in OWNED + OF_OCTAVIA for each in stranger.get(f"/{name}")}.isdisjoint(ids.values())


def test_an_administrative_action_names_who_acted(cloud):
    host = cloud.join("a")
    for act in (
        lambda: cloud.admin.create("v3/projects", name="new"),
        lambda: cloud.admin.update("hosts", host.id, cordoned=True),
        lambda: cloud.admin.create("join_tokens"),
    ):
        last = cloud.admin.get("/events")[-1]["id"]

        act()

        assert {event["actor"] for event in cloud.admin.get(f"/events?after={last}")} == {"admin"}
