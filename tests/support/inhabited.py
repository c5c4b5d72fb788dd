"""A cloud with one of everything in it, and a reading of all that it holds."""

import re

from tests.support.http import LBAAS

RULES = {
    "bandwidth_limit_rules": {"max_kbps": 900},
    "minimum_bandwidth_rules": {"min_kbps": 100},
    "dscp_marking_rules": {"dscp_mark": 26},
}
OF_OCTAVIA = [f"{LBAAS}/{name}" for name in ("loadbalancers", "listeners", "pools", "healthmonitors", "l7policies")]
IN_OCTAVIA = [f"{LBAAS}/pools/*/members", f"{LBAAS}/l7policies/*/rules"]
LISTS = [
    *OF_OCTAVIA,
    *("networks", "subnets", "ports", "routers", "floatingips", "qos/policies", "agent_memberships"),
    *(f"lb/{name}" for name in ("pools", "vips", "members", "health_monitors")),
    *(f"fwaas/firewall_{name}" for name in ("groups", "policies", "rules")),  # The first makes the defaults.
    *("security-groups", "security-group-rules", "default-security-group-rules", "address-groups"),
    *("subnetpools", "address-scopes", "rbac-policies"),
    *("v3/projects", "v3/users", "join_tokens", "agents", "hosts"),
]
_CHANGE_BY_THEMSELVES = {"status", "status_description", "updated_at", "revision_number", "state"}
_CHANGE_BY_THEMSELVES |= {"provisioning_status", "operating_status"}
_OF_HOSTS = {"id", "host", "name", "agent_type", "description", "admin_state_up", "member", "tunnel_address"}


def inhabit(cloud):
    """The project `demo` has one of each. Returns their ids by collection, and as "parent of NAME" a nested one's."""
    api, ids = cloud.member, {}

    def new(collection, **values):
        ids[collection] = api.create(collection, values)["id"]
        return ids[collection]

    external = {"router:external": True, "is_default": True}
    public, _ = cloud.admin.network_with_subnet("172.16.0.0/16", external, enable_dhcp=False)
    policy = ids["qos/policies"] = cloud.admin.create("qos/policies", name="slow", project_id=api.project_id)["id"]
    for name, values in RULES.items():
        ids[name] = cloud.admin.create(f"qos/policies/{policy}/{name}", values)["id"]
    network = new("networks", name="blå nät", description='It\'s "blue";\tmostly')
    subnet = new("subnets", network_id=network, cidr="10.0.0.0/24", ip_version=4, dns_nameservers=["192.0.2.53"])
    router = new("routers", external_gateway_info={"network_id": public["id"]})
    interface = api.expect(200, "PUT", f"/routers/{router}/add_router_interface", {"subnet_id": subnet})["port_id"]
    port = new("ports", network_id=network, qos_policy_id=policy, allowed_address_pairs=[{"ip_address": "10.0.0.99"}])
    new("floatingips", floating_network_id=public["id"], port_id=port)
    group, listed = new("security-groups", name="web"), new("address-groups", addresses=["192.0.2.0/24", "fd00::/8"])
    ssh = {"direction": "ingress", "protocol": "tcp", "port_range_min": 22, "port_range_max": 22}
    new("security-group-rules", security_group_id=group, remote_address_group_id=listed, **ssh)
    scope = new("address-scopes", name="campus", ip_version=4)
    blocks = new("subnetpools", name="blocks", prefixes=["10.32.0.0/16"], address_scope_id=scope)
    for name in list(ids.keys() - RULES.keys() - {"address-scopes"}):
        cloud.admin.expect(201, "PUT", f"/{name}/{ids[name]}/tags/red")

    http = {"subnet_id": subnet, "protocol": "HTTP"}
    monitor = new("lb/health_monitors", type="HTTP", delay=5, timeout=2, max_retries=3)
    pool = new("lb/pools", lb_method="ROUND_ROBIN", health_monitors=[monitor], **http)
    new("lb/members", pool_id=pool, address="10.0.0.9", protocol_port=80)
    new("lb/vips", pool_id=pool, protocol_port=80, **http)

    ids |= _load_balancer(api, subnet, group)

    rule = new("fwaas/firewall_rules", action="allow", protocol="tcp", destination_port="80:90")
    firewall = new("fwaas/firewall_policies", firewall_rules=[rule])
    new("fwaas/firewall_groups", ingress_firewall_policy_id=firewall, ports=[interface])

    server = api.create("ports", name="server", dns_name="server", network_id=network, security_groups=[group])["id"]
    named = {"floating_network_id": public["id"], "dns_name": "www", "dns_domain": "example.org."}
    floating = ids["parent of port_forwardings"] = api.create("floatingips", named)["id"]
    ends = {"internal_port_id": server, "internal_port_range": "80:89", "external_port_range": "8080:8089"}
    ids["port_forwardings"] = api.create(f"floatingips/{floating}/port_forwardings", ends)["id"]

    scoped = api.create("networks", name="scoped", dns_domain="scoped.example.")["id"]
    cloud.admin.update("networks", scoped, hosts_may_attach=True)
    api.create("subnets", network_id=scoped, ip_version=4, subnetpool_id=blocks, prefixlen=24, enable_dhcp=False)
    new("rbac-policies", object_type="network", object_id=scoped, action="access_as_shared", target_tenant="friend")
    default = {"is_default": True, "shared": True, "default_prefixlen": 26}
    cloud.admin.create("subnetpools", default, name="default", prefixes=["10.48.0.0/16"])
    api.get(f"/auto-allocated-topology/{api.project_id}")

    # Templates are the one thing that a new database has already, so these differ from those both ways.
    cloud.admin.delete("default-security-group-rules", _ipv6_from_own_group(cloud.admin)["id"])
    ping = cloud.admin.create("default-security-group-rules", direction="ingress", protocol="icmp")
    ids["default-security-group-rules"] = ping["id"]
    cloud.admin.update("quotas", api.project_id, floatingip=60)
    user = ids["parent of application_credentials"] = cloud.admin.get("/v3/users?name=demo")[0]["id"]
    rules = [{"service": "network", "method": "GET", "path": "/v2.0/ports"}]
    credential = api.create(f"v3/users/{user}/application_credentials", name="ci", access_rules=rules)
    ids["application_credentials"], ids["access_rules"] = credential["id"], credential["access_rules"][0]["id"]
    ids["parent of access_rules"] = user
    return ids


