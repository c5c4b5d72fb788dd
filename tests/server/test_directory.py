"""All that the identity API is sent is honoured, or refused by name."""

import pytest
import yaml

from tests.support.http import log_in, login_body


@pytest.fixture(scope="module")
def admin(shared_cloud):
    admin = shared_cloud.admin
    admin.create("v3/projects", name="ab", tags=["a", "b"])
    admin.create("v3/projects", name="b", tags=["b"], enabled=False)
    admin.create("v3/users", name="off", enabled=False)
    return admin


def refusal(caller, status, method, path, body=None):
    return caller.expect(status, method, path, body)["error"]["message"]


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("projects?tags=b", "ab b"),
        ("projects?tags=a,b", "ab"),
        ("projects?tags=scratch", ""),
        ("projects?tags-any=a,c", "ab"),
        ("projects?not-tags=a,b", "admin b demo"),
        ("projects?not-tags-any=a,b", "admin demo"),
        ("projects?tags=b&enabled=False", "b"),
        ("projects?enabled&is_domain=false&parent_id=default&domain_id=default", "ab admin demo"),
        ("projects?is_domain=true", ""),
        ("projects?parent_id=other", ""),
        ("users?enabled=false", "off"),
        ("users?name=off&enabled=true", ""),
        ("domains?enabled=false", ""),
        ("roles?domain_id=default", ""),
        ("roles?name=reader", "reader"),
    ],
)
def test_a_filter_is_honoured(admin, query, names):
    assert sorted(each["name"] for each in admin.get(f"/v3/{query}")) == names.split()


def test_pages_have_each_member_once(admin):
    found, path = [], "/v3/projects?limit=2&enabled=true"
    for size in 2, 1:
        reply = admin.expect(200, "GET", path)
        assert len(reply["projects"]) == size
        found, path = found + reply["projects"], (reply["links"]["next"] or "").removeprefix(admin.url)

    assert (sorted(each["name"] for each in found), path) == (["ab", "admin", "demo"], "")


def test_assignments_are_filtered_and_can_include_the_implied(admin, shared_cloud):
    def roles(query):
        return [each["role"]["name"] for each in admin.get(f"/v3/role_assignments?{query}")]

    own = f"scope.project.id={shared_cloud.member.project_id}"
    (reader,) = admin.get("/v3/roles?name=reader")
    assert (roles(own), roles(f"{own}&effective")) == (["member"], ["member", "reader"])
    assert (roles(f"role.id={reader['id']}"), roles(f"role.id={reader['id']}&effective")) == ([], ["reader"] * 2)
    for query in "group.id=g", "scope.system=all", "scope.domain.id=default", "scope.OS-INHERIT:inherited_to=projects":
        assert roles(query) == []


def test_every_route_refuses_a_query_that_it_does_not_read(admin, shared_cloud):
    for route in (each for each in shared_cloud.server.routes if each.path.startswith("/v3")):
        if route.method != "HEAD" and not route.body:
            assert "'colour'" in refusal(admin, 400, route.method, f"{route.path}?colour=red"), route.path
    assert "'maybe'" in refusal(admin, 400, "GET", "/v3/users?enabled=maybe")
    assert "limit" in refusal(admin, 400, "GET", "/v3/users?limit=-1")


