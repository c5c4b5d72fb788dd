"""Keystone's version document, and the routes that issue and validate tokens."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Table

from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.extensions.server.values import Text
from netmuster.model.errors import NotAllowed, NotFound, Unauthorized
from netmuster.server.identity import passwords
from netmuster.server.identity.directory import DOMAIN, named, role_of
from netmuster.server.identity.tokens import ROLES, Grant, Tokens, caller_for
from netmuster.server.limits import Allowance
from netmuster.server.store.tables import projects, users

REGION = "RegionOne"


class _Lenient(BaseModel):
    """Keystone ignores keys that it does not know, and its clients rely on that."""

    model_config = ConfigDict(defer_build=True)


class Reference(_Lenient):
    id: Text | None = None
    name: Text | None = None


class InDomain(Reference):
    domain: Reference | None = None


class UserWithPassword(InDomain):
    password: str = Field(max_length=4096)


class Password(_Lenient):
    user: UserWithPassword


class ExistingToken(_Lenient):
    id: str


class Identity(_Lenient):
    password: Password | None = None
    token: ExistingToken | None = None


class Scope(_Lenient):
    project: InDomain | None = None


class Auth(_Lenient):
    identity: Identity
    scope: Scope | Literal["unscoped"] | None = None


class AuthRequest(_Lenient):
    auth: Auth


class Login:
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        # By address and user, so that one client's mistake does not shut out its neighbours, and by address alone.
        self._guesses, self._attempts = Allowance(10, 0.1), Allowance(100, 0.5)

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/v3", _version, Access.PUBLIC, "Show the identity API's version"),
            Route("POST", "/v3/auth/tokens", self.issue, Access.PUBLIC, "Log in", 201, AuthRequest, read_only=True),
            Route("GET", "/v3/auth/tokens", self.validate, Access.READER, "Validate the token in X-Subject-Token"),
        ]

    def issue(self, call: Call) -> Row:
        tx, auth = call.tx, call.body.auth
        named = auth.identity.password.user if auth.identity.password else Reference()
        counts = (self._guesses, (call.client, named.id or named.name)), (self._attempts, call.client)
        for allowance, key in counts:
            allowance.check(key, "failed logins from this address")
        try:
            user, expires_at = self._identify(tx, auth.identity)
        except Unauthorized:
            for allowance, key in counts:
                allowance.spend(key)
            raise
        grant = Grant(caller_for(tx, user, _project_id(tx, auth.scope, user)), tx.now, expires_at)
        call.reply_headers["X-Subject-Token"] = self._tokens.issue(user, grant)
        return _describe(call, grant)

    def validate(self, call: Call) -> Row:
        token = call.headers.get("x-subject-token", "")
        try:
            grant = self._tokens.verify(call.tx, token)
        except Unauthorized:
            raise NotFound("TokenNotFound", "The token in X-Subject-Token is not valid.") from None
        if grant.caller.user_id != call.tx.caller.user_id and not call.tx.caller.is_admin:
            raise NotAllowed("Validating another user's token needs the admin role.")
        call.reply_headers["X-Subject-Token"] = token
        return _describe(call, grant)

    def _identify(self, tx: Transaction, identity: Identity) -> tuple[Row, float]:
        if identity.password:
            user = _find(tx, users, identity.password.user)
            correct = passwords.matches(identity.password.user.password, user["password_hash"] if user else None)
            if not (correct and user and user["enabled"]):
                raise Unauthorized("HTTPUnauthorized", "The user name or password is wrong, or the user is disabled.")
            return user, tx.now + tx.settings.token.expiration
        if identity.token:
            grant = self._tokens.verify(tx, identity.token.id)
            return tx.get(users, grant.caller.user_id), grant.expires_at  # A new scope, but no longer life.
        raise Unauthorized("HTTPUnauthorized", "Log in with the password or the token method.")


def _find(tx: Transaction, table: Table, reference: InDomain) -> Row | None:
    if reference.id:
        return tx.first(table, id=reference.id)
    domain = reference.domain
    if domain and (domain.id or domain.name or "").lower() != DOMAIN["id"]:
        return None
    return tx.first(table, name=reference.name)


def _project_id(tx: Transaction, scope: Scope | str | None, user: Row) -> str:
    if scope is None:
        return str(user["default_project_id"] or "")
    if isinstance(scope, str):
        return ""
    if scope.project is None:
        raise Unauthorized("HTTPUnauthorized", "Tokens are scoped to a project here, not to a domain or the system.")
    project = _find(tx, projects, scope.project)
    if project is None:
        raise Unauthorized("HTTPUnauthorized", f"Project {scope.project.id or scope.project.name} could not be found.")
    return str(project["id"])


def _describe(call: Call, grant: Grant) -> Row:
    def moment(seconds: float) -> str:
        return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")

    token: Row = {
        "methods": ["password"],
        "user": named(call.tx, users, grant.caller.user_id),
        "issued_at": moment(grant.issued_at),
        "expires_at": moment(grant.expires_at),
    }
    if grant.caller.project_id:
        token |= {
            "project": named(call.tx, projects, grant.caller.project_id),
            "roles": [role_of(name) for name in ROLES if name in grant.caller.roles],
            "catalog": [_service("identity", f"{call.base_url}/v3"), _service("network", call.base_url)],
        }
    return {"token": token}


def _service(type: str, url: str) -> Row:
    endpoints = [
        {"id": f"{type}-{interface}", "interface": interface, "region": REGION, "region_id": REGION, "url": url}
        for interface in ("public", "internal", "admin")
    ]
    return {
        "id": type,
        "type": type,
        "name": {"identity": "keystone", "network": "neutron"}[type],
        "endpoints": endpoints,
    }


def _version(call: Call) -> Row:
    return {
        "version": {
            "id": "v3.14",
            "status": "stable",
            "updated": "2020-04-07T00:00:00Z",
            "links": [{"rel": "self", "href": f"{call.base_url}/v3/"}],
            "media-types": [{"base": "application/json", "type": "application/vnd.openstack.identity-v3+json"}],
        }
    }
