"""Security groups, their rules and templates, and address groups."""

import pytest

from tests.support.groups import body, default_group, make, new_group, new_rule, refusal, share

GROUPS, RULES = "/security-groups", "/security-group-rules"
TEMPLATES, ADDRESS_GROUPS = "/default-security-group-rules", "/address-groups"
V6 = {"ethertype": "IPv6"}
NO_ID = "00000000-0000-0000-0000-000000000000"


@pytest.fixture
def api(shared_cloud):
    return shared_cloud.member


@pytest.fixture(scope="module")
def friend(shared_cloud):
    return shared_cloud.account("member", "friends")


def ranged(protocol, first, last):
    return {"protocol": protocol, "port_range_min": first, "port_range_max": last}


def outline(group):
    remotes = {group["id"]: "itself"}
    return [
        (it["direction"], it["ethertype"], remotes.get(it["remote_group_id"])) for it in group["security_group_rules"]
    ]


def test_a_new_group_lets_everything_out_and_the_default_also_lets_its_members_in(api):
    out = [("egress", "IPv4", None), ("egress", "IPv6", None)]
    group, default = make(api, "security-groups", name="web", tags=["red"]), default_group(api)

    assert (outline(group), group["revision_number"], group["tags"]) == (out, 1, ["red"])
    assert outline(default) == [*out, ("ingress", "IPv4", "itself"), ("ingress", "IPv6", "itself")]
    rules = api.get(
        f"{RULES}?belongs_to_default_sg=true&sort_key=direction&sort_dir=asc&sort_key=ethertype&sort_dir=asc"
    )
    assert rules == default["security_group_rules"]


def test_a_change_of_rules_is_a_revision_of_the_group(api):
    group = new_group(api)
    added = [new_rule(api, group, **ranged("tcp", n, n)) for n in (443, 22, 80)] + [new_rule(api, group)]
    api.delete("security-group-rules", added.pop(1))

    shown = api.get(f"{GROUPS}/{group}")
    assert ([it["id"] for it in shown["security_group_rules"][2:]], shown["revision_number"]) == (added, 6)
    api.expect(405, "PUT", f"{RULES}/{added[0]}", body("security-group-rules", description="x"))


def test_there_is_one_default_group_and_only_an_administrator_deletes_it(shared_cloud):
    api = shared_cloud.account("member", "defaults")
    path = f"{GROUPS}/{(first := default_group(api))['id']}"

    assert refusal(api, 409, "POST", GROUPS, name="Default") == "SecurityGroupDefaultAlreadyExists"
    assert refusal(api, 409, "PUT", f"{GROUPS}/{new_group(api)}", name="default") == "SecurityGroupDefaultAlreadyExists"
    assert refusal(api, 409, "PUT", path, name="other") == "SecurityGroupCannotUpdateDefault"
    assert refusal(api, 409, "DELETE", path) == "SecurityGroupCannotRemoveDefault"
    api.expect(200, "PUT", path, body("security-groups", name="default", description="Ours"))
    shared_cloud.admin.expect(204, "DELETE", path)
    assert default_group(api)["id"] != first["id"]


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ({"protocol": "TCP", "ethertype": "ipv6"}, {"protocol": "tcp", **V6}),
        ({"protocol": 17}, {"protocol": "17"}),
        ({"protocol": "icmp", **V6}, {"protocol": "ipv6-icmp"}),
        ({"protocol": "1", **V6}, {"protocol": "58"}),
        (ranged("sctp", "80", "90"), ranged("sctp", 80, 90)),
        (ranged("icmp", 8, 0), ranged("icmp", 8, 0)),
        ({"remote_ip_prefix": "10.0.0.34/24"}, {"remote_ip_prefix": "10.0.0.34/24", "normalized_cidr": "10.0.0.0/24"}),
        ({"remote_ip_prefix": "FD00::0:1", **V6}, {"remote_ip_prefix": "fd00::1/128"}),
        ({"remote_ip_prefix": "", "remote_group_id": ""}, {"remote_ip_prefix": None, "remote_group_id": None}),
    ],
)
def test_how_a_rule_is_spelt(api, given, shown):
    assert api.get(f"{RULES}/{new_rule(api, new_group(api), **given)}").items() >= shown.items()


