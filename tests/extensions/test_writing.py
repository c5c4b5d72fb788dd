"""A plugin's writes are checked as a request's are, and the server's own are refused for nothing."""

import pytest

from netmuster.extensions.server import (
    Access,
    Caller,
    Conflict,
    NotAllowed,
    NotFound,
    Route,
    ServicePlugin,
)
from netmuster.model.errors import BadRequest


@pytest.fixture
def write(shared_cloud):
    """Runs a function as a plugin's route would, for that API caller."""

    def write(who, work):
        roles = frozenset({"member", "admin"} if who is shared_cloud.admin else {"member"})
        return shared_cloud.call(shared_cloud.server.database.write(work, Caller("", who.project_id, roles)))

    return write


@pytest.fixture
def admin(shared_cloud):
    return shared_cloud.admin


@pytest.fixture
def member(shared_cloud):
    return shared_cloud.member


def test_a_plugin_creates_changes_and_removes_with_other_plugins_fields(write, admin, member):
    first, second = (admin.create("qos/policies", shared=True)["id"] for _ in range(2))

    id = write(member, lambda tx: tx.create("network", {"qos_policy_id": first}))["id"]
    made = member.get(f"/networks/{id}")
    changed = write(member, lambda tx: tx.change("network", id, {"name": "new", "qos_policy_id": second}))

    assert (made["project_id"], made["qos_policy_id"], changed["name"]) == (member.project_id, first, "new")
    assert member.get(f"/networks/{id}")["qos_policy_id"] == second
    write(member, lambda tx: tx.remove("network", id))
    member.refused(404, "GET", f"/networks/{id}")


def test_a_plugin_may_do_only_what_its_caller_may_until_it_is_elevated(write, admin, member):
    shared, hidden = (admin.create("networks", shared=shared)["id"] for shared in (True, False))
    refusals = [
        (NotAllowed, lambda tx: tx.create("network", {"shared": True})),
        (BadRequest, lambda tx: tx.create("network", {"project_id": admin.project_id})),
        (NotAllowed, lambda tx: tx.create("policy", {})),
        (NotAllowed, lambda tx: tx.change("network", shared, {"name": "mine"})),
        (NotAllowed, lambda tx: tx.remove("network", shared)),
        (NotFound, lambda tx: tx.change("network", hidden, {"name": "mine"})),
        (NotFound, lambda tx: tx.remove("network", hidden)),
    ]

    for error, work in refusals:
        with pytest.raises(error):
            write(member, work)
        write(member, elevated(work))


def test_a_plugin_cannot_lend_a_member_a_collection_whose_routes_are_for_administrators(write, member):
    with pytest.raises(NotAllowed, match="needs the admin role"):
        write(member, lambda tx: tx.create("join_token", {}))


def elevated(work):
    def run(tx):
        with tx.elevated():
            return work(tx)

    return run


def test_a_plugin_creates_nothing_for_a_project_that_does_not_exist(write, admin):
    with pytest.raises(BadRequest, match="No project has the id 'nobody'"):
        write(admin, lambda tx: tx.create("network", {"project_id": "nobody"}))


@pytest.mark.parametrize(
    "work",
    [
        lambda tx, port: tx.update(tx.table("port"), port, {"nmae": "x"}),
        lambda tx, port: tx.insert(tx.table("port"), {"nmae": "x"}),
        lambda tx, port: tx.change("port", port["id"], {"nmae": "x"}),
        lambda tx, port: tx.create("port", {"network_id": port["network_id"], "nmae": "x"}),
    ],
    ids=["update", "insert", "change", "create"],
)
def test_a_misspelt_key_is_an_error(write, member, work):
    port = member.create("ports", network_id=member.create("networks")["id"])
    with pytest.raises(ValueError, match="named nmae"):
        write(member, lambda tx: work(tx, port))


def test_an_attribute_that_is_no_column_is_no_misspelling(write, member):
    network = member.create("networks")
    row = write(member, lambda tx: tx.update(tx.table("network"), network, {"name": "new", "subnets": []}))
    assert (row["name"], "subnets" in row) == ("new", False)


def test_quotas_refuse_a_plugin_but_nothing_that_the_server_makes(cloud):
    none = {f"quota_{name}": 0 for name in ("port", "firewall_group", "firewall_policy", "firewall_rule")}
    member = cloud.start(quotas=none).member
    cloud.join("a")
    (router,), (network, subnet) = cloud.routers(1), member.network_with_subnet()

    member.router_port("10.1.0.0/24")
    member.create("floatingips", floating_network_id=router["external_gateway_info"]["network_id"])
    pool = member.create("lb/pools", subnet_id=subnet["id"], protocol="TCP", lb_method="SOURCE_IP")
    member.create("lb/vips", pool_id=pool["id"], subnet_id=subnet["id"], protocol="TCP", protocol_port=80)

    assert [group["name"] for group in member.get("/fwaas/firewall_groups")] == ["default"]
    owners = sorted(port["device_owner"] for port in member.get("/ports"))
    assert owners == ["network:dhcp", "network:router_interface", "neutron:LOADBALANCER"]
    caller = Caller("", member.project_id, frozenset({"member"}))
    with pytest.raises(Conflict, match="Quota exceeded"):
        cloud.call(cloud.server.database.write(lambda tx: tx.create("port", {"network_id": network["id"]}), caller))


def test_a_plugins_route_loads_and_shows_a_member_as_the_collections_own_do(cloud, install):
    def rename(call):
        network = call.load_to_change("network")
        if network["name"] == "renamed":
            raise Conflict("It has that name already.")
        call.tx.change("network", network["id"], {"name": "renamed"})
        return {"network": call.view("network", network["id"])}

    route = Route("PUT", "/networks/{id}/rename", rename, Access.MEMBER, "Rename")
    install("netmuster.service_plugins", "renamer", lambda settings: ServicePlugin("renamer", routes=[route]))
    member = cloud.start(default={"service_plugins": ["renamer"]}).member
    own, shared = member.create("networks")["id"], cloud.admin.create("networks", shared=True)["id"]

    member.refused(403, "PUT", f"/networks/{shared}/rename")
    member.expect(412, "PUT", f"/networks/{own}/rename", headers={"If-Match": "revision_number=99"})
    assert member.expect(200, "PUT", f"/networks/{own}/rename")["network"] == member.get(f"/networks/{own}")
    refusal = member.refused(409, "PUT", f"/networks/{own}/rename")
    assert (refusal["type"], refusal["message"]) == ("Conflict", "It has that name already.")


def test_a_memo_lasts_for_one_transaction_and_not_past_a_rollback(write, member):
    def count(tx):
        return len(tx.find(tx.table("network")))

    def work(tx):
        seen = [tx.memo(count)]
        tx.create("network", {})
        seen.append(tx.memo(count))
        with tx.registry.set_aside.guard("Counting", tx):
            tx.create("network", {})
            tx.forget(count)
            seen.append(tx.memo(count))
            raise Conflict("Undo it.")
        tx.registry.set_aside.clear("Counting")
        return [each - seen[0] for each in (*seen, tx.memo(count))]

    assert write(member, work) == [0, 0, 2, 1]
