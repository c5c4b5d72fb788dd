"""Projects, users and who has which role. There is one domain, and the three roles are fixed."""

import uuid
from collections.abc import Iterable
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from sqlalchemy import Table

from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.extensions.server.values import Label, Text
from netmuster.model.errors import BadRequest, Conflict, NotAllowed, NotFound, Unauthorized
from netmuster.server.api.bodies import envelope
from netmuster.server.identity.passwords import hash_password, matches
from netmuster.server.identity.tokens import ROLES
from netmuster.server.store.tables import projects, role_assignments, users

T = TypeVar("T")
DOMAIN = {"id": "default", "name": "Default"}
# Hashed while the body is checked, which is before the request takes its turn at the database's one writer.
_NewPassword = Annotated[str, Field(min_length=1, max_length=4096), AfterValidator(hash_password)]
_ASSIGNED = {"user.id": "user_id", "scope.project.id": "project_id"}


def named(tx: Transaction, table: Table, id: str) -> Row:
    return {"id": id, "name": tx.get(table, id)["name"], "domain": DOMAIN}


def role_of(name: str) -> Row:
    return {"id": uuid.uuid5(uuid.NAMESPACE_OID, name).hex, "name": name}


class ProjectFields(BaseModel):
    model_config = ConfigDict(defer_build=True)

    name: Label = Field(default_factory=str)  # Not a plain "", which OpenAPI would offer as a valid default.
    description: Text | None = None
    enabled: bool = True
    domain_id: Literal["default"] | None = None


class UserFields(ProjectFields):
    email: Text | None = None
    default_project_id: Text | None = None
    password_hash: _NewPassword | None = Field(None, alias="password")


class PasswordChange(BaseModel):
    password_hash: _NewPassword = Field(alias="password")
    original_password: str = Field(max_length=4096)


class PasswordRequest(BaseModel):
    user: PasswordChange


class Register:
    """The projects, or the users. Anyone may read their own; all else is for administrators."""

    def __init__(self, name: str, table: Table, fields: type[BaseModel]) -> None:
        self._name = name
        self._table = table
        self._body = envelope(f"{name.title()}Request", name, fields)

    def routes(self) -> list[Route]:
        name, path = self._name, f"/v3/{self._name}s"
        return [
            Route("GET", path, self.index, Access.ADMIN, f"List {name}s", parameters=("name", "domain_id")),
            Route("POST", path, self.create, Access.ADMIN, f"Create a {name}", 201, self._body),
            Route("GET", f"{path}/{{id}}", self.show, Access.READER, f"Show a {name}"),
            Route("PATCH", f"{path}/{{id}}", self.update, Access.ADMIN, f"Update a {name}", body=self._body),
            Route("DELETE", f"{path}/{{id}}", self.delete, Access.ADMIN, f"Delete a {name}", 204),
        ]

    def load(self, tx: Transaction, id: str) -> Row:
        return _one(self._name, id, tx.find(self._table, id=id))

    def index(self, call: Call) -> Row:
        return _listing(call, self._name, map(self.view, call.tx.find(self._table)))

    def show(self, call: Call) -> Row:
        caller = call.tx.caller
        if not caller.is_admin and call.path["id"] not in (caller.user_id, caller.project_id):
            raise NotAllowed(f"Showing another {self._name} needs the admin role.")
        return {self._name: self.view(self.load(call.tx, call.path["id"]))}

    def create(self, call: Call) -> Row:
        values = self._given(call, None)
        if "name" not in values:
            raise BadRequest("HTTPBadRequest", f"A {self._name} needs a name.")
        return {self._name: self.view(call.tx.insert(self._table, values | {"id": uuid.uuid4().hex}))}

    def update(self, call: Call) -> Row:
        row = self.load(call.tx, call.path["id"])
        row = call.tx.update(self._table, row, self._given(call, row["id"]))
        _keep_an_admin(call.tx)
        return {self._name: self.view(row)}

    def delete(self, call: Call) -> None:
        call.tx.delete(self._table, self.load(call.tx, call.path["id"]))
        _keep_an_admin(call.tx)

    def _given(self, call: Call, own_id: str | None) -> Row:
        values: Row = getattr(call.body, self._name).model_dump(exclude_unset=True)
        namesake = call.tx.first(self._table, name=values.get("name"))
        if namesake and namesake["id"] != own_id:
            raise Conflict("Conflict", f"There is already a {self._name} named {values['name']}.")
        return values

    def view(self, row: Row) -> Row:
        view = {key: value for key, value in row.items() if key != "password_hash"}
        particular: Row = {"password_expires_at": None}
        if self._table is projects:
            particular = {"parent_id": DOMAIN["id"], "is_domain": False, "tags": []}
        return view | particular | {"domain_id": DOMAIN["id"], "options": {}, "links": {}}


