import itertools
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pytest

from netmuster.server.identity import credentials
from netmuster.server.store.tables import application_credentials
from tests.support.http import Caller, log_in

TOKENS = "/v3/auth/tokens"
_projects = (f"project{n}" for n in itertools.count())


@dataclass
class Owner:
    """A new user in a new project, whose password is "secret"."""

    cloud: object
    role: str = "member"

    def __post_init__(self):
        self.project = next(_projects)
        self.api = self.cloud.account(self.role, self.project)
        self.user = described(self.api)["user"]
        self.collection = f"v3/users/{self.user['id']}/application_credentials"

    def make(self, name="ci", **values):
        return self.api.create(self.collection, name=name, **values)

    def attempt(self, **values):
        return self.api.request("POST", f"/{self.collection}", {"application_credential": {"name": "ci"} | values})

    def try_login(self, given, **beside):
        identity = {"methods": ["application_credential"], "application_credential": given}
        return self.cloud.anonymous.request("POST", TOKENS, {"auth": {"identity": identity} | beside})

    def login_status(self, credential):
        return self.try_login(keys(credential)).status_code

    def log_in(self, credential):
        reply = self.try_login(keys(credential))
        assert reply.status_code == 201, reply.text
        return Caller(self.cloud.url, reply.headers["X-Subject-Token"])

    def set_role(self, method, name):
        (role,) = self.cloud.admin.get(f"/v3/roles?name={name}")
        path = f"/v3/projects/{self.api.project_id}/users/{self.user['id']}/roles/{role['id']}"
        self.cloud.admin.expect(204, method, path)

    def patch(self, kind, **values):
        id = self.user["id"] if kind == "user" else self.api.project_id
        self.cloud.admin.expect(200, "PATCH", f"/v3/{kind}s/{id}", {kind: values})


def keys(credential):
    return {"id": credential["id"], "secret": credential["secret"]}


def described(caller):
    return caller.expect(200, "GET", TOKENS, headers={"X-Subject-Token": caller.token})["token"]


def roles(holder):
    return [role["name"] for role in holder["roles"]]


@pytest.fixture
def owner(shared_cloud):
    return Owner(shared_cloud)


def test_a_credential_logs_in_to_its_project_and_its_secret_is_shown_once(shared_cloud, owner):
    made = owner.make(description="Deploys")
    other = owner.make("other", secret="my own")
    job = owner.log_in(made)

    assert job.create("networks")["project_id"] == made["project_id"] == owner.api.project_id
    token = described(job)
    assert (token["methods"], token["user"], roles(token)) == (["application_credential"], owner.user, roles(made))
    assert token["application_credential"] == {"id": made["id"], "name": "ci", "restricted": True}
    for user in ({"id": owner.user["id"]}, {"name": owner.user["name"], "domain": {"id": "default"}}):
        assert owner.try_login({"name": "other", "user": user, "secret": "my own"}).status_code == 201
    secret, _ = made.pop("secret"), other.pop("secret")
    assert owner.api.get(f"/{owner.collection}") == [made, other]
    assert (
        owner.api.get(f"/{owner.collection}?name=ci") == [owner.api.get(f"/{owner.collection}/{made['id']}")] == [made]
    )
    stored = str([shared_cloud.rows(application_credentials), shared_cloud.admin.get("/events")])
    assert (made["id"] in stored, secret in stored, "my own" in stored) == (True, False, False)


def test_wrong_logins_are_refused_alike_and_then_slowed(shared_cloud, owner):
    made, stranger = owner.make(), {"name": "demo"}
    wrong = [
        keys(made) | {"secret": "secret"},  # The user's password.
        keys(made) | {"id": "none"},
        {"name": "ci", "user": stranger, "secret": made["secret"]},
        {"name": "ci", "user": {"name": "nobody"}, "secret": made["secret"]},
    ]

    assert len({(reply.status_code, reply.text) for reply in map(owner.try_login, wrong)}) == 1
    assert owner.try_login({"name": "ci", "secret": made["secret"]}).status_code == 400
    assert owner.try_login(keys(made), scope={"project": {"name": owner.project}}).status_code == 401
    assert owner.try_login(keys(made) | {"user": stranger}).json()["token"]["user"] == owner.user
    statuses = [owner.try_login(wrong[0]).status_code for _ in range(14)]
    assert (statuses[0], statuses[-1]) == (401, 429)
    log_in(shared_cloud.url, owner.user["name"], "secret", owner.project)


@pytest.mark.parametrize(
    ("values", "status", "named"),
    [
        ({"name": ""}, 400, "name"),
        ({"roles": [{"name": "admin"}]}, 400, "role admin"),
        ({"roles": [{"name": "wizard"}]}, 404, "wizard"),
        ({"roles": [{"name": "reader", "id": "other"}]}, 404, "other"),
        ({"roles": [{}]}, 400, "roles"),
        *(({"expires_at": it}, 400, "expires_at") for it in ("2001-01-01", "soon", 5, "9999-12-31T23:59:59-12:00")),
        ({"access_rules": [{"service": "network", "method": "GET"}]}, 400, "access_rules"),
        ({"access_rules": [{"service": "compute", "method": "GET", "path": "/**"}]}, 400, "service"),
        ({"project_id": "other"}, 400, "project_id"),
        ({"secret": "hush" * 2000}, 400, "secret"),
    ],
)
def test_a_bad_credential_is_refused_by_name(owner, values, status, named):
    reply = owner.attempt(**values)

    assert (reply.status_code, named in reply.text, "hush" in reply.text) == (status, True, False)
    assert owner.api.get(f"/{owner.collection}") == []


