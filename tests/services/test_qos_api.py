"""What Tempest's QoS classes leave out."""

from netmuster.services.qos.model import Limit, QosBinding, QosPolicy

POLICIES = "qos/policies"


def policy_with(api, shared=True, **rules):
    policy = api.create(POLICIES, shared=shared)
    for type, rule in rules.items():
        api.create(f"{POLICIES}/{policy['id']}/{type}_rules", rule)
    return policy


def test_a_policy_goes_only_to_the_hosts_that_use_it(cloud):
    user, other = cloud.join("a"), cloud.join("b")
    policy = policy_with(cloud.admin, bandwidth_limit={"max_kbps": "900"}, dscp_marking={"dscp_mark": 26})
    network = cloud.admin.create("networks")
    port = cloud.admin.create("ports", {"binding:host_id": "a"}, network_id=network["id"], qos_policy_id=policy["id"])
    cloud.admin.create("ports", {"binding:host_id": "b"}, network_id=network["id"])
    cloud.settle()
    assert user.wanted(QosPolicy) == {policy["id"]: QosPolicy(policy["id"], Limit(900, 0), dscp_mark=26)}
    assert other.wanted(QosPolicy) == other.wanted(QosBinding) == {}

    cloud.admin.update("ports", port["id"], {"binding:host_id": "b"})
    cloud.settle()
    assert (len(user.wanted(QosPolicy)), len(other.wanted(QosPolicy))) == (0, 1)

    cloud.admin.delete("ports", port["id"])
    cloud.admin.delete(POLICIES, policy["id"])


def test_a_port_asks_placement_for_its_minimum(shared_cloud):
    api = shared_cloud.admin
    flat = {"provider:network_type": "flat", "provider:physical_network": "phys-net.1"}
    network = api.create("networks", flat, qos_policy_id=policy_with(api, minimum_bandwidth={"min_kbps": 70})["id"])

    inheriting = api.create("ports", network_id=network["id"])
    overriding = api.create("ports", network_id=network["id"], qos_policy_id=policy_with(api)["id"])

    (group,) = inheriting["resource_request"]["request_groups"]
    assert group["required"] == ["CUSTOM_PHYSNET_PHYS_NET_1", "CUSTOM_VNIC_TYPE_NORMAL"]
    assert group["resources"] == {"NET_BW_EGR_KILOBIT_PER_SEC": 70}
    assert inheriting["resource_request"]["same_subtree"] == [group["id"]]
    assert overriding["resource_request"] is None


def test_rules_must_agree(shared_cloud):
    api = shared_cloud.admin
    path = f"/{POLICIES}/{policy_with(api, bandwidth_limit={'max_kbps': 50})['id']}"

    api.refused(409, "POST", f"{path}/minimum_bandwidth_rules", {"minimum_bandwidth_rule": {"min_kbps": 51}})
    api.refused(409, "POST", f"{path}/bandwidth_limit_rules", {"bandwidth_limit_rule": {"max_kbps": 9}})
    assert [rule["type"] for rule in api.get(path)["rules"]] == ["bandwidth_limit"]


def test_a_member_cannot_shed_an_administrator_s_policy(shared_cloud):
    admin, api = shared_cloud.admin, shared_cloud.member
    network, hidden = api.create("networks"), policy_with(admin, shared=False, dscp_marking={"dscp_mark": 8})
    path = f"/networks/{network['id']}"

    api.refused(404, "PUT", path, {"network": {"qos_policy_id": hidden["id"]}})
    api.refused(404, "GET", f"/{POLICIES}/{hidden['id']}/dscp_marking_rules")
    admin.update("networks", network["id"], qos_policy_id=hidden["id"])
    api.refused(403, "PUT", path, {"network": {"qos_policy_id": None}})


def test_a_router_s_port_takes_no_policy(shared_cloud):
    api = shared_cloud.admin
    body = {"port": {"qos_policy_id": policy_with(api)["id"]}}

    assert "guests" in api.refused(400, "PUT", f"/ports/{api.router_port()['id']}", body)["message"]


def test_a_host_that_ignores_policies_is_warned_of(cloud):
    host = cloud.join("a", agent={"extensions": ()})
    network = cloud.admin.create("networks", qos_policy_id=policy_with(cloud.admin)["id"])
    cloud.admin.create("ports", {"binding:host_id": "a"}, network_id=network["id"])

    assert "ignores the policies of 1" in cloud.admin.get(f"/hosts/{host.id}")["warnings"][0]


def test_a_policy_is_free_of_the_users_that_went_while_the_plugin_was_off(cloud):
    policy = cloud.admin.create("qos/policies")["id"]
    kept, doomed = (cloud.admin.create("networks", qos_policy_id=policy)["id"] for _ in range(2))
    port = cloud.admin.create("ports", network_id=doomed, qos_policy_id=policy)["id"]

    cloud.start(default={"service_plugins": []})
    cloud.admin.delete("ports", port)
    cloud.admin.delete("networks", doomed)
    cloud.start()

    assert kept in cloud.admin.refused(409, "DELETE", f"/qos/policies/{policy}")["message"]
    cloud.admin.delete("networks", kept)
    cloud.admin.delete("qos/policies", policy)
