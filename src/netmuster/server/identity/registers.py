"""Projects and users. There is one domain."""

import uuid
from abc import ABC, abstractmethod
from typing import ClassVar

import msgspec
from sqlalchemy import Table

from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import BadRequest, Conflict, NotAllowed
from netmuster.server.api.bodies import envelope
from netmuster.server.identity import ownership, revocation
from netmuster.server.identity.fields import Fields, ProjectFields, UserFields
from netmuster.server.identity.queries import PAGING, TAG_FILTERS, flag, listing, matching, one
from netmuster.server.identity.tokens import refuse_if_restricted
from netmuster.server.store.tables import application_credentials, projects, role_assignments, users

DOMAIN = {"id": "default", "name": "Default"}
_CONSTANTS = {"domain_id", "parent_id", "is_domain"}  # Each has one valid value, and so no column.
_PROPERTY_BYTES = 64 * 2**10


class Register(ABC):
    """Anyone may read their own; all else is for administrators."""

    name: ClassVar[str]
    table: ClassVar[Table]
    fields: ClassVar[type[Fields]]
    filters: ClassVar[tuple[str, ...]]
    show_flags: ClassVar[tuple[str, ...]] = ()

    def routes(self) -> list[Route]:
        name, body = self.name, envelope(f"{self.name.title()}Request", self.name, self.fields)
        path, member = f"/v3/{name}s", f"/v3/{name}s/{{id}}"
        return [
            Route("GET", path, self.index, Access.ADMIN, f"List {name}s", parameters=self.filters + PAGING),
            Route("POST", path, self.create, Access.ADMIN, f"Create a {name}", 201, body),
            Route("GET", member, self.show, Access.READER, f"Show a {name}", parameters=self.filters + self.show_flags),
            Route("PATCH", member, self.update, Access.ADMIN, f"Update a {name}", body=body),
            Route("DELETE", member, self.delete, Access.ADMIN, f"Delete a {name}", 204),
        ]

    def load(self, tx: Transaction, id: str) -> Row:
        caller = tx.caller
        if not caller.is_admin and id not in (caller.user_id, caller.project_id):
            raise NotAllowed(f"Showing another {self.name} needs the admin role.")
        return one(self.name, id, tx.find(self.table, id=id))

    def index(self, call: Call) -> Row:
        return self.listing(call, call.tx.find(self.table))

    def listing(self, call: Call, rows: list[Row]) -> Row:
        return listing(call, self.name, matching(call, map(self.view, rows), self.filters))

    def show(self, call: Call) -> Row:
        """Clients that are given a name or an id send the same filters here as to the list."""
        row = self.load(call.tx, call.path["id"])
        return {self.name: one(self.name, row["id"], matching(call, [self.view(row)], self.filters))}

    def create(self, call: Call) -> Row:
        values = self._given(call, {"id": None, "options": {}, "properties": {}})
        if "name" not in values:
            raise BadRequest("HTTPBadRequest", f"A {self.name} needs a name.")
        return {self.name: self.view(call.tx.insert(self.table, values | {"id": uuid.uuid4().hex}))}

    def update(self, call: Call) -> Row:
        row = self.load(call.tx, call.path["id"])
        return {self.name: self.view(self.change(call.tx, row, self._given(call, row)))}

    def change(self, tx: Transaction, row: Row, changes: Row) -> Row:
        after = tx.update(self.table, row, changes)
        if after["enabled"] != row["enabled"]:
            self._end_tokens(tx, row["id"])
            keep_an_admin(tx)
        return after

    def delete(self, call: Call) -> None:
        call.tx.delete(self.table, self.load(call.tx, call.path["id"]))
        keep_an_admin(call.tx)

    @abstractmethod
    def view(self, row: Row) -> Row: ...

    @abstractmethod
    def _end_tokens(self, tx: Transaction, id: str) -> None: ...

    def _given(self, call: Call, row: Row) -> Row:
        """The columns that the body sets. Options and properties are added to the row's own."""
        body: Fields = getattr(call.body, self.name)
        values = body.model_dump(exclude_unset=True, include=self.fields.model_fields.keys() - _CONSTANTS)
        if values.pop("id", None) not in (None, row["id"]):
            raise BadRequest("HTTPBadRequest", f"The id of a {self.name} cannot be set.")
        namesake = call.tx.first(self.table, name=values.get("name"))
        if namesake and namesake["id"] != row["id"]:
            raise Conflict("Conflict", f"There is already a {self.name} named {values['name']}.")
        for key, given in (("options", values.get("options")), ("properties", body.model_extra)):
            values[key] = {name: value for name, value in (row[key] | (given or {})).items() if value is not None}
        if len(msgspec.json.encode(values["properties"])) > _PROPERTY_BYTES:
            raise BadRequest("HTTPBadRequest", f"A {self.name}'s properties may have at most {_PROPERTY_BYTES} bytes.")
        return values


