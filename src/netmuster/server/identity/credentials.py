"""Application credentials: secrets that log a program in to one project, with some or all of a user's roles there."""

import math
import secrets
import uuid
from datetime import UTC, datetime
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field
from sqlalchemy import func, select

from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.transaction import Caller, Row, Transaction
from netmuster.extensions.server.values import NULL_IS_EMPTY, Body, Label, Text
from netmuster.model.errors import BadRequest, Conflict, NotAllowed
from netmuster.server.api.dispatch import token_of
from netmuster.server.identity import access_rules
from netmuster.server.identity.access_rules import MOST_RULES, AccessRuleBody
from netmuster.server.identity.assignments import role_of
from netmuster.server.identity.passwords import hash_password
from netmuster.server.identity.queries import PAGING, listing, matching, one, strict
from netmuster.server.identity.registers import USERS
from netmuster.server.identity.roles import ROLES, in_order, with_implied
from netmuster.server.identity.tokens import Tokens, refuse_if_restricted, roles_of
from netmuster.server.store.tables import application_credentials

_NAME = "application_credential"
_LONGEST_SECRET = 4096


def _secret(value: object) -> object:
    """The usual refusals would repeat it."""
    if not isinstance(value, str) or len(value) > _LONGEST_SECRET:
        raise ValueError(f"expected text of at most {_LONGEST_SECRET} characters")
    return value


def _in_utc(text: str) -> str:
    try:
        moment = datetime.fromisoformat(text)
        moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        raise ValueError(f"'{text}' is not a time such as 2030-12-31T23:59:59") from None
    return moment.isoformat(timespec="microseconds")


Secret = Annotated[str, BeforeValidator(_secret)]


class RoleReference(Body):
    id: Text | None = None
    name: Text | None = None


class NewCredential(Body):
    name: Label
    description: Text | None = None
    secret: Secret | None = None
    expires_at: Annotated[Text, AfterValidator(_in_utc)] | None = None
    roles: Annotated[list[RoleReference], Field(max_length=16), NULL_IS_EMPTY] = Field(default_factory=list)
    unrestricted: bool | None = None
    access_rules: Annotated[list[AccessRuleBody], Field(max_length=MOST_RULES), NULL_IS_EMPTY] = Field(
        default_factory=list
    )


class CredentialRequest(Body):
    application_credential: NewCredential


class Credentials:
    """A user makes their own. Administrators may also see and delete those of others."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    def routes(self) -> list[Route]:
        path, user, noun = f"/v3/users/{{user}}/{_NAME}s", Access.USER, "an application credential"
        member, rules = f"{path}/{{id}}", "/v3/users/{user}/access_rules"
        routes = [
            Route("GET", path, _index, user, "List application credentials", parameters=("name", *PAGING)),
            Route("POST", path, self._create, Access.READER, f"Create {noun}", 201, CredentialRequest, prepare=_hashed),
            Route("GET", member, _show, user, f"Show {noun}"),
            Route("DELETE", member, _delete, user, f"Delete {noun}", 204),
            Route("GET", rules, _index_rules, user, "List the access rules of a user's credentials", parameters=PAGING),
            Route("GET", f"{rules}/{{id}}", _show_rule, user, "Show an access rule"),
        ]
        return [strict(route) for route in routes]

    def _create(self, call: Call) -> Row:
        tx, (given, secret, secret_hash) = call.tx, call.body
        # Again, since a role that was lost while this waited for the writer would live on in the credential.
        caller = self._tokens.identify(tx, token_of(call.headers))
        values = given.model_dump(include={"name", "description", "expires_at"}) | {
            "id": uuid.uuid4().hex,
            "user_id": caller.user_id,
            "project_id": caller.project_id,
            "role": " ".join(_roles(caller, given.roles)),
            "access_rules": access_rules.chosen(tx, caller.user_id, given.access_rules),
            "secret_hash": secret_hash,
            "unrestricted": bool(given.unrestricted),
        }
        if expiry_of(values) <= tx.now:
            raise BadRequest("HTTPBadRequest", f"expires_at is in the past. It is now {tx.timestamp}.")
        if tx.find(application_credentials, user_id=caller.user_id, name=given.name):
            raise Conflict(f"The user already has an application credential named {given.name}.")
        _check_room(tx, caller.user_id)
        return {_NAME: _view(call, tx.insert(application_credentials, values)) | {"secret": secret}}


def expiry_of(credential: Row) -> float:
    text = credential["expires_at"]
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp() if text else math.inf


def _hashed(call: Call) -> tuple[NewCredential, str, str]:
    """Hashing is slow, so it is done before the request takes the writer."""
    if call.path["user"] != call.tx.caller.user_id:
        raise NotAllowed("Forbidden", "An application credential can only be made for oneself.")
    refuse_if_restricted(call, "create others")
    given: NewCredential = call.body.application_credential
    secret = given.secret or secrets.token_hex(32)
    return given, secret, hash_password(secret)


def _roles(caller: Caller, asked: list[RoleReference]) -> list[str]:
    """With none asked for, it has the token's."""
    names = [_role_name(reference) for reference in asked] or list(caller.roles)
    if lacking := set(names) - caller.roles:
        raise BadRequest(
            "HTTPBadRequest", f"The credential cannot have the role {min(lacking)}, as this token lacks it."
        )
    return in_order(with_implied(names))


def _role_name(reference: RoleReference) -> str:
    if not (given := reference.model_dump(exclude_none=True)):
        raise BadRequest("HTTPBadRequest", "Each of roles needs an id or a name.")
    found = [name for name in ROLES if given.items() <= role_of(name).items()]
    return one("role", " ".join(given.values()), found)


def _check_room(tx: Transaction, user_id: str) -> None:
    (count,) = tx.values(select(func.count()).where(application_credentials.c.user_id == user_id))
    if 0 <= (most := tx.settings.application_credential.user_limit) <= count:
        raise NotAllowed("Forbidden", f"A user may have {most} application credentials, expired ones included.")


def _index(call: Call) -> Row:
    rows = sorted(call.tx.find(application_credentials, user_id=_user_id(call)), key=lambda row: row["name"])
    return listing(call, _NAME, matching(call, (_view(call, row) for row in rows), ["name"]))


def _show(call: Call) -> Row:
    return {_NAME: _view(call, _load(call))}


def _delete(call: Call) -> None:
    refuse_if_restricted(call, "delete any")
    call.tx.delete(application_credentials, _load(call))


def _index_rules(call: Call) -> Row:
    return listing(call, "access_rule", access_rules.of_user(call.tx, _user_id(call)))


def _show_rule(call: Call) -> Row:
    return {"access_rule": access_rules.find(call.tx, _user_id(call), call.path["id"])}


def _user_id(call: Call) -> str:
    if call.path["user"] != call.tx.caller.user_id and not call.tx.caller.is_admin:
        raise NotAllowed("Another user's application credentials need the admin role.")
    return str(USERS.load(call.tx, call.path["user"])["id"])


def _load(call: Call) -> Row:
    found = call.tx.find(application_credentials, id=call.path["id"], user_id=_user_id(call))
    return one("application credential", call.path["id"], found)


def _view(call: Call, row: Row) -> Row:
    shown = ("id", "name", "description", "user_id", "project_id", "expires_at", "unrestricted", "access_rules")
    return {key: row[key] for key in shown} | {
        "roles": [role_of(name) | {"domain_id": None} for name in in_order(roles_of(row))],
        "links": {"self": f"{call.base_url}/v3/users/{row['user_id']}/{_NAME}s/{row['id']}"},
    }