def test_only_its_user_makes_one_and_administrators_may_see_and_delete_it(shared_cloud, owner):
    admin, neighbour = shared_cloud.admin, shared_cloud.account("member", owner.project)
    one = f"/{owner.collection}/{(made := owner.make())['id']}"

    for method, path in (("GET", f"/{owner.collection}"), ("GET", one), ("DELETE", one)):
        neighbour.expect(403, method, path)
    neighbour.expect(404, "DELETE", one.replace(owner.user["id"], described(neighbour)["user"]["id"]))
    for caller in (neighbour, admin):
        caller.expect(403, "POST", f"/{owner.collection}", {"application_credential": {"name": "more"}})
    assert owner.attempt().status_code == 409
    assert admin.get(one)["id"] == made["id"]
    admin.expect(204, "DELETE", one)


def test_it_has_only_the_roles_that_it_was_given(owner):
    whole, reading = owner.make(), owner.make("reading", roles=[{"name": "reader"}], unrestricted=True)
    owner.set_role("PUT", "admin")
    reader = owner.log_in(reading)

    assert roles(described(owner.log_in(whole))) == ["member", "reader"]
    reader.refused(403, "POST", "/networks", {"network": {}})
    assert roles(reader.create(owner.collection, name="child")) == ["reader"]
    wider = {"application_credential": {"name": "wider", "roles": [{"id": whole["roles"][0]["id"]}]}}
    assert "role member" in reader.expect(400, "POST", f"/{owner.collection}", wider)["error"]["message"]


@pytest.mark.parametrize("unrestricted", [False, True])
def test_what_a_restricted_one_cannot_do(shared_cloud, unrestricted):
    owner = Owner(shared_cloud, "admin")
    made, other, user = owner.make(unrestricted=unrestricted), owner.make("other"), f"/v3/users/{owner.user['id']}"
    for status, method, path, body in [
        (201, "POST", f"/{owner.collection}", {"application_credential": {"name": "more"}}),
        (204, "DELETE", f"/{owner.collection}/{other['id']}", None),
        (204, "POST", f"{user}/password", {"user": {"original_password": "secret", "password": "new"}}),
        (200, "PATCH", user, {"user": {"password": "newer"}}),
    ]:
        owner.log_in(made).expect(status if unrestricted else 403, method, path, body)

    job = owner.log_in(made)
    for scope in ({}, {"scope": "unscoped"}, {"scope": {"project": {"name": owner.project}}}):
        job.expect(403, "POST", TOKENS, {"auth": {"identity": {"token": {"id": job.token}}} | scope})
    Caller(job.url, job.token.replace(f"_{made['id']}", "")).refused(401, "GET", "/networks")


LOSSES = {
    "deleted": lambda owner, made: owner.api.delete(owner.collection, made["id"]),
    "user deleted": lambda owner, made: owner.cloud.admin.delete("v3/users", owner.user["id"]),
    "project deleted": lambda owner, made: owner.cloud.admin.delete("v3/projects", made["project_id"]),
    "user disabled for a while": lambda owner, made: [owner.patch("user", enabled=it) for it in (False, True)],
    "role lost for a while": lambda owner, made: [owner.set_role(it, "member") for it in ("DELETE", "PUT")],
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_credential_and_its_tokens_end_for_good(shared_cloud, owner, loss):
    job = owner.log_in(made := owner.make())

    LOSSES[loss](owner, made)

    job.refused(401, "GET", "/networks")
    assert owner.login_status(made) == 401
    assert made["id"] not in [row["id"] for row in shared_cloud.rows(application_credentials)]


def test_what_a_credential_outlives(owner):
    whole, reading = owner.make(), owner.make("reading", roles=[{"name": "reader"}])
    owner.set_role("PUT", "reader")
    owner.set_role("DELETE", "member")
    owner.patch("user", password="new")
    job = owner.log_in(reading)

    owner.patch("project", enabled=False)
    assert owner.login_status(reading) == 401
    owner.patch("project", enabled=True)

    job.refused(401, "GET", "/networks")
    assert (owner.login_status(whole), owner.login_status(reading)) == (401, 201)


def test_a_role_that_is_lost_during_the_request_makes_no_credential(owner, monkeypatch):
    def hash_slowly(secret):
        owner.set_role("DELETE", "member")
        return "hash"

    monkeypatch.setattr(credentials, "hash_password", hash_slowly)

    assert owner.attempt().status_code == 401


def test_expiry_and_the_limit(cloud):
    owner = Owner(cloud.start(application_credential={"user_limit": 2}))
    soon = datetime.now(UTC).replace(microsecond=0, tzinfo=None) + timedelta(minutes=20)
    brief = owner.make("brief", expires_at=f"{soon + timedelta(hours=2):%FT%T}+02:00")
    lasting = owner.make("lasting", expires_at="9999-12-31T23:59:59.999999")
    job = owner.log_in(brief)
    assert f"{brief['expires_at']}Z" == described(job)["expires_at"] == f"{soon:%FT%T}.000000Z"

    cloud.advance(20 * 60)

    job.refused(401, "GET", "/networks")
    assert (owner.login_status(brief), owner.login_status(lasting)) == (401, 201)
    assert owner.attempt().status_code == 403
    owner.api.delete(owner.collection, brief["id"])
    owner.make()
