"""A cloud with one of everything in it, and a reading of all that it holds."""

RULES = {
    "bandwidth_limit_rules": {"max_kbps": 900},
    "minimum_bandwidth_rules": {"min_kbps": 100},
    "dscp_marking_rules": {"dscp_mark": 26},
}
LISTS = [
    *("networks", "subnets", "ports", "routers", "floatingips", "qos/policies", "agent_memberships"),
    *(f"lb/{name}" for name in ("pools", "vips", "members", "health_monitors")),
    *(f"fwaas/firewall_{name}" for name in ("groups", "policies", "rules")),  # The first makes the defaults.
    *("v3/projects", "v3/users", "join_tokens", "agents", "hosts"),
]
_CHANGE_BY_THEMSELVES = {"status", "status_description", "updated_at", "revision_number", "state"}
_OF_HOSTS = {"id", "host", "name", "agent_type", "description", "admin_state_up", "member", "tunnel_address"}


def inhabit(cloud):
    """All but the external network belongs to the project `demo`. Returns the ids, by collection."""
    api, ids = cloud.member, {}

    def new(collection, **values):
        ids[collection] = api.create(collection, values)["id"]
        return ids[collection]

    public, _ = cloud.admin.network_with_subnet("172.16.0.0/16", {"router:external": True}, enable_dhcp=False)
    policy = ids["qos/policies"] = cloud.admin.create("qos/policies", name="slow", project_id=api.project_id)["id"]
    for name, values in RULES.items():
        ids[name] = cloud.admin.create(f"qos/policies/{policy}/{name}", values)["id"]
    network = new("networks", name="blå nät", description='It\'s "blue";\tmostly')
    subnet = new("subnets", network_id=network, cidr="10.0.0.0/24", ip_version=4, dns_nameservers=["192.0.2.53"])
    router = new("routers", external_gateway_info={"network_id": public["id"]})
    interface = api.expect(200, "PUT", f"/routers/{router}/add_router_interface", {"subnet_id": subnet})["port_id"]
    port = new("ports", network_id=network, qos_policy_id=policy, allowed_address_pairs=[{"ip_address": "10.0.0.99"}])
    new("floatingips", floating_network_id=public["id"], port_id=port)
    for name in list(ids.keys() - RULES.keys()):
        cloud.admin.expect(201, "PUT", f"/{name}/{ids[name]}/tags/red")

    http = {"subnet_id": subnet, "protocol": "HTTP"}
    monitor = new("lb/health_monitors", type="HTTP", delay=5, timeout=2, max_retries=3)
    pool = new("lb/pools", lb_method="ROUND_ROBIN", health_monitors=[monitor], **http)
    new("lb/members", pool_id=pool, address="10.0.0.9", protocol_port=80)
    new("lb/vips", pool_id=pool, protocol_port=80, **http)

    rule = new("fwaas/firewall_rules", action="allow", protocol="tcp", destination_port="80:90")
    firewall = new("fwaas/firewall_policies", firewall_rules=[rule])
    new("fwaas/firewall_groups", ingress_firewall_policy_id=firewall, ports=[interface])
    return ids


def contents(admin):
    """What users have stored, without what hosts report."""

    def kept(collection, key):
        return key in _OF_HOSTS if collection in ("agents", "hosts") else key not in _CHANGE_BY_THEMSELVES | {"links"}

    return {
        name: {
            each["id"]: {key: value for key, value in each.items() if kept(name, key)} for each in admin.get(f"/{name}")
        }
        for name in LISTS
    }
