"""RBAC policies: who may share what, what the target gets, and what cannot be taken back."""

import sqlite3
from contextlib import closing
from itertools import count
from types import SimpleNamespace

import pytest

from netmuster.extensions.server import Caller, grants
from tests.released.record import ACCOUNT, HERE
from tests.support.cloud import Cloud
from tests.support.http import log_in

SHARED, EXTERNAL, IS_EXTERNAL = "access_as_shared", "access_as_external", "router:external"
_numbers = count()


@pytest.fixture(scope="module")
def people(shared_cloud):
    friend, stranger = (shared_cloud.account("member", name) for name in ("friends", "strangers"))
    return SimpleNamespace(admin=shared_cloud.admin, owner=shared_cloud.member, friend=friend, stranger=stranger)


def body(row, target, action=SHARED, type="network"):
    target = getattr(target, "project_id", target)
    return {"rbac_policy": {"object_type": type, "object_id": row["id"], "action": action, "target_tenant": target}}


def share(caller, *arguments, **options):
    """Returns the policy's path."""
    return (
        "/rbac-policies/"
        + caller.expect(201, "POST", "/rbac-policies", body(*arguments, **options))["rbac_policy"]["id"]
    )


def to(target):
    return {"rbac_policy": {"target_tenant": getattr(target, "project_id", target)}}


def targets(admin, row):
    return sorted((it["action"], it["target_tenant"]) for it in admin.get(f"/rbac-policies?object_id={row['id']}"))


def ids(caller, path):
    return {each["id"] for each in caller.get(path)}


def test_a_network_and_its_subnets_are_shared_for_the_target_alone(people):
    network, subnet = people.owner.network_with_subnet()
    path = share(people.owner, network, people.friend)

    for collection, id in (("networks", network["id"]), ("subnets", subnet["id"])):
        assert id in ids(people.friend, f"/{collection}?shared=true") - ids(
            people.friend, f"/{collection}?shared=false"
        )
        assert id in ids(people.owner, f"/{collection}?shared=false") - ids(people.owner, f"/{collection}?shared=true")
        assert id not in ids(people.stranger, f"/{collection}")
        people.friend.refused(403, "DELETE", f"/{collection}/{id}")
    assert [it.get(f"/networks/{network['id']}")["shared"] for it in (people.friend, people.owner)] == [True, False]
    people.friend.refused(404, "GET", path)

    people.owner.expect(200, "PUT", path, to(people.stranger))
    people.friend.refused(404, "GET", f"/networks/{network['id']}")
    assert people.stranger.get(f"/networks/{network['id']}")["revision_number"] == network["revision_number"] + 3
    people.owner.delete("networks", network["id"])
    assert targets(people.admin, network) == []


def test_what_is_refused(people):
    admin, owner, friend = people.admin, people.owner, people.friend
    network, qos = owner.create("networks"), admin.create("qos/policies")
    public = admin.create("networks", {IS_EXTERNAL: True}, project_id=owner.project_id)
    path, other = share(owner, network, friend), share(owner, network, "no such project")
    (to_everyone,) = owner.get(f"/rbac-policies?object_id={public['id']}")
    planted = admin.expect(
        201,
        "POST",
        "/rbac-policies",
        {"rbac_policy": body(network, "x")["rbac_policy"] | {"project_id": friend.project_id}},
    )

    for caller, status, method, where, sent in [
        (owner, 403, "POST", "/rbac-policies", body(network, "*")),
        (owner, 403, "POST", "/rbac-policies", body(network, "*", EXTERNAL)),
        (owner, 403, "PUT", path, to("*")),
        (owner, 403, "POST", "/rbac-policies", body(public, friend, EXTERNAL)),
        (owner, 403, "DELETE", f"/rbac-policies/{to_everyone['id']}", None),
        (owner, 403, "PUT", f"/rbac-policies/{to_everyone['id']}", to(friend)),
        (friend, 400, "POST", "/rbac-policies", body(network, people.stranger)),
        (friend, 400, "PUT", f"/rbac-policies/{planted['rbac_policy']['id']}", to(people.stranger)),
        (people.stranger, 404, "POST", "/rbac-policies", body(network, people.stranger)),
        (owner, 409, "POST", "/rbac-policies", body(network, friend)),
        (owner, 409, "PUT", other, to(friend)),
        (owner, 400, "PUT", path, {"rbac_policy": {"action": EXTERNAL}}),
        (owner, 400, "POST", "/rbac-policies", body(network, "")),
        (owner, 400, "POST", "/rbac-policies", body(network, friend, type="port")),
        (admin, 404, "POST", "/rbac-policies", body(network, friend, type="qos_policy")),
        (admin, 400, "POST", "/rbac-policies", body(qos, friend, EXTERNAL, "qos_policy")),
    ]:
        caller.refused(status, method, where, sent)


