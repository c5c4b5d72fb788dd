"""The one engine that serves every collection."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from pydantic import BaseModel

from netmuster.extensions.server.attributes import ADMIN
from netmuster.extensions.server.collection import Collection, Computed, ExtraFields, Resource
from netmuster.extensions.server.routes import Call, Route
from netmuster.extensions.server.transaction import Caller, Row
from netmuster.model.errors import BadRequest, NotAllowed, PreconditionFailed
from netmuster.server.api import query, quota, selection
from netmuster.server.api.bodies import Bodies, envelope, object_model
from netmuster.server.api.pages import Page
from netmuster.server.api.views import LongList, page, view_of, views
from netmuster.server.identity.ownership import check_owner


class Engine:
    def __init__(self, collection: Collection) -> None:
        self._collection = collection
        self._bodies = Bodies(collection)

    def routes(self) -> Iterator[Route]:
        it, bodies, title = self._collection, self._bodies, self._bodies.title
        member, words = f"{it.path}/{{id}}", it.name.replace("_", " ")

        def one() -> type[BaseModel]:
            return self._reply

        def many() -> type[BaseModel]:
            return envelope(f"{title}List", it.plural, list[self._model])  # type: ignore[name-defined]

        filters, view = query.filter_keys(it), query.VIEW_KEYS
        new = envelope(f"{title}CreateRequest", it.name, bodies.create_model)
        changed = envelope(f"{title}UpdateRequest", it.name, bodies.update_model)
        read, write = it.read_access, it.write_access
        prepares = isinstance(it, Resource) and type(it).before_list is not Resource.before_list
        routes = {
            "list": Route(
                "GET",
                it.path,
                self.list,
                read,
                f"List {words}s",
                reply=many,
                parameters=(*filters, *query.CONTROL_KEYS),
                writes=prepares,
                lists=True,
            ),
            "show": Route("GET", member, self.show, read, f"Show one {words}", reply=one, parameters=(*filters, *view)),
            "create": Route(
                "POST",
                it.path,
                self.create,
                write,
                f"Create one {words}, or a list",
                201,
                new,
                one,
                view,
                check=bodies.for_create,
            ),
            "update": Route(
                "PUT",
                member,
                self.update,
                write,
                f"Update one {words}",
                200,
                changed,
                one,
                view,
                check=bodies.for_update,
                urgent=it.updates_are_urgent,
            ),
            "delete": Route("DELETE", member, self.delete, it.delete_access or write, f"Delete one {words}", 204),
        }
        return (route for operation, route in routes.items() if operation in it.operations)

    @cached_property
    def _model(self) -> type[BaseModel]:
        return object_model(self._bodies.title, self._collection.attributes)

    @cached_property
    def _reply(self) -> type[BaseModel]:
        return envelope(f"{self._bodies.title}Reply", self._collection.name, self._model)

    def list(self, call: Call) -> Row | LongList:
        it = self._collection
        asked = query.parse(call.query, it, call.tx.caller)
        if isinstance(it, Resource):
            it.before_list(call.tx)
            scope = (it.table.c[key] == id for key, id in _parent(call, it).items())
            return page(call, it, asked, selection.from_table(call.tx, it, asked, *scope))
        assert isinstance(it, Computed)
        return page(call, it, asked, selection.from_rows(it.listed(call.tx), it, asked))

    def show(self, call: Call) -> Row:
        if self._collection.parent:
            _load(call, self._collection)
        if call.query.keys() - query.VIEW_KEYS and not self._passes_filters(call):
            raise self._collection.not_found(call.path["id"])
        return {self._collection.name: view_of(call, self._collection, call.path["id"])}

    def create(self, call: Call) -> Row:
        it = self._collection
        _check_writer(call, it)
        if isinstance(call.body, dict):
            return {it.name: self._create(call, call.body)}
        return {it.plural: [self._create(call, values) for values in call.body]}

    def update(self, call: Call) -> Row:
        it = self._collection
        row = load_to_change(call, it)
        self._check_admin_only(call.tx.caller, call.body, row, "update")
        own, extras = self._split(call.body)
        it.update(call.tx, row, own)
        for fields, given in extras:
            fields.save(call.tx, it.load(call.tx, row["id"]), given, is_new=False)
        return self.show(call)

    def delete(self, call: Call) -> None:
        self._collection.delete(call.tx, load_to_change(call, self._collection, deleting=True))

    def _passes_filters(self, call: Call) -> bool:
        """openstacksdk finds a member by trying its name as an id, with the filters of the list that comes next."""
        it = self._collection
        asked, row = query.parse(call.query, it, call.tx.caller), it.load(call.tx, call.path["id"])
        if isinstance(it, Resource):
            found = selection.from_table(call.tx, it, asked, it.table.c.id == row["id"])
            return isinstance(found, Page) and bool(found.rows)
        it.complete(call.tx, [row])
        return bool(selection.from_rows([row], it, asked).rows)

    def _create(self, call: Call, values: Row) -> Row:
        it, caller = self._collection, call.tx.caller
        self._check_admin_only(caller, values, it.defaults, "create")
        own, extras = self._split(values)
        if (owner := _owner(caller, values)) != caller.project_id:
            check_owner(call.tx, owner)
        if isinstance(it, Resource):
            quota.claim(call.tx, it, owner)
        created = it.create(call.tx, own | _parent(call, it) | {"project_id": owner})
        for fields, given in extras:
            fields.save(call.tx, created, given, is_new=True)
        # Read again, since watchers may have changed it. What only the creation knows, such as a secret, is kept.
        row = created | it.load(call.tx, created["id"])
        it.complete(call.tx, [row])
        return views(call, it, [row])[0]

    def _split(self, values: Row) -> tuple[Row, Sequence[tuple[ExtraFields, Row]]]:
        own = dict(values)
        return own, [
            (fields, {each.name: own.pop(each.name) for each in fields.attributes if each.name in own})
            for fields in self._collection.extra_fields
        ]

    def _check_admin_only(self, caller: Caller, given: Row, current: Row, operation: str) -> None:
        """Anyone may send the value that an attribute has anyway, as clients do."""
        for each in self._collection.attributes:
            if caller.is_admin or getattr(each, operation) is not ADMIN or each.name not in given:
                continue
            if each.name not in current or given[each.name] != current[each.name]:
                raise NotAllowed(f"Setting {each.name} needs the admin role.")


def load_to_change(call: Call, collection: Collection, deleting: bool = False) -> Row:
    row = _load(call, collection)
    _check_writer(call, collection)
    if not (collection.may_delete(call.tx, row) if deleting else call.tx.caller.owns(row)):
        raise NotAllowed(f"This {collection.name} belongs to another project, and is only shared with yours.")
    if "if-match" in call.headers and "revision_number" in row:
        expected = re.fullmatch(r"revision_number=([0-9]{1,18})", call.headers["if-match"].strip())
        if not expected:
            raise BadRequest("BadRequest", "If-Match must have the form revision_number=N.")
        if int(expected[1]) != row["revision_number"]:
            message = f"Constrained to {expected[1]}, but current revision is {row['revision_number']}"
            raise PreconditionFailed("RevisionNumberConstraintFailed", message)
    return row


def _load(call: Call, collection: Collection) -> Row:
    parent, row = _parent(call, collection), collection.load(call.tx, call.path["id"])
    if any(row[key] != id for key, id in parent.items()):
        raise collection.not_found(row["id"])
    return row


def _parent(call: Call, collection: Collection) -> Row:
    if collection.parent is None:
        return {}
    name, key = collection.parent
    return {key: call.tx.load(name, call.path[key])["id"]}


def _check_writer(call: Call, collection: Collection) -> None:
    if collection.only_admins_write and not call.tx.caller.is_admin:
        raise NotAllowed(f"Changing {collection.plural.replace('_', ' ')} needs the admin role.")


def _owner(caller: Caller, values: Row) -> str:
    named: set[str] = {values[key] for key in ("project_id", "tenant_id") if key in values} or {caller.project_id}
    if len(named) > 1:
        raise BadRequest("HTTPBadRequest", "'project_id' and 'tenant_id' do not match")
    if named != {caller.project_id} and not caller.is_admin:
        raise NotAllowed("Creating for another project needs the admin role.")
    return named.pop()