@pytest.mark.parametrize(
    ("given", "status", "type"),
    [
        ({"direction": "sideways"}, 400, "HTTPBadRequest"),
        ({"ethertype": "ARP"}, 400, "HTTPBadRequest"),
        ({"protocol": "http"}, 400, "SecurityGroupRuleInvalidProtocol"),
        ({"protocol": 256}, 400, "SecurityGroupRuleInvalidProtocol"),
        ({"protocol": True}, 400, "SecurityGroupRuleInvalidProtocol"),
        ({"protocol": "58"}, 400, "SecurityGroupEthertypeConflictWithProtocol"),
        (ranged(None, 80, 80), 400, "SecurityGroupProtocolRequiredWithPorts"),
        (ranged("gre", 80, 80), 400, "SecurityGroupInvalidProtocolForPort"),
        (ranged("0", 80, 80), 400, "SecurityGroupInvalidProtocolForPort"),
        (ranged("tcp", 81, 80), 400, "SecurityGroupInvalidPortRange"),
        (ranged("tcp", 80, None), 400, "SecurityGroupInvalidPortRange"),
        (ranged("udp", 0, 80), 400, "SecurityGroupInvalidPortValue"),
        (ranged("udp", 1, 65536), 400, "SecurityGroupInvalidPortValue"),
        (ranged("icmp", 3, 256), 400, "SecurityGroupInvalidIcmpValue"),
        (ranged("icmp", None, 0), 400, "SecurityGroupMissingIcmpType"),
        ({"remote_ip_prefix": "10.0.0.0/33"}, 400, "InvalidCIDR"),
        ({"remote_ip_prefix": "fe80::1%x/64", **V6}, 400, "InvalidCIDR"),
        ({"remote_ip_prefix": "::/0"}, 400, "SecurityGroupRuleParameterConflict"),
        ({"remote_ip_prefix": "0.0.0.0/0", "remote_group_id": NO_ID}, 400, "SecurityGroupMultipleRemoteEntites"),
        ({"remote_group_id": "PARENT"}, 404, "SecurityGroupNotFound"),
        ({"remote_address_group_id": NO_ID}, 404, "AddressGroupNotFound"),
        ({"security_group_id": NO_ID}, 404, "SecurityGroupNotFound"),
    ],
)
def test_a_rule_that_makes_no_sense_is_refused(api, given, status, type):
    rule = {"security_group_id": default_group(api)["id"], "direction": "ingress"} | given

    assert refusal(api, status, "POST", RULES, **rule) == type


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"protocol": "tcp"}, {"protocol": "006", "description": "Again"}),
        ({"protocol": "tcp"}, ranged("tcp", 1, 65535)),
        ({"protocol": "icmp", **V6}, {"protocol": 58, **V6}),
        ({}, {"protocol": "0", "remote_ip_prefix": "10.1.2.3/0"}),
        ({"remote_ip_prefix": "10.0.0.0/24"}, {"remote_ip_prefix": "10.0.0.9/24"}),
    ],
)
def test_a_rule_cannot_be_given_twice_however_it_is_spelt(api, one, other):
    group = new_group(api)
    both = [{"security_group_id": group, "direction": "ingress"} | each for each in (one, other)]

    assert api.refused(409, "POST", RULES, {"security_group_rules": both})["type"] == "DuplicateSecurityGroupRuleInPost"
    first = new_rule(api, group, **one)
    error = api.refused(409, "POST", RULES, {"security_group_rule": both[1]})
    assert (error["type"], first in error["message"]) == ("SecurityGroupRuleExists", True)