@pytest.mark.parametrize(
    ("kind", "values", "word"),
    [
        ("project", {"parent_id": "another"}, "parent_id"),
        ("project", {"is_domain": True}, "is_domain"),
        ("project", {"domain_id": "another"}, "domain_id"),
        ("project", {"id": "mine"}, "id"),
        ("project", {"tags": ["a,b"]}, "tags"),
        ("project", {"tags": list(map(str, range(81)))}, "tags"),
        ("project", {"immutable": True}, "'immutable' belongs in 'options'"),
        ("project", {"options": {"imutable": True}}, "imutable"),
        ("project", {"notes": "x" * 70_000}, "properties"),
        ("user", {"options": {"multi_factor_auth_enabled": True}}, "multi_factor_auth_enabled"),
        ("user", {"options": {"multi_factor_auth_rules": [["totp"]]}}, "multi_factor_auth_rules"),
        ("user", {"password_expires_at": "2030-01-01"}, "password_expires_at"),
        ("user", {"password_hash": "x"}, "password_hash"),
        ("user", {"federated": []}, "federated"),
        ("user", {"default_project_id": "nowhere"}, "nowhere"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(admin, kind, values, word):
    assert word in refusal(admin, 400, "POST", f"/v3/{kind}s", {kind: {"name": "new", **values}})


@pytest.mark.parametrize(
    ("part", "change", "word"),
    [
        ("identity", {"methods": ["password", "totp"]}, "totp"),
        ("identity", {"methods": ["token"]}, "token"),
        ("identity", {"application_credential": {"id": "x", "secret": "y"}}, "application_credential"),
        ("scope", {"system": {"all": True}}, "system"),
    ],
)
def test_a_login_that_asks_for_more_is_refused(shared_cloud, part, change, word):
    body = login_body("demo", "secret", "demo")
    body["auth"][part] |= change
    password = yaml.safe_load(shared_cloud.clouds_file.read_text())["clouds"]["netmuster-demo"]["auth"]["password"]
    body["auth"]["identity"]["password"]["user"]["password"] = password

    assert word in refusal(shared_cloud.anonymous, 401, "POST", "/v3/auth/tokens", body)


def test_an_immutable_project_stays_as_it_is(cloud):
    admin = cloud.admin
    project = admin.create("v3/projects", name="fixed", tags=["a"], options={"immutable": True})
    path = f"/v3/projects/{project['id']}"

    for method, suffix, body in (
        ("DELETE", "", None),
        ("PATCH", "", {"project": {"enabled": False}}),
        ("PATCH", "", {"project": {"name": "other", "options": {"immutable": False}}}),
        ("PUT", "/tags/b", None),
        ("DELETE", "/tags", None),
    ):
        assert "immutable" in refusal(admin, 403, method, path + suffix, body)

    assert admin.get(path) == project
    admin.expect(200, "PATCH", path, {"project": {"options": {"immutable": False}}})
    admin.expect(201, "PUT", f"{path}/tags/b")
    admin.expect(204, "DELETE", f"{path}/tags/a")
    assert (admin.get(f"{path}/tags"), admin.request("HEAD", f"{path}/tags/a").status_code) == (["b"], 404)
    admin.expect(204, "DELETE", path)


def test_properties_and_options_are_kept_and_a_locked_password_is_locked(cloud):
    cloud.account("member")
    (user,) = cloud.admin.get("/v3/users?name=user1")
    path = f"/v3/users/{user['id']}"

    cloud.admin.expect(200, "PATCH", path, {"user": {"team": "red", "desk": 7, "options": {"lock_password": True}}})
    cloud.admin.expect(200, "PATCH", path, {"user": {"desk": None, "options": {"ignore_password_expiry": True}}})

    options = {"lock_password": True, "ignore_password_expiry": True}
    assert cloud.admin.get(path) == user | {"team": "red", "options": options}
    own, body = log_in(cloud.url, "user1", "secret", "demo"), {"user": {"original_password": "secret", "password": "x"}}
    assert "lock_password" in refusal(own, 400, "POST", f"{path}/password", body)


def test_nothing_is_made_for_a_project_that_does_not_exist(admin, shared_cloud):
    real = {"name": "real", "project_id": shared_cloud.member.project_id}

    for path, body in (
        ("/networks", {"network": {"project_id": "demo"}}),
        ("/networks", {"networks": [real, {"tenant_id": "demo"}]}),
        ("/routers", {"router": {"project_id": "demo"}}),
        ("/qos/policies", {"policy": {"project_id": "demo"}}),
    ):
        assert "'demo'" in admin.refused(400, "POST", path, body)["message"]

    assert admin.get("/networks?name=real") == []


def test_a_project_is_deleted_only_once_it_owns_nothing(cloud):
    owner, admin = cloud.account("member", "shop"), cloud.admin
    path = f"/v3/projects/{owner.project_id}"
    user = admin.create("v3/users", name="ann", default_project_id=owner.project_id)
    networks, router = [owner.create("networks") for _ in range(7)], owner.create("routers", name="edge")
    policy = admin.create("qos/policies", name="slow", project_id=owner.project_id)
    (default_group,) = owner.get("/fwaas/firewall_groups")

    message = refusal(admin, 409, "DELETE", path)

    assert f"1 router: edge ({router['id']})" in message
    assert ("7 networks" in message, "and 2 more" in message, "firewall" in message) == (True, True, False)
    assert owner.get("/fwaas/firewall_groups") == [default_group]
    for network in networks:
        owner.delete("networks", network["id"])
    owner.delete("routers", router["id"])
    admin.expect(204, "DELETE", path)
    assert f"left 1 policy: slow ({policy['id']})" in cloud.events("identity")[-1]
    assert admin.get(f"/fwaas/firewall_rules?project_id={owner.project_id}") == []
    assert "default_project_id" not in admin.get(f"/v3/users/{user['id']}")


def test_what_a_user_lacks_is_left_out_as_by_keystone(cloud):
    """OpenTofu takes a null for a property that someone else has set."""
    admin, optional = cloud.admin, {"email": "a@example.com", "description": ""}
    bare, full = admin.create("v3/users", name="bare"), admin.create("v3/users", name="full", **optional)

    cleared = admin.expect(200, "PATCH", f"/v3/users/{full['id']}", {"user": dict.fromkeys(optional)})["user"]

    assert full.items() >= optional.items()
    for user in bare, cleared, *admin.get("/v3/users?name=bare"):
        assert user.keys() == {"id", "name", "domain_id", "enabled", "options", "links", "password_expires_at"}
    assert admin.create("v3/projects", name="undescribed")["description"] == ""
