"""Address scopes: what may be in one, who may put it there, and what hosts are told."""

import pytest

from netmuster.services.subnet_pools.model import SubnetScope


def new_scope(caller, ip_version=4, **values):
    body = {"address_scope": {"ip_version": ip_version, **values}}
    return caller.expect(201, "POST", "/address-scopes", body)["address_scope"]["id"]


def new_pool(caller, scope_id, prefix="10.8.0.0/16", **values):
    length = 64 if ":" in prefix else 24
    return caller.create("subnetpools", values, prefixes=[prefix], default_prefixlen=length, address_scope_id=scope_id)


def take(caller, pool, network_id):
    return caller.create("subnets", network_id=network_id, ip_version=pool["ip_version"], subnetpool_id=pool["id"])


def refused_change(status, caller, pool, **changes):
    return caller.refused(status, "PUT", f"/subnetpools/{pool['id']}", {"subnetpool": changes})["type"]


@pytest.mark.parametrize("prefix", ["10.8.0.0/16", "10.8.255.0/24", "10.0.0.0/8"])
def test_no_two_pools_of_a_scope_overlap(shared_cloud, prefix):
    member = shared_cloud.member
    scope_id = new_scope(member)
    first, outside = new_pool(member, scope_id), new_pool(member, None, prefix)
    before, after = (new_pool(member, scope_id, each) for each in ("10.7.0.0/16", "10.9.0.0/16"))
    new = {"subnetpool": {"prefixes": [prefix], "address_scope_id": scope_id}}

    errors = {
        member.refused(409, "POST", "/subnetpools", new)["type"],
        member.refused(409, "PUT", f"/subnetpools/{before['id']}/add_prefixes", {"prefixes": [prefix]})["type"],
        refused_change(409, member, after, prefixes=["10.9.0.0/16", prefix]),
        refused_change(409, member, outside, address_scope_id=scope_id),
    }

    assert errors == {"AddressScopePrefixConflict"}
    member.expect(200, "PUT", f"/subnetpools/{first['id']}/remove_prefixes", {"prefixes": [prefix]})
    member.update("subnetpools", before["id"], address_scope_id=None)
    member.delete("subnetpools", after["id"])
    assert member.update("subnetpools", outside["id"], address_scope_id=scope_id)["address_scope_id"] == scope_id


def test_a_scope_has_one_version_and_outlasts_its_pools(shared_cloud):
    member = shared_cloud.member
    pool = new_pool(member, scope_id := new_scope(member))

    assert "IpVersion" in refused_change(400, member, pool, address_scope_id=new_scope(member, 6))
    assert member.refused(409, "DELETE", f"/address-scopes/{scope_id}")["type"] == "AddressScopeInUse"
    member.delete("subnetpools", pool["id"])
    member.delete("address-scopes", scope_id)


def test_a_network_is_in_one_scope_for_each_version(shared_cloud):
    member = shared_cloud.member
    scope_id, six_id, network_id = new_scope(member), new_scope(member, 6), member.create("networks")["id"]
    pools = [new_pool(member, scope_id), new_pool(member, scope_id, "10.9.0.0/16")]
    subnets = [take(member, each, network_id) for each in (*pools, new_pool(member, six_id, "2001:db8::/48"))]

    network = member.get(f"/networks/{network_id}")

    assert (network["ipv4_address_scope"], network["ipv6_address_scope"]) == (scope_id, six_id)
    strangers = [{"subnetpool_id": new_pool(member, each, "10.1.0.0/16")["id"]} for each in (None, new_scope(member))]
    for values in (*strangers, {"cidr": "10.2.0.0/24"}):
        body = {"subnet": {"network_id": network_id, "ip_version": 4, **values}}
        assert member.refused(400, "POST", "/subnets", body)["type"] == "NetworkAddressScopeAffinityError"
    assert refused_change(400, member, pools[0], address_scope_id=None) == "NetworkAddressScopeAffinityError"
    member.delete("subnets", subnets[1]["id"])
    member.update("subnetpools", pools[0]["id"], address_scope_id=None)
    assert member.get(f"/networks/{network_id}")["ipv4_address_scope"] is None


