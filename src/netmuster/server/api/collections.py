"""The one engine that serves every collection."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from pydantic import BaseModel

from netmuster.extensions.server.attributes import object_model
from netmuster.extensions.server.collection import Collection, Computed, Resource
from netmuster.extensions.server.history import Named
from netmuster.extensions.server.routes import Call, Route, changeable, named_by_path, parent_in_path, views
from netmuster.extensions.server.transaction import Row
from netmuster.model.errors import BadRequest
from netmuster.server.api import query, selection
from netmuster.server.api.bodies import Bodies, envelope
from netmuster.server.api.pages import Page
from netmuster.server.api.views import LongList, page


class Engine:
    def __init__(self, collection: Collection, operations: frozenset[str] = frozenset()) -> None:
        self._operations = operations or collection.operations
        self._collection = collection
        self._bodies = Bodies(collection)

    def routes(self) -> Iterator[Route]:
        it, bodies, title = self._collection, self._bodies, self._bodies.title
        member, words = f"{it.path}/{{id}}", it.json_name.replace("_", " ")

        def one() -> type[BaseModel]:
            return self._reply

        def many() -> type[BaseModel]:
            return envelope(f"{title}List", it.plural, list[self._model])  # type: ignore[name-defined]

        filters, view = query.filter_keys(it), query.VIEW_KEYS
        new = envelope(f"{title}CreateRequest", it.json_name, bodies.create_model)
        changed = envelope(f"{title}UpdateRequest", it.json_name, bodies.update_model)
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
                prepare=self._lacking_defaults,
                writes_if=lambda call: bool(call.body),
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
        for operation in (each for each in routes if each in self._operations):
            yield replace(routes[operation], is_for_services=operation in it.service_operations)

    @cached_property
    def _model(self) -> type[BaseModel]:
        shown = [replace(each, type=each.shown_type or each.type) for each in self._collection.attributes]
        return object_model(self._bodies.title, shown)

    @cached_property
    def _reply(self) -> type[BaseModel]:
        return envelope(f"{self._bodies.title}Reply", self._collection.json_name, self._model)

    def list(self, call: Call) -> Row | LongList:
        it = self._collection
        asked = query.parse(call.query, it, call.tx.caller)
        if isinstance(it, Resource):
            it.before_list(call.tx)
            if call.body and self._lacking_defaults(call):  # Again, now that it has the writer.
                it.make_defaults(call.tx, call.body["project_id"])
            scope = (it.table.c[key] == id for key, id in parent_in_path(call, it).items())
            return page(call, it, asked, selection.from_table(call.tx, it, asked, *scope))
        assert isinstance(it, Computed)
        return page(call, it, asked, selection.from_rows(it.listed(call.tx), it, asked))

    def show(self, call: Call) -> Row:
        if self._collection.parent:
            named_by_path(call, self._collection)
        if call.query.keys() - query.VIEW_KEYS and not self._passes_filters(call):
            raise self._collection.not_found(call.path["id"])
        return {self._collection.json_name: call.view(self._collection.name, call.path["id"])}

    def create(self, call: Call) -> Row:
        it = self._collection
        if isinstance(call.body, dict):
            return {it.json_name: self._create(call, call.body)}
        return {it.plural: [self._create(call, values) for values in call.body]}

    def update(self, call: Call) -> Row:
        it = self._collection
        call.tx.registry.pipeline.update(call.tx, it, changeable(call, it), call.body)
        return self.show(call)

    def delete(self, call: Call) -> None:
        it = self._collection
        call.tx.registry.pipeline.delete(call.tx, it, changeable(call, it, "delete"))

    def _lacking_defaults(self, call: Call) -> Row | None:
        """The project that a list is of, if it does: the caller's, or the one that an administrator filters by.

        As a body that names it, since Keystone is asked whether such a one exists.
        """
        it, tx = self._collection, call.tx
        named = call.query.get("project_id") or call.query.get("tenant_id")
        project_id = named[0] if named and tx.caller.is_admin else tx.caller.project_id
        if isinstance(it, Resource) and it.lacks_defaults(tx, project_id):
            with suppress(BadRequest):
                tx.registry.check_project(tx, project_id)
                return {"project_id": project_id}
        return None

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
        it = self._collection
        parent = {key: call.path[key] for key in (it.parent or ())[1:]}
        place = len(call.tx.named)  # Before whatever its creation goes on to change.
        created = call.tx.create(it.name, values | parent)
        # Read again, since watchers may have changed it. What only the creation knows, such as a secret, is kept.
        row = created | it.load(call.tx, created["id"])
        it.complete(call.tx, [row])
        call.tx.named.insert(place, Named(it, "create", row))
        return views(call, it, [row])[0]
