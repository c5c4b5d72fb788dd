"""Signed tokens. Issuing one stores nothing; the user, project, roles and revocations are looked up at each use."""

import hmac
from dataclasses import dataclass, replace

from sqlalchemy import bindparam, select

from netmuster.extensions.server.routes import Call
from netmuster.extensions.server.transaction import SERVICE, AccessRule, Caller, Row, Transaction
from netmuster.model.errors import NotAllowed, Unauthorized
from netmuster.server.api.dispatch import token_of
from netmuster.server.identity import token_key
from netmuster.server.identity.revocation import is_revoked
from netmuster.server.identity.roles import in_order, with_implied
from netmuster.server.store.tables import application_credentials, projects, role_assignments, users

_ROLES_HELD = (
    select(role_assignments.c.role)
    .join(projects)
    .where(role_assignments.c.user_id == bindparam("user"), projects.c.id == bindparam("project"), projects.c.enabled)
    .where(role_assignments.c.oldest_serial <= bindparam("serial"))
)


@dataclass(frozen=True, slots=True)
class Grant:
    caller: Caller
    issued_at: float
    expires_at: float
    audit_ids: tuple[str, ...]  # Its own, and then those of the tokens that it was made from.
    serial: int  # Its user's, when the password was given.
    credential: Row | None = None  # The application credential that stood in for the password.


class Tokens:
    def issue(self, tx: Transaction, grant: Grant) -> str:
        user = tx.get(users, grant.caller.user_id)
        times = (str(round(moment * 1000)) for moment in (grant.issued_at, grant.expires_at))
        lineage = ".".join(grant.audit_ids) + (f"-{grant.serial}" if grant.serial else "")
        credential = [grant.credential["id"]] if grant.credential else []
        claims = "_".join([user["id"], grant.caller.project_id, *times, lineage, *credential])
        return f"{claims}_{_sign(token_key.present(tx), claims, user)}"

    async def prepare(self, token: str, service_token: str = "") -> None:
        """There is nothing to fetch."""

    async def vouch_for_owners(self, call: Call, token: str) -> None:
        """The projects are in the database, so the write itself looks."""

    def identify(self, tx: Transaction, token: str, service_token: str = "") -> Caller:
        caller = self.verify(tx, token).caller
        return replace(caller, access_rules=None) if service_token and self._is_service(tx, service_token) else caller

    def _is_service(self, tx: Transaction, token: str) -> bool:
        try:
            return SERVICE in self.verify(tx, token).caller.roles
        except Unauthorized:
            raise Unauthorized("The token in X-Service-Token is not valid.") from None

    def verify(self, tx: Transaction, token: str | None) -> Grant:
        if not token:
            raise Unauthorized(
                "HTTPUnauthorized", "This request needs an X-Auth-Token. POST /v3/auth/tokens gives one."
            )
        claims, _, signature = token.rpartition("_")
        user = tx.first(users, id=claims.partition("_")[0])
        if not (user and user["enabled"] and (key_ends_at := _signed_until(tx, claims, signature, user))):
            raise Unauthorized("HTTPUnauthorized", "The token is not valid. Log in again.")
        _, project_id, issued_at, expires_at, lineage, *_ = claims.split("_")
        if int(expires_at) / 1000 <= tx.now:
            raise Unauthorized("HTTPUnauthorized", "The token has expired. Log in again.")
        ids, _, number = lineage.partition("-")
        audit_ids, serial = tuple(ids.split(".")), int(number or 0)
        # A serial above the user's is from a history that the database has lost.
        if not user["oldest_serial"] <= serial <= user["token_serial"] or is_revoked(tx, audit_ids):
            raise Unauthorized("HTTPUnauthorized", "The token has been revoked. Log in again.")
        credential = _credential_behind(tx, token)
        caller = caller_for(tx, user, project_id, serial, credential)
        # Or a token that is made from this one, under the new key, would carry a former key's word past its end.
        ends_at = min(int(expires_at) / 1000, key_ends_at)
        return Grant(caller, int(issued_at) / 1000, ends_at, audit_ids, serial, credential)


def _sign(key: bytes, claims: str, user: Row) -> str:
    # With the password's hash in the signature, a new password ends all earlier tokens.
    return hmac.new(key, f"{claims}\0{user['password_hash']}".encode(), "sha256").hexdigest()


def _signed_until(tx: Transaction, claims: str, signature: str, user: Row) -> float | None:
    for key, until in token_key.accepted(tx):
        if hmac.compare_digest(signature.encode(), _sign(key, claims, user).encode()):
            return until
    return None


def caller_for(tx: Transaction, user: Row, project_id: str, serial: int, credential: Row | None = None) -> Caller:
    """An empty `project_id` gives an unscoped caller, who has no role."""
    held = tx.values(_ROLES_HELD, user=user["id"], project=project_id, serial=serial)
    if project_id and not held:
        raise Unauthorized(
            "HTTPUnauthorized",
            f"User {user['name']} has no role in that project, or lost it since logging in, or it is disabled.",
        )
    if credential is None:
        return Caller(user["id"], project_id, with_implied(held), user["name"])
    if lost := (roles := roles_of(credential)) - with_implied(held):
        raise Unauthorized(f"User {user['name']} has lost the role {in_order(lost)[0]} since logging in.")
    rules = tuple(AccessRule(it["service"], it["method"], it["path"]) for it in credential["access_rules"])
    return Caller(user["id"], project_id, roles, user["name"], rules or None)


def roles_of(credential: Row) -> frozenset[str]:
    return with_implied(credential["role"].split())


def refuse_if_restricted(call: Call, deed: str) -> None:
    """For a request that has been let in, so that its token is known to be ours."""
    credential = _credential_behind(call.tx, token_of(call.headers))
    if credential and not credential["unrestricted"]:
        raise NotAllowed(
            "Forbidden", f"The application credential {credential['name']} is restricted, and cannot {deed}."
        )


def _credential_behind(tx: Transaction, token: str) -> Row | None:
    """Its id is a sixth claim, before the signature."""
    for id in token.split("_")[5:-1]:
        if credential := tx.first(application_credentials, id=id):
            return credential
        raise Unauthorized("The token's application credential has been deleted.")
    return None
