"""What a client asks first: versions, resources and extensions."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from netmuster.extensions.server.attributes import Attribute
from netmuster.extensions.server.collection import Collection, Computed
from netmuster.extensions.server.plugin import Alias
from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import NotFound
from netmuster.server.api import query, selection
from netmuster.server.api.views import page

PREFIX = "/v2.0"
_UPDATED = "2026-12-25T00:00:00-00:00"

ENGINE_ALIASES = (
    Alias("filter-validation", "Filter validation", "An unknown filter is refused."),
    Alias("empty-string-filtering", "Empty string filtering", "An empty filter value matches an empty attribute."),
    Alias("pagination", "Pagination support", "Lists take limit, marker and page_reverse."),
    Alias("sorting", "Sorting support", "Lists take sort_key and sort_dir."),
    Alias("project-id", "project_id field enabled", "Resources carry project_id beside tenant_id."),
    Alias("standard-attr-description", "standard-attr-description", "Resources have a description."),
    Alias("standard-attr-tag", "Resource tags", "Resources have tags, and lists filter by them."),
    Alias("tag", "Tag support", "The same as standard-attr-tag."),  # Tempest skips its test of tags without it.
    Alias("tag-creation", "Tag creation", "Tags can be added several at a time, and given with a new resource."),
    Alias("tag-ports-during-bulk-creation", "Tags in bulk creation", "Each port of a bulk request can have tags."),
    Alias("service-type", "Service providers", "Lists the providers that a resource can choose among."),
    Alias("standard-attr-timestamp", "Resource timestamps", "Resources carry created_at and updated_at."),
    Alias("standard-attr-revisions", "Resource revision numbers", "Resources count their changes."),
    Alias("revision-if-match", "If-Match constraints", "A change can be made conditional on revision_number."),
)


class _Extensions(Computed):
    name = "extension"
    attributes = (*map(Attribute, ("alias", "name", "description", "updated")), Attribute("links", list[str]))

    def __init__(self, rows: list[Row]) -> None:
        self._rows = rows

    def everything(self, tx: Transaction) -> list[Row]:
        return self._rows

    def load(self, tx: Transaction, id: str) -> Row:
        raise self.not_found(id)


class _Providers(Computed):
    name = "service_provider"
    attributes = (Attribute("service_type"), Attribute("name"), Attribute("default", bool))

    def everything(self, tx: Transaction) -> list[Row]:
        return [
            {"service_type": service_type, "name": name, "default": name == names[0]}
            for collection in tx.registry.collections.values()
            for service_type, names in collection.providers.items()
            for name in names
        ]

    def load(self, tx: Transaction, id: str) -> Row:
        raise self.not_found(id)


def discovery_routes(aliases: Sequence[Alias], collections: Sequence[Collection]) -> list[Route]:
    extensions = {
        each.alias: {
            "alias": each.alias,
            "name": each.name,
            "description": each.description,
            "updated": _UPDATED,
            "links": [],
        }
        for each in (*ENGINE_ALIASES, *aliases)
    }

    def show_extension(call: Call) -> Row:
        if call.path["alias"] not in extensions:
            raise NotFound("ExtensionNotFound", f"Extension with alias {call.path['alias']} does not exist.")
        return {"extension": extensions[call.path["alias"]]}

    routes = [
        Route("GET", "/healthz", lambda call: {"status": "ok"}, Access.PUBLIC, "Answer 200 once the server serves"),
        Route("GET", PREFIX, partial(_resources, collections), Access.READER, "List the collections"),
        _listing("/extensions", _Extensions(list(extensions.values())), "List the extensions"),
        Route("GET", f"{PREFIX}/extensions/{{alias}}", show_extension, Access.READER, "Show one extension"),
        _listing("/service-providers", _Providers(), "List the service providers"),
    ]
    return [replace(route, is_for_services=True) for route in routes]


def _listing(path: str, it: Computed, summary: str) -> Route:
    def answer(call: Call) -> object:
        asked = query.parse(call.query, it, call.tx.caller)
        return page(call, it, asked, selection.from_rows(it.everything(call.tx), it, asked))

    keys = (*query.filter_keys(it), *query.CONTROL_KEYS)
    return Route("GET", PREFIX + path, answer, Access.READER, summary, parameters=keys)


def network_version(call: Call) -> Row:
    return {"id": "v2.0", "status": "CURRENT", "links": _self(call, "/")}


def root_route() -> Route:
    """For a server that has no identity API of its own."""
    return Route("GET", "/", lambda call: {"versions": [network_version(call)]}, Access.PUBLIC, "List the API versions")


def _resources(collections: Sequence[Collection], call: Call) -> Row:
    listed = (it for it in collections if it.operations and not it.parent)
    return {
        "resources": [{"name": it.json_name, "collection": it.plural, "links": _self(call, it.path)} for it in listed]
    }


def _self(call: Call, path: str) -> list[Row]:
    return [{"rel": "self", "href": f"{call.base_url}{PREFIX}{path}"}]