class Projects(Register):
    name, table, fields = "project", projects, ProjectFields
    filters = ("name", "domain_id", "enabled", "parent_id", "is_domain", *TAG_FILTERS)
    show_flags = ("parents_as_ids", "parents_as_list", "subtree_as_ids", "subtree_as_list")

    def show(self, call: Call) -> Row:
        relatives: list[Row] = [{"parents": {DOMAIN["id"]: None}}, {"parents": []}, {"subtree": None}, {"subtree": []}]
        reply = super().show(call)
        for key, added in zip(self.show_flags, relatives, strict=True):
            reply[self.name] |= added if flag(call, key) else {}
        return reply

    def change(self, tx: Transaction, row: Row, changes: Row) -> Row:
        if any(row.get(key, value) != value for key, value in changes.items() if key != "options"):
            _check_mutable(row)
        return super().change(tx, row, changes)

    def delete(self, call: Call) -> None:
        _check_mutable(row := self.load(call.tx, call.path["id"]))
        super().delete(call)  # First, since plugins then remove what they made unasked.
        ownership.check_owns_nothing(call.tx, row)
        call.tx.execute(users.update().where(users.c.default_project_id == row["id"]).values(default_project_id=None))

    def view(self, row: Row) -> Row:
        constants = {"parent_id": DOMAIN["id"], "is_domain": False}
        return _view(row, "tags") | {"description": row["description"] or ""} | constants

    def _end_tokens(self, tx: Transaction, id: str) -> None:
        revocation.end_tokens_in_project(tx, id)


class Users(Register):
    name, table, fields = "user", users, UserFields
    filters = ("name", "domain_id", "enabled")

    def view(self, row: Row) -> Row:
        """Keystone leaves out what is not set, and OpenTofu takes a null for a property that it must remove."""
        given = (key for key in ("description", "email", "default_project_id") if row[key] is not None)
        return _view(row, *given) | {"password_expires_at": None}

    def _end_tokens(self, tx: Transaction, id: str) -> None:
        revocation.end_tokens_of_user(tx, id)
        # Whoever stole the account may have made one.
        tx.execute(application_credentials.delete().where(application_credentials.c.user_id == id))

    def _given(self, call: Call, row: Row) -> Row:
        values = super()._given(call, row)
        if (project_id := values.get("default_project_id")) and project_id != row.get("default_project_id"):
            ownership.check_owner(call.tx, project_id)
        if "password" in values:
            if row["id"] == call.tx.caller.user_id:
                refuse_if_restricted(call, "change its user's password")
            values["password_hash"] = values.pop("password")
        return values


PROJECTS, USERS = Projects(), Users()


def named(tx: Transaction, table: Table, id: str) -> Row:
    return {"id": id, "name": tx.get(table, id)["name"], "domain": DOMAIN}


def keep_an_admin(tx: Transaction) -> None:
    admins = role_assignments.select().join(users).join(projects).where(role_assignments.c.role == "admin")
    if not tx.rows(admins.where(users.c.enabled, projects.c.enabled).limit(1)):
        raise Conflict("Conflict", "That would leave no administrator. Give the admin role to another user first.")


def _view(row: Row, *particular: str) -> Row:
    shown = {key: row[key] for key in ("id", "name", "enabled", "options", *particular)}
    return {**row["properties"], **shown, "domain_id": DOMAIN["id"], "links": {}}


def _check_mutable(project: Row) -> None:
    if project["options"].get("immutable"):
        raise NotAllowed(
            "Forbidden", f"Project {project['name']} is immutable. First: `openstack project set --no-immutable`."
        )