def test_a_group_has_at_most_a_thousand_rules(api):
    rule = {"security_group_id": (group := new_group(api)), "direction": "ingress"}
    api.expect(201, "POST", RULES, {"security_group_rules": [rule | ranged("tcp", n, n) for n in range(1, 999)]})

    assert "at most 1000 rules" in api.refused(409, "POST", RULES, {"security_group_rule": rule})["message"]
    api.delete("security-groups", group)


def test_a_group_s_first_rules_need_quota_but_the_default_s_do_not(shared_cloud):
    api = shared_cloud.account("member", "poor")
    quotas = f"/quotas/{api.project_id}"
    shared_cloud.admin.expect(200, "PUT", quotas, {"quota": {"security_group_rule": 3}})
    new_group(api)
    assert "security_group_rule" in api.refused(409, "POST", GROUPS, {"security_group": {}})["message"]

    shared_cloud.admin.expect(200, "PUT", quotas, {"quota": {"security_group": 0, "force": True}})
    port = api.create("ports", network_id=api.create("networks")["id"])
    assert len(api.get(f"{GROUPS}/{port['security_groups'][0]}")["security_group_rules"]) == 4


def test_the_rules_and_templates_that_name_a_group_go_with_it(shared_cloud, api):
    doomed, other = new_group(api), new_group(api)
    rules = [new_rule(api, group, remote_group_id=doomed) for group in (doomed, other)]
    unused = {"direction": "ingress", "used_in_non_default_sg": False}
    template = make(shared_cloud.admin, TEMPLATES[1:], remote_group_id=doomed, **unused)

    api.delete("security-groups", doomed)

    for path in (*(f"{RULES}/{id}" for id in rules), f"{TEMPLATES}/{template['id']}"):
        api.refused(404, "GET", path)
    assert api.get(f"{GROUPS}/{other}")["revision_number"] == 3


def test_templates_shape_new_groups_only(cloud):
    admin, api = cloud.admin, cloud.member
    earlier = make(api, "security-groups")
    ssh = {"direction": "ingress", "remote_group_id": "PARENT", **ranged("tcp", 22, 22)}
    make(admin, TEMPLATES[1:], **ssh)
    for template in admin.get(f"{TEMPLATES}?direction=egress"):
        admin.delete(TEMPLATES[1:], template["id"])

    assert refusal(admin, 409, "POST", TEMPLATES, **ssh | {"protocol": "6"}) == "DefaultSecurityGroupRuleExists"
    assert refusal(admin, 400, "POST", TEMPLATES, **ssh | {"protocol": "ah"}) == "SecurityGroupInvalidProtocolForPort"
    api.refused(403, "POST", TEMPLATES, body(TEMPLATES[1:], direction="egress"))
    cloud.start()
    assert outline(make(api, "security-groups")) == [("ingress", "IPv4", "itself")]
    assert [it["protocol"] for it in default_group(api)["security_group_rules"]] == [None, None]
    assert api.get(f"{GROUPS}/{earlier['id']}") == earlier


def test_an_address_group_s_addresses(api):
    group = make(api, "address-groups", addresses=["10.0.0.9/24", "10.0.0.0/24", "FD00::/64"])
    add, remove = (f"{ADDRESS_GROUPS}/{group['id']}/{verb}_addresses" for verb in ("add", "remove"))
    assert group["addresses"] == ["10.0.0.0/24", "fd00::/64"]

    api.expect(200, "PUT", add, {"addresses": ["192.0.2.1"]})
    now = api.expect(200, "PUT", remove, {"addresses": ["10.0.0.1/24"]})["address_group"]

    assert (now["addresses"], now["revision_number"]) == (["192.0.2.1/32", "fd00::/64"], 3)
    assert api.refused(400, "PUT", add, {"addresses": ["192.0.2.1/32"]})["type"] == "AddressesAlreadyExist"
    assert api.refused(404, "PUT", remove, {"addresses": ["192.0.2.1", "192.0.2.2"]})["type"] == "AddressesNotFound"
    api.refused(400, "PUT", add, {"addresses": ["nowhere"]})
    many = [f"10.1.{n // 256}.{n % 256}/32" for n in range(4095)]
    assert "at most 4096" in api.refused(400, "PUT", add, {"addresses": many})["message"]
    api.expect(200, "PUT", add, {"addresses": many[1:]})


