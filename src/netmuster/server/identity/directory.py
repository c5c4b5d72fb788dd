"""The routes of the identity API that are not about logging in."""

from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.transaction import Row
from netmuster.server.identity.assignments import assignment_routes, role_of
from netmuster.server.identity.project_tags import tag_routes
from netmuster.server.identity.queries import PAGING, listing, matching, one, strict
from netmuster.server.identity.registers import DOMAIN, PROJECTS, USERS
from netmuster.server.identity.roles import ROLES


def directory_routes() -> list[Route]:
    routes = [
        *PROJECTS.routes(),
        *tag_routes(),
        *USERS.routes(),
        *_constants("domain", [DOMAIN | {"enabled": True, "description": "The only domain"}], "enabled"),
        *_constants("role", [role_of(name) | {"domain_id": None} for name in ROLES], "domain_id"),
        *assignment_routes(),
    ]
    return [strict(route) for route in routes]


def _constants(name: str, members: list[Row], further_filter: str) -> list[Route]:
    filters = "name", further_filter

    def index(call: Call) -> Row:
        return listing(call, name, matching(call, members, filters))

    def show(call: Call) -> Row:
        found = [each for each in matching(call, members, filters) if each["id"] == call.path["id"]]
        return {name: one(name, call.path["id"], found)}

    return [
        Route("GET", f"/v3/{name}s", index, Access.READER, f"List {name}s", parameters=filters + PAGING),
        Route("GET", f"/v3/{name}s/{{id}}", show, Access.READER, f"Show a {name}", parameters=filters),
    ]