def test_to_see_a_scope_is_not_to_add_addresses_to_it(shared_cloud):
    admin, member = shared_cloud.admin, shared_cloud.member
    private, public, pool = new_scope(admin), new_scope(admin, shared=True), new_pool(member, None)
    new = {"subnetpool": {"prefixes": ["10.0.0.0/8"], "address_scope_id": public}}

    assert refused_change(404, member, pool, address_scope_id=private) == "AddressScopeNotFound"
    assert refused_change(400, member, pool, address_scope_id=public) == "IllegalSubnetPoolAssociationToAddressScope"
    member.refused(400, "POST", "/subnetpools", new)

    admin.update("subnetpools", pool["id"], address_scope_id=public)
    assert member.update("subnetpools", pool["id"], name="mine", address_scope_id=public, prefixes=pool["prefixes"])
    assert refused_change(400, member, pool, prefixes=["10.0.0.0/8"]) == "IllegalSubnetPoolUpdate"
    member.refused(400, "PUT", f"/subnetpools/{pool['id']}/add_prefixes", {"prefixes": ["10.9.0.0/16"]})


def test_a_network_s_hosts_follow_its_subnets_scopes(cloud):
    member, host = cloud.member, cloud.join("a")
    network_id, first, second = member.create("networks")["id"], new_scope(member), new_scope(member)
    pool = new_pool(member, first)
    kept, doomed = (take(member, pool, network_id)["id"] for _ in range(2))
    member.expect(200, "PUT", f"/routers/{member.create('routers')['id']}/add_router_interface", {"subnet_id": kept})

    def told():
        cloud.settle()
        return {id: each.scope_id for id, each in host.wanted(SubnetScope).items()}

    assert told() == {kept: first, doomed: first}
    member.delete("subnets", doomed)
    for scope_id in (second, None, first):
        member.update("subnetpools", pool["id"], address_scope_id=scope_id)
        assert told() == ({kept: scope_id} if scope_id else {})


def sharing(object_type, id, project):
    return {
        "object_type": object_type,
        "object_id": id,
        "action": "access_as_shared",
        "target_tenant": project.project_id,
    }


def share(caller, *what):
    """Returns the policy's path."""
    policy = caller.expect(201, "POST", "/rbac-policies", {"rbac_policy": sharing(*what)})["rbac_policy"]
    return f"/rbac-policies/{policy['id']}"


@pytest.mark.parametrize("is_public", [False, True])
def test_a_project_that_a_policy_names_may_add_addresses(shared_cloud, is_public):
    admin, member = shared_cloud.admin, shared_cloud.member
    scope_id = new_scope(admin, shared=is_public)
    share(admin, "address_scope", scope_id, member)

    pool = new_pool(member, scope_id)

    assert member.update("subnetpools", pool["id"], prefixes=["10.8.0.0/15"])["address_scope_id"] == scope_id


def test_a_guest_of_a_scope_cannot_let_a_third_project_in(shared_cloud):
    admin, guest, third = shared_cloud.admin, shared_cloud.member, shared_cloud.account("member", "third")
    scope_id = new_scope(admin)
    invitation = share(admin, "address_scope", scope_id, guest)
    inside, outside = new_pool(guest, scope_id), new_pool(guest, None, "10.9.0.0/16")
    share(guest, "subnetpool", outside["id"], third)

    guest.refused(400, "POST", "/rbac-policies", {"rbac_policy": sharing("subnetpool", inside["id"], third)})
    assert refused_change(400, guest, outside, address_scope_id=scope_id) == "InvalidInput"

    second_invitation = share(admin, "address_scope", scope_id, third)
    loan = share(guest, "subnetpool", inside["id"], third)
    subnet = take(third, inside, third.create("networks")["id"])
    for path in (invitation, second_invitation, loan):
        assert admin.refused(409, "DELETE", path)["type"] == "RbacPolicyInUse"
    third.delete("subnets", subnet["id"])
    for path in (loan, second_invitation):
        admin.expect(204, "DELETE", path)
    third.refused(404, "GET", f"/subnetpools/{inside['id']}")


def test_a_scope_is_unshared_only_through_its_policy_and_while_nobody_needs_that(shared_cloud):
    admin, member = shared_cloud.admin, shared_cloud.member
    path = f"/address-scopes/{(scope_id := new_scope(admin, shared=True))}"
    policy = f"/rbac-policies/{admin.get(f'/rbac-policies?object_id={scope_id}')[0]['id']}"
    pool = new_pool(admin, scope_id, project_id=member.project_id)

    assert "delete its RBAC policy" in admin.refused(400, "PUT", path, {"address_scope": {"shared": False}})["message"]
    assert admin.refused(409, "DELETE", policy)["type"] == "RbacPolicyInUse"
    member.delete("subnetpools", pool["id"])
    admin.expect(204, "DELETE", policy)
    assert admin.get(path)["shared"] is False
    member.refused(404, "GET", path)
