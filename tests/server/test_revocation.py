import hmac
import threading
import time
from contextlib import closing
from dataclasses import replace

import pytest

from netmuster.server.identity import passwords, revocation
from netmuster.server.store import tables
from tests.support.cloud import Cloud
from tests.support.http import Caller, log_in, login_body

TOKENS = "/v3/auth/tokens"


class Account:
    """A new member of a new project."""

    def __init__(self, cloud, name):
        self.cloud, self.name, admin = cloud, name, cloud.admin
        self.project = f"/v3/projects/{admin.create('v3/projects', name=name)['id']}"
        self.id = admin.create("v3/users", name=name, password="secret")["id"]
        self.user = f"/v3/users/{self.id}"
        self.role("PUT", "member")

    def role(self, method, name):
        (role,) = self.cloud.admin.get(f"/v3/roles?name={name}")
        self.cloud.admin.expect(204, method, f"{self.project}/users/{self.id}/roles/{role['id']}")

    def log_in(self):
        return log_in(self.cloud.url, self.name, "secret", self.name)

    def exchange(self, caller, status=201, is_scoped=True):
        scope = {"project": {"name": self.name}} if is_scoped else "unscoped"
        body = {"auth": {"identity": {"methods": ["token"], "token": {"id": caller.token}}, "scope": scope}}
        reply = self.cloud.anonymous.request("POST", TOKENS, body)
        assert reply.status_code == status, reply.text
        return replace(caller, token=reply.headers.get("X-Subject-Token"))


@pytest.fixture
def account(shared_cloud, request):
    return Account(shared_cloud, request.node.name)


def revoke(caller, subject, status=204):
    caller.expect(status, "DELETE", TOKENS, headers={"X-Subject-Token": subject.token})


def working(*callers):
    statuses = [caller.request("GET", "/networks").status_code for caller in callers]
    assert set(statuses) <= {200, 401}
    return [status == 200 for status in statuses]


def test_a_revoked_token_ends_with_those_made_from_it_and_no_other(account, shared_cloud):
    root, other = account.log_in(), account.log_in()
    child, sibling = account.exchange(root), account.exchange(root)
    grandchild = account.exchange(child)

    revoke(child, child)

    assert working(root, child, grandchild, sibling, other) == [True, False, False, True, True]
    account.exchange(child, 401)
    revoke(other, child, 404)
    revoke(shared_cloud.member, root, 403)
    revoke(shared_cloud.admin, root)
    assert working(root, sibling, other) == [False, False, True]


def test_an_unscoped_token_can_revoke_itself(account):
    unscoped = account.exchange(account.log_in(), is_scoped=False)
    scoped = account.exchange(unscoped)

    revoke(unscoped, unscoped)

    assert working(scoped) == [False]


def test_a_chain_of_tokens_is_bounded(account):
    caller = account.log_in()
    for _ in range(15):
        caller = account.exchange(caller)

    account.exchange(caller, 401)
    assert working(caller) == [True]


@pytest.mark.parametrize("what", ["user", "project"])
def test_enabling_again_revives_no_token(account, shared_cloud, what):
    old, neighbour = account.log_in(), shared_cloud.member

    for enabled in False, True:
        shared_cloud.admin.expect(200, "PATCH", getattr(account, what), {what: {"enabled": enabled}})

    new = account.log_in()
    shared_cloud.admin.expect(200, "PATCH", getattr(account, what), {what: {"enabled": True}})
    assert working(old, new, neighbour) == [False, True, True]
    account.exchange(old, 401)


def test_a_role_that_is_given_again_does_not_return_to_a_token(account):
    old = account.log_in()
    account.role("PUT", "admin")
    assert old.get("/hosts") == []

    account.role("DELETE", "admin")
    account.role("PUT", "admin")

    for caller in old, account.exchange(old):
        caller.refused(403, "GET", "/hosts")
    assert account.log_in().get("/hosts") == []
    account.role("DELETE", "member")
    account.role("PUT", "member")
    assert working(old, account.log_in()) == [False, True]


