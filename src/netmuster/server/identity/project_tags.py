"""The routes for a project's tags."""

from collections.abc import Iterable

from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.transaction import Row
from netmuster.extensions.server.values import Body
from netmuster.server.api.bodies import validate
from netmuster.server.identity.fields import Tags
from netmuster.server.identity.queries import one
from netmuster.server.identity.registers import PROJECTS


class ProjectTags(Body):
    tags: Tags


def tag_routes() -> list[Route]:
    tags, tag = "/v3/projects/{id}/tags", "/v3/projects/{id}/tags/{tag}"
    return [
        Route("GET", tags, lambda call: {"tags": _held(call)}, Access.READER, "List the tags"),
        Route("PUT", tags, lambda call: _set(call, call.body.tags), Access.ADMIN, "Replace the tags", body=ProjectTags),
        Route("DELETE", tags, lambda call: _set(call, []), Access.ADMIN, "Remove all tags", 204),
        *(
            Route(method, tag, _named, Access.READER, "Confirm a tag", 204, read_only=True)
            for method in ("GET", "HEAD")
        ),
        Route("PUT", tag, lambda call: _set(call, {*_held(call), call.path["tag"]}), Access.ADMIN, "Add a tag", 201),
        Route(
            "DELETE", tag, lambda call: _set(call, {*_held(call)} - {_named(call)}), Access.ADMIN, "Remove a tag", 204
        ),
    ]


def _held(call: Call) -> list[str]:
    return list(PROJECTS.load(call.tx, call.path["id"])["tags"])


def _named(call: Call) -> str:
    return one("tag", call.path["tag"], [tag for tag in _held(call) if tag == call.path["tag"]])


def _set(call: Call, tags: Iterable[str]) -> Row:
    changes = validate(ProjectTags, {"tags": list(tags)}).model_dump()
    PROJECTS.change(call.tx, PROJECTS.load(call.tx, call.path["id"]), changes)
    return changes