_PROJECTS = Register("project", projects, ProjectFields)
_USERS = Register("user", users, UserFields)


def directory_routes() -> list[Route]:
    held = "/v3/projects/{project}/users/{user}/roles"
    return [
        *_PROJECTS.routes(),
        *_USERS.routes(),
        *_constants("domain", [DOMAIN | {"enabled": True, "description": "The only domain"}]),
        *_constants("role", [role_of(name) | {"domain_id": None} for name in ROLES]),
        Route(
            "GET",
            "/v3/role_assignments",
            _assignments,
            Access.ADMIN,
            "List who has which role",
            parameters=tuple(_ASSIGNED),
        ),
        Route("GET", "/v3/users/{id}/projects", _projects_of, Access.READER, "List a user's projects"),
        Route(
            "POST",
            "/v3/users/{id}/password",
            _change_password,
            Access.READER,
            "Change one's own password",
            204,
            PasswordRequest,
        ),
        Route("GET", held, _roles_held, Access.ADMIN, "List a user's roles in a project"),
        Route("PUT", f"{held}/{{role}}", _grant, Access.ADMIN, "Give a user a role in a project", 204),
        Route("DELETE", f"{held}/{{role}}", _revoke, Access.ADMIN, "Take a role from a user", 204),
    ]


def _constants(name: str, members: list[Row]) -> list[Route]:
    def show(call: Call) -> Row:
        return {name: _one(name, call.path["id"], [each for each in members if each["id"] == call.path["id"]])}

    return [
        Route("GET", f"/v3/{name}s", lambda call: _listing(call, name, members), Access.READER, f"List {name}s"),
        Route("GET", f"/v3/{name}s/{{id}}", show, Access.READER, f"Show a {name}"),
    ]


def _listing(call: Call, name: str, members: Iterable[Row]) -> Row:
    filters = {key: call.query[key] for key in ("name", "domain_id") if key in call.query}
    matching = [each for each in members if all(str(each.get(key)) in values for key, values in filters.items())]
    return {f"{name}s": matching, "links": {"self": call.url, "previous": None, "next": None}}


def _one(name: str, id: str, found: list[T]) -> T:
    if not found:
        raise NotFound("NotFound", f"Could not find {name}: {id}.")
    return found[0]


def _assignment(call: Call) -> Row:
    """The columns that the path names."""
    named = {
        "project_id": _PROJECTS.load(call.tx, call.path["project"])["id"],
        "user_id": _USERS.load(call.tx, call.path["user"])["id"],
    }
    if role_id := call.path.get("role"):
        named["role"] = _one("role", role_id, [name for name in ROLES if role_of(name)["id"] == role_id])
    return named


def _roles_held(call: Call) -> Row:
    return _listing(call, "role", (role_of(row["role"]) for row in call.tx.find(role_assignments, **_assignment(call))))


def _assignments(call: Call) -> Row:
    rows = call.tx.find(
        role_assignments, **{column: call.query[key][-1] for key, column in _ASSIGNED.items() if key in call.query}
    )
    held = (
        {
            "role": role_of(row["role"]),
            "user": named(call.tx, users, row["user_id"]),
            "scope": {"project": named(call.tx, projects, row["project_id"])},
        }
        for row in rows
    )
    roles = call.query.get("role.id")
    return _listing(call, "role_assignment", (each for each in held if roles is None or each["role"]["id"] in roles))


def _projects_of(call: Call) -> Row:
    user = _USERS.show(call)["user"]
    ids = {row["project_id"] for row in call.tx.find(role_assignments, user_id=user["id"])}
    return _listing(call, "project", (_PROJECTS.view(call.tx.get(projects, id)) for id in sorted(ids)))


def _change_password(call: Call) -> None:
    if call.path["id"] != call.tx.caller.user_id:
        raise NotAllowed("Only one's own password can be changed here.")
    user = _USERS.load(call.tx, call.path["id"])
    if not matches(call.body.user.original_password, user["password_hash"]):
        raise Unauthorized("HTTPUnauthorized", "The original password is wrong.")
    call.tx.update(users, user, {"password_hash": call.body.user.password_hash})


def _grant(call: Call) -> None:
    if not call.tx.find(role_assignments, **(assignment := _assignment(call))):
        call.tx.insert(role_assignments, assignment)


def _revoke(call: Call) -> None:
    found = call.tx.find(role_assignments, **_assignment(call))
    call.tx.delete(role_assignments, _one("role assignment", call.path["role"], found))
    _keep_an_admin(call.tx)


def _keep_an_admin(tx: Transaction) -> None:
    admins = role_assignments.select().join(users).join(projects).where(role_assignments.c.role == "admin")
    if not tx.rows(admins.where(users.c.enabled, projects.c.enabled).limit(1)):
        raise Conflict("Conflict", "That would leave no administrator. Give the admin role to another user first.")