def test_revocations_take_bounded_room(cloud, monkeypatch):
    monkeypatch.setattr(revocation, "MOST_FOR_A_USER", 3)
    account = Account(cloud, "busy")
    callers = [account.log_in() for _ in range(4)]
    for caller in callers[:3]:
        revoke(caller, caller)
    assert len(cloud.rows(tables.revoked_tokens)) == 3

    revoke(callers[3], callers[3])

    assert (working(*callers), cloud.rows(tables.revoked_tokens)) == ([False] * 4, [])
    for _ in range(2):
        revoke(caller := account.log_in(), caller)
        assert len(cloud.rows(tables.revoked_tokens)) == 1
        cloud.advance(7200)


def test_a_revocation_holds_after_a_restart_and_on_every_server(cloud, tmp_path):
    caller = cloud.member
    with closing(Cloud(tmp_path / "second", cloud.database)) as second:
        elsewhere = replace(caller, url=(second.start() if cloud.database else cloud).url)
        assert working(elsewhere) == [True]

        revoke(caller, caller)

        assert working(elsewhere) == [False]
    cloud.start()
    assert working(caller) == [False]


def test_a_token_of_the_first_release_works_and_can_be_revoked(account, shared_cloud):
    (key,) = (row["value"] for row in shared_cloud.rows(tables.secrets) if row["id"] == "token_key")
    (user,) = (row for row in shared_cloud.rows(tables.users) if row["id"] == account.id)
    now = round(time.time() * 1000)
    claims = f"{user['id']}_{account.project.rpartition('/')[2]}_{now}_{now + 3_600_000}_0a1b2c3d"
    signature = hmac.new(key, f"{claims}\0{user['password_hash']}".encode(), "sha256").hexdigest()
    caller = Caller(shared_cloud.url, f"{claims}_{signature}")
    assert working(caller, child := account.exchange(caller)) == [True, True]

    revoke(caller, caller)

    assert working(caller, child) == [False, False]


def test_wrong_passwords_at_a_change_count_as_failed_logins(cloud):
    account = Account(cloud, "forgetful")
    caller = account.log_in()

    def change(original):
        body = {"user": {"original_password": original, "password": "new"}}
        return caller.request("POST", f"{account.user}/password", body).status_code

    assert [change("wrong") for _ in range(10)] + [change("secret")] == [401] * 10 + [429]
    cloud.anonymous.expect(429, "POST", TOKENS, login_body("forgetful", "secret", "forgetful"))
    assert working(cloud.member) == [True]


def test_no_password_is_hashed_on_the_writer(account, monkeypatch):
    threads, digest, admin = [], passwords._digest, account.cloud.admin
    monkeypatch.setattr(passwords, "_digest", lambda *it: threads.append(threading.current_thread()) or digest(*it))

    change = {"user": {"original_password": "secret", "password": "new"}}
    account.log_in().expect(204, "POST", f"{account.user}/password", change)
    admin.expect(200, "PATCH", account.user, {"user": {"password": "newer"}})
    admin.create("v3/users", name="newcomer", password="secret")

    writer = account.cloud.call(account.cloud.server.database.write(lambda tx: threading.current_thread()))
    assert len(threads) >= 5
    assert writer not in threads


def test_a_password_that_is_reset_during_its_change_stays_reset(account, monkeypatch):
    caller, matches = account.log_in(), passwords.matches

    def reset_meanwhile(*given):
        account.cloud.admin.expect(200, "PATCH", account.user, {"user": {"password": "reset"}})
        return matches(*given)

    with monkeypatch.context() as patch:
        patch.setattr(passwords, "matches", reset_meanwhile)
        change = {"user": {"original_password": "secret", "password": "mine"}}
        caller.expect(401, "POST", f"{account.user}/password", change)

    log_in(account.cloud.url, account.name, "reset", account.name)