def test_an_address_group_stays_while_a_rule_names_it(api):
    id = make(api, "address-groups")["id"]
    rule = new_rule(api, new_group(api), remote_address_group_id=id)

    assert refusal(api, 409, "DELETE", f"{ADDRESS_GROUPS}/{id}") == "AddressGroupInUse"
    api.delete("security-group-rules", rule)
    api.delete("address-groups", id)


def test_another_project_can_neither_see_nor_name_what_is_not_shared(api, friend):
    group, addresses, own = new_group(api), make(api, "address-groups")["id"], new_group(friend)
    rule = {"security_group_id": own, "direction": "ingress"}

    for given in {"security_group_id": group}, {"remote_group_id": group}, {"remote_address_group_id": addresses}:
        refusal(friend, 404, "POST", RULES, **rule | given)
    refusal(friend, 404, "POST", "/ports", network_id=friend.create("networks")["id"], security_groups=[group])
    assert friend.get(f"{RULES}?security_group_id={group}") == []


def test_a_shared_group_can_be_used_but_not_changed(api, friend):
    rule = new_rule(api, group := new_group(api))
    policy = share(api, "security_group", group, friend)

    assert [it["id"] for it in friend.get(f"{GROUPS}?shared=true&id={group}")] == [group]
    assert friend.get(f"{RULES}/{rule}") in friend.get(f"{GROUPS}/{group}")["security_group_rules"]
    refusal(friend, 403, "POST", RULES, security_group_id=group, direction="ingress", protocol="tcp")
    refusal(friend, 403, "PUT", f"{GROUPS}/{group}", stateful=False)
    for path in f"{RULES}/{rule}", f"{GROUPS}/{group}":
        friend.refused(403, "DELETE", path)

    port = friend.create("ports", network_id=friend.create("networks")["id"], security_groups=[group])
    assert api.refused(409, "DELETE", policy)["type"] == "RbacPolicyInUse"
    assert port["id"] not in api.refused(409, "DELETE", f"{GROUPS}/{group}")["message"]
    assert api.get(f"/ports?security_groups={group}") == []
    friend.delete("ports", port["id"])
    naming = new_rule(friend, new_group(friend), remote_group_id=group)
    api.refused(409, "DELETE", policy)
    friend.delete("security-group-rules", naming)
    api.expect(204, "DELETE", policy)


def test_a_shared_address_group_can_be_named_but_not_changed(api, friend):
    id = make(api, "address-groups")["id"]
    policy = share(api, "address_group", id, friend)

    new_rule(friend, new_group(friend), remote_address_group_id=id)

    friend.refused(403, "PUT", f"{ADDRESS_GROUPS}/{id}/add_addresses", {"addresses": ["0.0.0.0/0"]})
    assert api.refused(409, "DELETE", policy)["type"] == "RbacPolicyInUse"


def test_a_group_s_owner_can_delete_an_administrator_s_rule(shared_cloud, api):
    api.delete("security-group-rules", new_rule(shared_cloud.admin, new_group(api)))


def test_a_project_goes_with_its_default_group_but_not_with_others(shared_cloud, friend):
    admin, api = shared_cloud.admin, shared_cloud.account("member", "leaving")
    default, other = default_group(api)["id"], new_group(api, name="mine")
    new_rule(admin, default, protocol="tcp")
    share(api, "security_group", default, friend)

    assert "mine" in admin.expect(409, "DELETE", f"/v3/projects/{api.project_id}")["error"]["message"]
    api.delete("security-groups", other)
    admin.delete("v3/projects", api.project_id)

    for query in f"{GROUPS}?id", f"{RULES}?security_group_id", "/rbac-policies?object_id":
        assert admin.get(f"{query}={default}") == []
