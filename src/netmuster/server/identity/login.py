"""Keystone's version document, and the routes that take a password, a token or an application credential."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Table

from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.extensions.server.values import Body, Text
from netmuster.model.errors import BadRequest, NotAllowed, NotFound, Unauthorized
from netmuster.server.identity import credentials, passwords, revocation
from netmuster.server.identity.assignments import role_of
from netmuster.server.identity.fields import NewPassword
from netmuster.server.identity.queries import strict
from netmuster.server.identity.registers import DOMAIN, named
from netmuster.server.identity.roles import in_order
from netmuster.server.identity.tokens import Grant, Tokens, caller_for, refuse_if_restricted
from netmuster.server.metering.limits import Allowance
from netmuster.server.store import events
from netmuster.server.store.tables import application_credentials, projects, users

REGION = "RegionOne"
_LONGEST_LINEAGE = 16
_METHODS = ("password", "token", "application_credential")


class _Choice(BaseModel):
    """Keystone has more to choose from. The handler refuses those with a 401, as a Keystone without them would."""

    model_config = ConfigDict(extra="allow", defer_build=True)


class Reference(Body):
    id: Text | None = None
    name: Text | None = None


class InDomain(Reference):
    domain: Reference | None = None


class UserWithPassword(InDomain):
    password: str = Field(max_length=4096)


class Password(Body):
    user: UserWithPassword


class ExistingToken(Body):
    id: str


class CredentialWithSecret(Reference):
    user: InDomain | None = None  # Needed with a name.
    secret: credentials.Secret


class Identity(_Choice):
    methods: list[Text] = Field(default_factory=list, max_length=16)
    password: Password | None = None
    token: ExistingToken | None = None
    application_credential: CredentialWithSecret | None = None


class Scope(_Choice):
    project: InDomain | None = None


class Auth(Body):
    identity: Identity
    scope: Scope | Literal["unscoped"] | None = None


class AuthRequest(Body):
    auth: Auth


class PasswordChange(Body):
    password_hash: NewPassword = Field(alias="password")
    original_password: str = Field(max_length=4096)


class PasswordRequest(Body):
    user: PasswordChange


class Login:
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        # By address and user, so that one client's mistake does not shut out its neighbours, and by address alone.
        self._guesses, self._attempts = Allowance(10, 0.1), Allowance(100, 0.5)

    def routes(self) -> list[Route]:
        tokens, password, anyone, user = "/v3/auth/tokens", "/v3/users/{id}/password", Access.PUBLIC, Access.USER
        # A token ends when it expires, so `allow_expired` allows it for no time.
        terse, checked = ("nocatalog",), ("nocatalog", "allow_expired")
        routes = [
            Route("POST", tokens, self.issue, anyone, "Log in", 201, AuthRequest, parameters=terse, read_only=True),
            *(
                Route(
                    method, tokens, self.validate, user, "Validate X-Subject-Token", parameters=checked, read_only=True
                )
                for method in ("GET", "HEAD")
            ),
            Route("DELETE", tokens, self.revoke, user, "Revoke X-Subject-Token, and the tokens made from it", 204),
            Route(
                "POST",
                password,
                self.change_password,
                user,
                "Change one's own password",
                204,
                PasswordRequest,
                prepare=self._check_original,
            ),
        ]
        return [strict(route) for route in routes]

    def issue(self, call: Call) -> Row:
        auth, audit_id = call.body.auth, secrets.token_hex(8)
        _check_methods(auth.identity)
        grant = (self._by_credential if auth.identity.application_credential else self._by_user)(call, auth, audit_id)
        call.reply_headers["X-Subject-Token"] = self._tokens.issue(call.tx, grant)
        call.tx.caller = grant.caller  # For the log.
        return _describe(call, grant)

    def validate(self, call: Call) -> Row:
        grant = self._subject(call)
        # A service that does not say that it knows of access rules would let the token do anything.
        if grant.caller.access_rules and "openstack-identity-access-rules" not in call.headers:
            raise NotFound("TokenNotFound", "The token has access rules, so send OpenStack-Identity-Access-Rules: 1.0.")
        call.reply_headers["X-Subject-Token"] = call.headers["x-subject-token"]
        return _describe(call, grant)

    def revoke(self, call: Call) -> None:
        grant = self._subject(call)
        revocation.revoke(call.tx, grant.caller.user_id, grant.audit_ids[0], grant.expires_at)
        if (user_id := grant.caller.user_id) != call.tx.caller.user_id:  # Or it would read as the caller's logout.
            message = f"{call.tx.actor} revoked a token of {call.tx.get(users, user_id)['name']}."
            events.record(call.tx, "action", message, resource_type="user", resource_id=user_id)

    def change_password(self, call: Call) -> None:
        user, (checked_hash, new_hash) = _changeable_user(call), call.body
        if user["password_hash"] != checked_hash:
            raise Unauthorized("The password has been changed meanwhile.")
        call.tx.update(users, user, {"password_hash": new_hash})

    def _check_original(self, call: Call) -> tuple[str, str]:
        """The hash that it matches, and the new one."""
        user = _changeable_user(call)
        with self._counting_failures(call, user["id"]):
            if not passwords.matches(call.body.user.original_password, user["password_hash"]):
                raise Unauthorized("The original password is wrong.")
        return user["password_hash"], call.body.user.password_hash

    def _subject(self, call: Call) -> Grant:
        try:
            grant = self._tokens.verify(call.tx, call.headers.get("x-subject-token"))
        except Unauthorized:
            raise NotFound("TokenNotFound", "The token in X-Subject-Token is not valid.") from None
        if grant.caller.user_id != call.tx.caller.user_id and not call.tx.caller.is_admin:
            raise NotAllowed("Validating or revoking another user's token needs the admin role.")
        return grant

    def _by_user(self, call: Call, auth: Auth, audit_id: str) -> Grant:
        tx = call.tx
        user, earlier = self._identify(call, auth.identity)
        expires_at, serial, forebears = (
            (earlier.expires_at, earlier.serial, earlier.audit_ids)  # A new scope, but no longer life.
            if earlier
            else (tx.now + tx.settings.token.expiration, user["token_serial"], ())
        )
        if len(forebears) >= _LONGEST_LINEAGE:
            raise Unauthorized(
                "HTTPUnauthorized", f"A chain of tokens, each made from the last, ends at {_LONGEST_LINEAGE}. Log in."
            )
        caller = caller_for(tx, user, _project_id(tx, auth.scope, user), serial)
        return Grant(caller, tx.now, expires_at, (audit_id, *forebears), serial)

    def _by_credential(self, call: Call, auth: Auth, audit_id: str) -> Grant:
        tx, given = call.tx, auth.identity.application_credential
        assert given
        if auth.scope is not None:
            raise Unauthorized("An application credential has its own project, so give no scope or project with it.")
        credential = _find_credential(tx, given)
        with self._counting_failures(call, credential["id"] if credential else given.id or given.name):
            correct = passwords.matches(given.secret, credential["secret_hash"] if credential else None)
            if not (correct and credential and (user := tx.get(users, credential["user_id"]))["enabled"]):
                raise Unauthorized("The application credential does not exist, or its secret is wrong.")
        if (expiry := credentials.expiry_of(credential)) <= tx.now:
            raise Unauthorized(f"The application credential expired at {credential['expires_at']}.")
        serial, expires_at = user["token_serial"], min(expiry, tx.now + tx.settings.token.expiration)
        caller = caller_for(tx, user, credential["project_id"], serial, credential)
        return Grant(caller, tx.now, expires_at, (audit_id,), serial, credential)

    def _identify(self, call: Call, identity: Identity) -> tuple[Row, Grant | None]:
        """The user, and the token that stood in for the password."""
        if identity.token:
            with self._counting_failures(call, None):
                grant = self._tokens.verify(call.tx, identity.token.id)
            if grant.credential:
                raise NotAllowed("Forbidden", "An application credential's token cannot be traded for another.")
            return call.tx.get(users, grant.caller.user_id), grant
        assert identity.password
        user = _find(call.tx, users, given := identity.password.user)
        with self._counting_failures(call, user["id"] if user else given.id or given.name):
            correct = passwords.matches(given.password, user["password_hash"] if user else None)
            if not (correct and user and user["enabled"]):
                raise Unauthorized("HTTPUnauthorized", "The user name or password is wrong, or the user is disabled.")
        return user, None

    @contextmanager
    def _counting_failures(self, call: Call, user: str | None) -> Iterator[None]:
        counts = (self._guesses, (call.client, user)), (self._attempts, call.client)
        for allowance, key in counts:
            allowance.check(key, "failed logins from this address")
        try:
            yield
        except Unauthorized:
            for allowance, key in counts:
                allowance.spend(key)
            raise


def _changeable_user(call: Call) -> Row:
    user = call.tx.first(users, id=call.tx.caller.user_id)
    if user is None or call.path["id"] != user["id"]:
        raise NotAllowed("Only one's own password can be changed here.")
    refuse_if_restricted(call, "change its user's password")
    if user["options"].get("lock_password"):
        raise BadRequest("HTTPBadRequest", "Only an administrator can change this password: it has lock_password.")
    return user


def _check_methods(identity: Identity) -> None:
    given = {method for method in _METHODS if getattr(identity, method)}
    asked = given.union(identity.methods, identity.model_extra or ())
    if len(given) != 1 or asked != given:
        other = f", not with {' and '.join(sorted(asked))[:200]}" if asked != given or given else ""
        raise Unauthorized("HTTPUnauthorized", f"Log in with a password, a token or an application credential{other}.")


def _find(tx: Transaction, table: Table, reference: InDomain) -> Row | None:
    if reference.id:
        return tx.first(table, id=reference.id)
    domain = reference.domain
    if domain and (domain.id or domain.name or "").lower() != DOMAIN["id"]:
        return None
    return tx.first(table, name=reference.name)


def _find_credential(tx: Transaction, given: CredentialWithSecret) -> Row | None:
    if given.id:
        return tx.first(application_credentials, id=given.id)
    if not (given.name and given.user):
        raise BadRequest("HTTPBadRequest", "Name an application credential by its id, or by its name and its user.")
    user = _find(tx, users, given.user)
    return tx.first(application_credentials, user_id=user["id"], name=given.name) if user else None


def _project_id(tx: Transaction, scope: Scope | str | None, user: Row) -> str:
    if scope is None:
        return str(user["default_project_id"] or "")
    if isinstance(scope, str):
        return ""
    if scope.project is None or scope.model_extra:
        other = min(scope.model_extra or ["nothing"])[:80]
        raise Unauthorized("HTTPUnauthorized", f"Tokens are scoped to a project here, not to {other}.")
    project = _find(tx, projects, scope.project)
    if project is None:
        raise Unauthorized("HTTPUnauthorized", f"Project {scope.project.id or scope.project.name} could not be found.")
    return str(project["id"])


def _describe(call: Call, grant: Grant) -> Row:
    def moment(seconds: float) -> str:
        return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")

    token: Row = {
        "methods": ["token", "password"] if grant.audit_ids[1:] else ["password"],
        "audit_ids": list(dict.fromkeys([grant.audit_ids[0], grant.audit_ids[-1]])),
        "user": named(call.tx, users, grant.caller.user_id),
        "issued_at": moment(grant.issued_at),
        "expires_at": moment(grant.expires_at),
    }
    if credential := grant.credential:
        shown = {"id": credential["id"], "name": credential["name"], "restricted": not credential["unrestricted"]}
        shown |= {"access_rules": credential["access_rules"]} if credential["access_rules"] else {}
        token |= {"methods": ["application_credential"], "application_credential": shown}
    if grant.caller.project_id:
        token |= {
            "project": named(call.tx, projects, grant.caller.project_id),
            "roles": [role_of(name) for name in in_order(grant.caller.roles)],
        }
        if "nocatalog" not in call.query:
            token["catalog"] = [
                _service("identity", "keystone", f"{call.base_url}/v3"),
                _service("network", "neutron", call.base_url),
                *(_service(type, it.name, call.base_url + it.endpoint) for type, it in call.tx.registry.roots.items()),
            ]
    return {"token": token}


def _service(type: str, name: str, url: str) -> Row:
    endpoints = [
        {"id": f"{type}-{interface}", "interface": interface, "region": REGION, "region_id": REGION, "url": url}
        for interface in ("public", "internal", "admin")
    ]
    return {"id": type, "type": type, "name": name, "endpoints": endpoints}