@pytest.mark.parametrize(
    ("collection", "type", "key", "action"),
    [
        ("networks", "network", "shared", SHARED),
        ("networks", "network", IS_EXTERNAL, EXTERNAL),
        ("qos/policies", "qos_policy", "shared", SHARED),
    ],
)
def test_an_attribute_is_the_same_as_a_policy_for_everyone(people, collection, type, key, action):
    admin, row = people.admin, people.admin.create(collection, {key: True})

    def state():
        is_seen = people.stranger.request("GET", f"/{collection}/{row['id']}").ok
        return admin.get(f"/{collection}/{row['id']}")[key], is_seen, targets(admin, row)

    on, off = (True, True, [(action, "*")]), (False, False, [])
    assert state() == on
    admin.update(collection, row["id"], {key: False})
    assert state() == off
    path = share(admin, row, "*", action, type)
    assert state() == on
    admin.expect(204, "DELETE", path)
    assert state() == off
    path = share(admin, row, people.friend, action, type)
    assert state() == (key == IS_EXTERNAL, False, [(action, people.friend.project_id)])
    admin.expect(200, "PUT", path, to("*"))
    assert state() == on


def test_a_policy_in_use_stays_until_another_covers_its_user(people):
    admin, friend = people.admin, people.friend
    network = people.owner.create("networks")
    by_name = share(admin, network, friend)
    friend.create("ports", network_id=network["id"])
    for caller in (people.owner, admin):  # Neither needs a policy, so neither holds one up.
        caller.create("ports", network_id=network["id"])
    admin.expect(204, "DELETE", share(admin, network, people.stranger))

    assert admin.refused(409, "DELETE", by_name)["type"] == "RbacPolicyInUse"
    assert friend.project_id in admin.refused(409, "PUT", by_name, to(people.stranger))["message"]
    admin.update("networks", network["id"], shared=True)
    admin.expect(204, "DELETE", by_name)
    unshare = "PUT", f"/networks/{network['id']}", {"network": {"shared": False}}
    assert admin.refused(409, *unshare)["type"] == "InvalidSharedSetting"
    for user in (friend, admin):
        share(admin, network, user)
    admin.expect(200, *unshare)


def test_a_watcher_that_asks_narrows_sharing_keeps_a_policy_too(people):
    network, subnet = people.owner.network_with_subnet()
    path = share(people.owner, network, people.friend)
    pool = people.friend.create("lb/pools", subnet_id=subnet["id"], protocol="TCP", lb_method="SOURCE_IP")

    people.owner.refused(409, "DELETE", path)
    people.friend.delete("lb/pools", pool["id"])
    people.owner.expect(204, "DELETE", path)


def test_a_qos_policy_comes_with_its_rules_and_is_kept_for_its_users(people):
    admin, friend = people.admin, people.friend
    qos = admin.create("qos/policies")
    rules = f"qos/policies/{qos['id']}/dscp_marking_rules"
    rule, path = admin.create(rules, dscp_mark=26), share(admin, qos, friend, type="qos_policy")
    friend.create("networks", qos_policy_id=qos["id"])

    assert ids(friend, f"/{rules}") == {rule["id"]}
    admin.refused(409, "DELETE", path)
    everyone = share(admin, qos, "*", type="qos_policy")
    admin.create("networks", qos_policy_id=qos["id"])
    assert "by name" in admin.refused(409, "DELETE", everyone)["message"]
    share(admin, qos, admin, type="qos_policy")
    admin.expect(204, "DELETE", everyone)


