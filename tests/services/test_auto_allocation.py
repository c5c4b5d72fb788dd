"""The default external network, and the topology that one request makes."""

from concurrent.futures import ThreadPoolExecutor

import pytest

OWN = "/auto-allocated-topology/None"
EXTERNAL = {"router:external": True}
WHOLE = {"networks": 1, "subnets": 2, "routers": 1, "interfaces": 2}
NOTHING = dict.fromkeys(WHOLE, 0)


def default_network(admin, cidr="198.51.100.0/24", **subnet):
    return admin.network_with_subnet(cidr, EXTERNAL | {"is_default": True}, enable_dhcp=False, **subnet)[0]


def default_pool(admin, prefix="10.8.0.0/16", **values):
    values = {"default_prefixlen": 64 if ":" in prefix else 24, "is_default": True, "shared": True} | values
    return admin.create("subnetpools", values, prefixes=[prefix])


def parts(caller):
    owned = {name: caller.get(f"/{name}?project_id={caller.project_id}") for name in ("networks", "subnets", "routers")}
    owned["interfaces"] = caller.get("/ports?device_owner=network:router_interface")
    return {name: len(members) for name, members in owned.items()}


def disconnect(caller):
    for port in caller.get("/ports?device_owner=network:router_interface"):
        caller.expect(200, "PUT", f"/routers/{port['device_id']}/remove_router_interface", {"port_id": port["id"]})


@pytest.fixture(scope="module")
def public(shared_cloud):
    default_pool(shared_cloud.admin)
    default_pool(shared_cloud.admin, "2001:db8::/48")
    return default_network(shared_cloud.admin)


@pytest.fixture
def tenant(shared_cloud, public, request):
    return shared_cloud.account("member", request.node.name[-60:].replace("[", "-").strip("]"))


def test_only_an_administrator_makes_one_external_network_the_default(cloud):
    admin, member = cloud.admin, cloud.member
    first, second, own = default_network(admin), admin.create("networks", EXTERNAL), member.create("networks")

    def refused(status, caller, network):
        return caller.refused(status, "PUT", f"/networks/{network['id']}", {"network": {"is_default": True}})

    def defaults():
        return [each["id"] for each in member.get("/networks?is_default=true")]

    assert refused(409, admin, second)["type"] == "DefaultExternalNetworkExists"
    assert "Only an external network" in refused(400, admin, own)["message"]
    assert "admin role" in refused(403, member, own)["message"]
    assert member.update("networks", own["id"], is_default=False)["is_default"] is False
    assert admin.update("networks", first["id"], name="renamed")["is_default"] is True
    admin.update("networks", first["id"], is_default=False)
    assert admin.update("networks", second["id"], is_default=True)["revision_number"] > second["revision_number"]
    assert defaults() == [second["id"]]
    assert admin.update("networks", second["id"], {"router:external": False})["is_default"] is False
    admin.update("networks", first["id"], is_default=True)
    admin.delete("networks", first["id"])
    assert [default_network(admin)["id"]] == defaults()


def test_the_default_network_stays_external_for_every_project(cloud):
    admin = cloud.admin
    network = default_network(admin)
    (policy,) = admin.get(f"/rbac-policies?object_id={network['id']}")
    path = f"/rbac-policies/{policy['id']}"

    assert admin.refused(409, "DELETE", path)["type"] == "RbacPolicyInUse"
    admin.refused(409, "PUT", path, {"rbac_policy": {"target_tenant": cloud.member.project_id}})
    admin.update("networks", network["id"], is_default=False)
    admin.expect(204, "DELETE", path)


def test_racing_requests_make_one_topology(tenant, public):
    assert tenant.get(f"{OWN}?fields=dry-run")["id"] == "dry-run=pass"
    assert parts(tenant) == NOTHING

    with ThreadPoolExecutor(6) as threads:
        (network_id,) = {each["id"] for each in threads.map(tenant.get, [OWN] * 6)}

    assert parts(tenant) == WHOLE
    assert tenant.get("/routers")[0]["external_gateway_info"]["network_id"] == public["id"]
    modes = {each["name"]: each["ipv6_ra_mode"] for each in tenant.get(f"/subnets?network_id={network_id}")}
    assert modes == {"auto_allocated_subnet_v4": None, "auto_allocated_subnet_v6": "slaac"}
    assert tenant.get(f"{OWN}?fields=id") == {"id": network_id}
    tenant.refused(400, "GET", f"{OWN}?fields=dryrun")