def _load_balancer(api, subnet_id, group_id):
    monitor = {"type": "HTTP", "delay": 5, "timeout": 2, "max_retries": 3, "http_version": 1.1, "domain_name": "a.test"}
    members = [{"address": "10.0.0.9", "protocol_port": 80, "subnet_id": subnet_id}]
    pool = {"protocol": "HTTP", "lb_algorithm": "ROUND_ROBIN", "members": members, "healthmonitor": monitor}
    policy = {"action": "REJECT", "rules": [{"type": "PATH", "compare_type": "REGEX", "value": "^/admin"}]}
    listener = {"protocol": "HTTP", "protocol_port": 80, "default_pool": pool, "l7policies": [policy]}
    made = api.create(OF_OCTAVIA[0], vip_subnet_id=subnet_id, vip_sg_ids=[group_id], tags=["red"], listeners=[listener])
    (listener,), (pool,) = made["listeners"], made["pools"]
    (policy,) = listener["l7policies"]
    parts = made, listener, pool, pool["healthmonitor"], policy, *pool["members"], *policy["rules"]
    return {name: part["id"] for name, part in zip(OF_OCTAVIA + IN_OCTAVIA, parts, strict=True)}


def octavia_bodies(ids):
    """By collection, a valid one for a new member, beside those that `inhabit` made."""
    balancer_id, listener_id, pool_id = (ids[name] for name in OF_OCTAVIA[:3])
    return {
        "loadbalancers": {"vip_subnet_id": ids["subnets"]},
        "listeners": {"loadbalancer_id": balancer_id, "protocol": "HTTP", "protocol_port": 81},
        "pools": {"loadbalancer_id": balancer_id, "protocol": "HTTP", "lb_algorithm": "SOURCE_IP"},
        "members": {"address": "10.0.0.10", "protocol_port": 80},
        "healthmonitors": {"pool_id": pool_id, "type": "HTTP", "delay": 5, "timeout": 2, "max_retries": 3},
        "l7policies": {"listener_id": listener_id, "action": "REJECT"},
        "rules": {"type": "PATH", "compare_type": "REGEX", "value": "^/a"},
    }


def _ipv6_from_own_group(admin):
    return admin.get("/default-security-group-rules?ethertype=IPv6&direction=ingress")[0]


def filled(path, ids):
    """The route, with an id in place of each `*`."""

    def id_at(star):
        before, child = path[: star.start() - 1], path[star.end() + 1 :].partition("/")[0]
        own = next((id for name, id in ids.items() if before.endswith(f"/{name}")), "nothing")
        return ids.get(f"parent of {child}", own)

    return "^" + re.sub(r"\*", id_at, path)


def contents(admin):
    """What users have stored, without what hosts report."""

    def kept(collection, key):
        return key in _OF_HOSTS if collection in ("agents", "hosts") else key not in _CHANGE_BY_THEMSELVES | {"links"}

    found = {name: admin.get(f"/{name}") for name in LISTS}
    for path in IN_OCTAVIA:
        parents = found[path.partition("/*")[0]]
        found[path] = [each for parent in parents for each in admin.get(f"/{path}".replace("*", parent["id"]))]
    found["quotas"] = [each | {"id": each["project_id"]} for each in admin.get("/quotas")]
    found["application_credentials"] = [
        each for user in found["v3/users"] for each in admin.get(f"/v3/users/{user['id']}/application_credentials")
    ]
    return {
        name: {each["id"]: {key: value for key, value in each.items() if kept(name, key)} for each in members}
        for name, members in found.items()
    }
