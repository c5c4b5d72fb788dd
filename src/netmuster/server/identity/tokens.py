"""Signed tokens. Nothing is stored for one; the user, project and roles are looked up at each use."""

import hmac
import secrets
from dataclasses import dataclass
from typing import Protocol

from sqlalchemy import bindparam, select

from netmuster.extensions.server.routes import Call
from netmuster.extensions.server.transaction import Caller, Row, Transaction
from netmuster.model.errors import Unauthorized
from netmuster.server.store.tables import projects, role_assignments, users

# Each role implies those after it.
ROLES = ("admin", "member", "reader")

_ROLES_HELD = (
    select(role_assignments.c.role)
    .join(projects)
    .where(role_assignments.c.user_id == bindparam("user"), projects.c.id == bindparam("project"), projects.c.enabled)
)


@dataclass(frozen=True, slots=True)
class Grant:
    caller: Caller
    issued_at: float
    expires_at: float


class Authority(Protocol):
    """Says who holds a token: this server itself, or Keystone."""

    async def prepare(self, token: str) -> None: ...

    def identify(self, tx: Transaction, token: str) -> Caller: ...

    async def vouch_for_owners(self, call: Call, token: str) -> None:
        """Before a write takes its turn: refuses a body that names a project which does not exist."""


class Tokens:
    def __init__(self, key: bytes) -> None:
        self._key = key

    def issue(self, user: Row, grant: Grant) -> str:
        times = (str(round(moment * 1000)) for moment in (grant.issued_at, grant.expires_at))
        claims = "_".join([user["id"], grant.caller.project_id, *times, secrets.token_hex(4)])
        return f"{claims}_{self._sign(claims, user)}"

    async def prepare(self, token: str) -> None:
        """There is nothing to fetch."""

    async def vouch_for_owners(self, call: Call, token: str) -> None:
        """The projects are in the database, so the write itself looks."""

    def identify(self, tx: Transaction, token: str) -> Caller:
        return self.verify(tx, token).caller

    def verify(self, tx: Transaction, token: str | None) -> Grant:
        if not token:
            raise Unauthorized(
                "HTTPUnauthorized", "This request needs an X-Auth-Token. POST /v3/auth/tokens gives one."
            )
        claims, _, signature = token.rpartition("_")
        user = tx.first(users, id=claims.partition("_")[0])
        if not (
            user and user["enabled"] and hmac.compare_digest(signature.encode(), self._sign(claims, user).encode())
        ):
            raise Unauthorized("HTTPUnauthorized", "The token is not valid. Log in again.")
        _, project_id, issued_at, expires_at, _ = claims.split("_")
        if int(expires_at) / 1000 <= tx.now:
            raise Unauthorized("HTTPUnauthorized", "The token has expired. Log in again.")
        return Grant(caller_for(tx, user, project_id), int(issued_at) / 1000, int(expires_at) / 1000)

    def _sign(self, claims: str, user: Row) -> str:
        # With the password's hash in the signature, a new password ends all earlier tokens.
        return hmac.new(self._key, f"{claims}\0{user['password_hash']}".encode(), "sha256").hexdigest()


def caller_for(tx: Transaction, user: Row, project_id: str) -> Caller:
    """An empty `project_id` gives an unscoped caller, who has no role."""
    held = tx.values(_ROLES_HELD, user=user["id"], project=project_id)
    if project_id and not held:
        raise Unauthorized("HTTPUnauthorized", f"User {user['name']} has no role in that project, or it is disabled.")
    strongest = min(map(ROLES.index, held), default=len(ROLES))
    return Caller(user["id"], project_id, frozenset(ROLES[strongest:]), user["name"])
