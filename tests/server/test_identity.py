import pytest
from openapi_spec_validator import validate

from netmuster.server.store import tables
from tests.support.http import Caller, log_in, login_body

TOKENS = "/v3/auth/tokens"


@pytest.mark.slow
def test_openapi_is_valid_and_has_every_route(shared_cloud):
    document = shared_cloud.anonymous.expect(200, "GET", "^/openapi.json")

    validate(document)
    described = {(method.upper(), path) for path, item in document["paths"].items() for method in item}
    assert described | {("GET", "/openapi")} == {(route.method, route.path) for route in shared_cloud.server.routes}


def test_discovery(shared_cloud):
    anonymous, url = shared_cloud.anonymous, shared_cloud.url

    assert anonymous.get("/v3")["links"] == [{"rel": "self", "href": f"{url}/v3/"}]
    assert anonymous.get("^/")[0]["links"] == [{"rel": "self", "href": f"{url}/v2.0/"}]


def test_the_life_of_dynamic_credentials(shared_cloud):
    admin, url = shared_cloud.admin, shared_cloud.url
    (domain,) = admin.get("/v3/domains?name=Default")
    roles = {role["name"]: role["id"] for role in admin.get("/v3/roles")}
    project = admin.create("v3/projects", name="dynamic", domain_id=domain["id"], description="d")
    user = admin.create("v3/users", name="dynamic", password="pässword", project_id=project["id"], email=None)
    admin.expect(204, "PUT", f"/v3/projects/{project['id']}/users/{user['id']}/roles/{roles['member']}")
    identity = {"methods": ["password"], "password": {"user": {"id": user["id"], "password": "pässword"}}}

    reply = admin.request("POST", TOKENS, {"auth": {"identity": identity, "scope": {"project": {"id": project["id"]}}}})

    token, caller = reply.json()["token"], Caller(url, reply.headers["X-Subject-Token"])
    assert (reply.status_code, roles.keys()) == (201, {"admin", "member", "reader", "service"})
    assert token["project"] == {"id": project["id"], "name": "dynamic", "domain": {"id": "default", "name": "Default"}}
    assert [role["name"] for role in token["roles"]] == ["member", "reader"]
    assert {each["type"]: each["endpoints"][0]["url"] for each in token["catalog"]} == {
        "identity": f"{url}/v3",
        "network": url,
        "load-balancer": f"{url}/load-balancer",
    }
    assert caller.get(f"/v3/projects/{project['id']}") == project
    assert "pässword" not in str([user, shared_cloud.rows(tables.users), shared_cloud.rows(tables.tasks)])
    subject = {"X-Subject-Token": caller.token}
    assert admin.expect(200, "GET", f"{TOKENS}?nocatalog", headers=subject)["token"]["user"]["id"] == user["id"]
    admin.expect(409, "POST", "/v3/users", {"user": {"name": "dynamic"}})
    admin.delete("v3/users", user["id"])
    admin.delete("v3/projects", project["id"])
    caller.refused(401, "GET", "/networks")
    admin.expect(404, "GET", TOKENS, headers=subject)


@pytest.mark.parametrize("change", [{"password": "new"}, {"enabled": False}])
def test_a_changed_account_ends_its_tokens(shared_cloud, change):
    caller = shared_cloud.account("member")
    user = caller.expect(200, "GET", TOKENS, headers={"X-Subject-Token": caller.token})["token"]["user"]
    assert log_in(shared_cloud.url, user["name"], "secret", "demo").get("/networks") == []
    for wrong in [(user["name"], "guess", "demo"), (user["name"], "secret", "admin"), ("nobody", "secret", "demo")]:
        shared_cloud.anonymous.expect(401, "POST", TOKENS, login_body(*wrong))

    shared_cloud.admin.expect(200, "PATCH", f"/v3/users/{user['id']}", {"user": change})

    caller.refused(401, "GET", "/networks")
    shared_cloud.anonymous.expect(401, "POST", TOKENS, login_body(user["name"], "secret", "demo"))


def test_an_altered_token_is_refused(shared_cloud):
    member, admin = shared_cloud.member, shared_cloud.admin

    for token in ("junk", "é_é", member.token[:-1], member.token.replace(member.project_id, admin.project_id)):
        Caller(shared_cloud.url, token).refused(401, "GET", "/networks")


def test_the_last_administrator_stays(shared_cloud):
    (user,) = shared_cloud.admin.get("/v3/users?name=admin")

    shared_cloud.admin.expect(409, "DELETE", f"/v3/users/{user['id']}")
    shared_cloud.admin.expect(409, "DELETE", f"/v3/projects/{shared_cloud.admin.project_id}")


def test_a_token_outlives_a_restart_but_not_its_hour(cloud):
    admin, written = cloud.admin, cloud.clouds_file.read_text()

    cloud.start().advance(3500)

    assert admin.get("/networks") == []
    assert (cloud.clouds_file.read_text(), cloud.clouds_file.stat().st_mode & 0o777) == (written, 0o600)
    cloud.advance(101)
    assert "expired" in admin.refused(401, "GET", "/networks")["message"]


def test_a_user_sees_their_projects_and_changes_their_own_password(cloud):
    cloud.account("member", "shop")
    (user,) = cloud.admin.get("/v3/users?name=user1")
    own, path = log_in(cloud.url, "user1", "secret", "shop"), f"/v3/users/{user['id']}"

    assert [project["name"] for project in own.get(f"{path}/projects")] == ["shop"]
    (assignment,) = cloud.admin.get(f"/v3/role_assignments?user.id={user['id']}")
    assert assignment["scope"]["project"]["id"] == own.project_id
    own.expect(401, "POST", f"{path}/password", {"user": {"original_password": "wrong", "password": "new"}})
    own.expect(204, "POST", f"{path}/password", {"user": {"original_password": "secret", "password": "new"}})
    own.expect(401, "GET", "/networks")
    assert log_in(cloud.url, "user1", "new", "shop").get("/networks") == []