def test_who_may_use_a_network_as_external(shared_cloud, people):
    admin, owner, friend = people.admin, people.owner, people.friend
    plain, by_member, by_admin = (owner.create("networks") for _ in range(3))
    share(owner, plain, friend)
    share(owner, by_member, friend, EXTERNAL)
    share(admin, by_admin, friend, EXTERNAL)
    share(admin, by_admin, "*")

    def answers(tx):
        projects = {name: it.project_id for name, it in vars(people).items() if it is not admin} | {"all": "*"}
        return [
            [name for name, id in projects.items() if tx.may("use_as_external", "network", row, id)]
            for row in (plain, by_member, by_admin)
        ]

    asked = shared_cloud.server.database.read(answers, Caller("", "", frozenset()))
    assert shared_cloud.call(asked) == [[], ["owner", "friend"], ["owner", "friend"]]
    found = ids(friend, f"/networks?{IS_EXTERNAL}=true")
    assert (by_member["id"] in found, by_admin["id"] in found) == (False, True)
    friend.refused(403, "POST", "/ports", {"port": {"network_id": by_member["id"]}})


@pytest.mark.parametrize("familiar", [{}, {"shared": True}, {IS_EXTERNAL: True}], ids=["own", "shared", "external"])
def test_what_a_stranger_shares_does_not_take_a_name(people, familiar):
    victim, name = people.friend, f"name{next(_numbers)}"
    decoy = people.stranger.create("networks", name=name)
    share(people.stranger, decoy, victim)
    assert ids(victim, f"/networks?name={name}") == {decoy["id"]}

    real = (people.admin if familiar else victim).create("networks", familiar, name=name)

    assert ids(victim, f"/networks?name={name}") == {real["id"]}
    assert ids(victim, f"/networks?name={name}&project_id={decoy['project_id']}") == {decoy["id"]}
    assert ids(victim, "/networks") >= {real["id"], decoy["id"]}


def test_a_start_matches_policies_with_their_objects(cloud):
    admin = cloud.start().admin
    qos = admin.create("qos/policies", shared=True)
    cloud.call(cloud.server.database.write(lambda tx: tx.execute(grants.update().values(object_id="gone"))))

    cloud.start()

    assert [(it["object_id"], it["target_tenant"]) for it in admin.get("/rbac-policies")] == [(qos["id"], "*")]


def test_a_shared_qos_policy_does_not_keep_its_project_from_being_deleted(people):
    project = people.admin.create("v3/projects", name="passing")
    people.admin.create("qos/policies", project_id=project["id"], shared=True)

    people.admin.delete("v3/projects", project["id"])


def test_policies_go_with_their_target_and_an_external_network_stays_so(people):
    admin, owner, doomed = people.admin, people.owner, people.admin.create("v3/projects", name="target")["id"]
    network, public = owner.create("networks"), admin.create("networks")
    scope = admin.expect(201, "POST", "/address-scopes", {"address_scope": {"ip_version": 4}})["address_scope"]
    for target in (doomed, people.friend, owner):
        share(admin, scope, target, type="address_scope")
    pool = owner.create("subnetpools", prefixes=["10.8.0.0/16"], address_scope_id=scope["id"])
    share(owner, pool, doomed, type="subnetpool")
    share(owner, network, doomed), share(owner, network, people.friend), share(admin, public, doomed, EXTERNAL)

    admin.delete("v3/projects", doomed)

    assert admin.get(f"/rbac-policies?target_tenant={doomed}") == []
    assert targets(admin, network) == [(SHARED, people.friend.project_id)]
    assert targets(admin, public) == [(EXTERNAL, admin.project_id)]
    assert admin.get(f"/networks/{public['id']}")[IS_EXTERNAL]


def test_networks_of_an_earlier_release_get_their_policies(tmp_path):
    with closing(sqlite3.connect(tmp_path / "netmuster.db")) as connection:
        connection.executescript(
            max(HERE.glob("0011-*.sql")).read_text() + "UPDATE networks SET shared = NOT external;"
        )
    with closing(Cloud(tmp_path)) as cloud:
        admin = log_in(cloud.start().url, *ACCOUNT)
        found = {it[IS_EXTERNAL]: targets(admin, it) for it in admin.get("/networks")}

    assert found == {True: [(EXTERNAL, "*")], False: [(SHARED, "*")]}
