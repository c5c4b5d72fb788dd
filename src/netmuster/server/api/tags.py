"""The tag routes of a collection that has tags."""

from netmuster.extensions.server import values
from netmuster.extensions.server.collection import Resource
from netmuster.extensions.server.routes import Call, Route, changeable
from netmuster.extensions.server.transaction import Row
from netmuster.model.errors import NotFound
from netmuster.server.api.bodies import validate


class TagList(values.Body):
    tags: values.Tags


class Tags:
    def __init__(self, resource: Resource) -> None:
        self._resource = resource

    def routes(self) -> list[Route]:
        paths = (self._resource.path, *self._resource.further_tag_paths)
        return [route for path in paths for route in self._routes_under(path)]

    def _routes_under(self, path: str) -> list[Route]:
        tags = f"{path}/{{id}}/tags"
        tag = f"{tags}/{{tag}}"
        read, write = self._resource.read_access, self._resource.write_access
        return [
            Route("GET", tags, self.show, read, "List the tags"),
            Route("PUT", tags, self.replace, write, "Replace the tags", body=TagList),
            Route("POST", tags, self.extend, write, "Add several tags", body=TagList),
            Route("DELETE", tags, self.clear, write, "Remove all tags", 204),
            Route("GET", tag, self.confirm, read, "Confirm a tag", 204),
            Route("PUT", tag, self.add, write, "Add a tag", 201),
            Route("DELETE", tag, self.remove, write, "Remove a tag", 204),
        ]

    def show(self, call: Call) -> Row:
        return {"tags": self._tags(call)}

    def replace(self, call: Call) -> Row:
        return self._set(call, call.body.tags)

    def extend(self, call: Call) -> Row:
        return self._set(call, [*self._tags(call), *call.body.tags])

    def clear(self, call: Call) -> None:
        self._set(call, [])

    def confirm(self, call: Call) -> None:
        if call.path["tag"] not in self._tags(call):
            raise NotFound("TagNotFound", f"Tag {call.path['tag']} could not be found.")

    def add(self, call: Call) -> None:
        self._set(call, [*self._tags(call), call.path["tag"]])

    def remove(self, call: Call) -> None:
        self.confirm(call)
        self._set(call, [tag for tag in self._tags(call) if tag != call.path["tag"]])

    def _tags(self, call: Call) -> list[str]:
        return list(self._resource.load(call.tx, call.path["id"])["tags"])

    def _set(self, call: Call, tags: list[str]) -> Row:
        changes = validate(TagList, {"tags": sorted(set(tags))}).model_dump()
        call.tx.name_for_history(self._resource, "update", row := changeable(call, self._resource))
        call.tx.update(self._resource.table, row, changes)
        return changes