@pytest.mark.parametrize("then", ["GET", "DELETE"])
@pytest.mark.parametrize("lost", ["", "routers", "subnets", "networks", "networks+routers"])
def test_after_parts_are_deleted_it_is_made_whole_or_removed(tenant, lost, then):
    network_id = tenant.get(OWN)["id"]
    router_id = tenant.get("/routers")[0]["id"]
    disconnect(tenant)
    for name in filter(None, lost.split("+")):
        for each in tenant.get(f"/{name}?project_id={tenant.project_id}"):
            tenant.delete(name, each["id"])

    if then == "GET":
        assert (tenant.get(OWN)["id"] == network_id) == ("networks" not in lost)
        (router,) = tenant.get("/routers")
        assert (router["id"] == router_id) == ("routers" not in lost)
        assert router["external_gateway_info"]
        assert parts(tenant) == WHOLE
    tenant.expect(204, "DELETE", OWN)
    assert parts(tenant) == NOTHING


def test_a_network_that_was_moved_to_another_router_stays_there(tenant):
    network_id = tenant.get(OWN)["id"]
    disconnect(tenant)
    body = {"subnet_id": tenant.get(f"/networks/{network_id}")["subnets"][0]}
    tenant.expect(200, "PUT", f"/routers/{tenant.create('routers')['id']}/add_router_interface", body)

    assert tenant.get(OWN)["id"] == network_id
    assert tenant.refused(409, "DELETE", OWN)["type"] == "NetworkInUse"
    assert parts(tenant) == WHOLE | {"routers": 2, "interfaces": 1}


def test_the_router_gets_no_two_subnets_that_overlap(tenant):
    tenant.get(OWN)
    disconnect(tenant)
    tenant.router_port("10.0.0.0/8", tenant.get("/routers")[0])

    assert "overlaps a subnet that router" in tenant.refused(409, "GET", OWN)["message"]
    assert tenant.refused(409, "DELETE", OWN)["type"] == "RouterInUse"


def test_a_topology_in_use_is_not_deleted_in_part(tenant):
    tenant.create("ports", network_id=tenant.get(OWN)["id"])

    assert tenant.refused(409, "DELETE", OWN)["type"] == "NetworkInUse"
    assert parts(tenant) == WHOLE


def test_only_an_administrator_acts_for_another_project(shared_cloud, tenant):
    path, admin = f"/auto-allocated-topology/{tenant.project_id}", shared_cloud.admin

    for method in ("GET", "DELETE"):
        shared_cloud.member.refused(403, method, path)
        shared_cloud.account("reader").refused(403, method, OWN)
    assert admin.refused(400, "GET", "/auto-allocated-topology/nobody")["type"] == "ProjectNotFound"
    assert admin.get(path) == tenant.get(OWN)
    assert parts(tenant) == WHOLE


def test_each_lack_is_named_and_leaves_nothing_behind(cloud):
    admin, member = cloud.admin, cloud.member

    def refusal(query=""):
        message = member.refused(409, "GET", OWN + query)["message"]
        assert parts(member) == NOTHING
        return message

    assert "no default external network" in refusal("?fields=dry-run")
    public = default_network(admin, allocation_pools=[{"start": "198.51.100.9", "end": "198.51.100.9"}])
    default_pool(admin, "2001:db8::/48", shared=False)
    assert "no default subnet pool" in refusal("?fields=dry-run")
    assert "no default subnet pool" in refusal()
    pool = default_pool(admin, default_quota=255)
    assert "may have 255 addresses" in refusal()
    admin.update("subnetpools", pool["id"], default_quota=None)
    last = admin.create("ports", network_id=public["id"])
    assert public["id"] in refusal()
    admin.delete("ports", last["id"])
    cloud.start(quotas={"quota_router": 0})
    assert "['router']" in refusal()
    cloud.start()
    assert member.get(f"/subnets?network_id={member.get(OWN)['id']}")[0]["cidr"] == "10.8.0.0/24"
