"""A route: a path, who may call it, and a plain function that runs inside a transaction."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import BadRequest, PreconditionFailed

if TYPE_CHECKING:
    from netmuster.extensions.server.collection import Collection


class Access(Enum):
    """The least role that may call a route. Admin implies member, and member implies reader."""

    PUBLIC = "public"
    USER = "user"  # Any valid token, even an unscoped one.
    READER = "reader"
    MEMBER = "member"
    ADMIN = "admin"


@dataclass(frozen=True, slots=True)
class Call:
    """One request, as a route's handler gets it."""

    tx: Transaction
    path: Mapping[str, str]  # What stood for each `{name}` in the route's path.
    query: Mapping[str, list[str]]
    headers: Mapping[str, str]
    body: Any  # An instance of the route's `body`, or what its `check` or `prepare` returned.
    base_url: str
    url: str  # Without the query.
    client: str = ""  # Its IP address.
    reply_headers: dict[str, str] = field(default_factory=dict)  # For the handler to add to.

    def load_to_change(self, resource: str, action: Literal["change", "delete"] = "change") -> Row:
        """The member that the path's `{id}` names, if the caller may change it and `If-Match` holds."""
        collection = self.tx.registry.collections[resource]
        row = changeable(self, collection, action)
        self.tx.name_for_history(collection, "delete" if action == "delete" else "update", row, collection.presenters)
        return row

    def view(self, resource: str, id: str) -> Row:
        """A member as the API shows it to this caller."""
        collection = self.tx.registry.collections[resource]
        row = collection.load(self.tx, id)
        collection.complete(self.tx, [row])
        return views(self, collection, [row])[0]


@dataclass(frozen=True, slots=True)
class Route:
    """A path under /v2.0, who may call it, and a function that runs in a transaction and returns the reply's JSON."""

    method: str
    path: str
    handler: Callable[[Call], object]
    access: Access
    summary: str  # For the OpenAPI document.
    status: int = 200
    body: type[BaseModel] | None = None  # The model that a request's JSON must fit.
    reply: Callable[[], type[BaseModel]] | None = None  # For the OpenAPI document only.
    parameters: tuple[str, ...] = ()  # The query keys that it reads. Any other is refused.
    read_only: bool = False  # For a POST that writes nothing, and so need not queue behind the writers.
    writes: bool = False  # For a GET that does.
    check: Callable[[Any], object] | None = None  # Turns JSON into `Call.body`, in place of `body`'s own validation.
    lists: bool = False  # It checks its query itself, and runs apart from requests that are sure to be quick.
    is_long: bool = False  # It runs apart from them too, though it is no list.
    is_for_services: bool = False  # A caller with the `service` role is an administrator here.
    urgent: bool = False  # It is a way to fail over, so other long requests give way to it.
    # Slow work that only reads, done before the request takes the writer. What it returns becomes `Call.body`.
    prepare: Callable[[Call], object] | None = None
    writes_if: Callable[[Call], bool] | None = None  # For a GET that seldom does. It is asked on a reader.


def parent_in_path(call: Call, collection: "Collection") -> Row:
    if collection.parent is None:
        return {}
    name, key = collection.parent
    return {key: call.tx.load(name, call.path[key])["id"]}


def named_by_path(call: Call, collection: "Collection") -> Row:
    parent, row = parent_in_path(call, collection), collection.load(call.tx, call.path["id"])
    if any(row[key] != id for key, id in parent.items()):
        raise collection.not_found(row["id"])
    return row


def changeable(call: Call, collection: "Collection", action: Literal["change", "delete"] = "change") -> Row:
    row = named_by_path(call, collection)
    call.tx.registry.pipeline.authorize(call.tx, collection, row, action)
    if "if-match" in call.headers and "revision_number" in row:
        _check_revision(call.headers["if-match"], row["revision_number"])
    return row


def views(call: Call, collection: "Collection", rows: list[Row]) -> list[Row]:
    """The rows must be presented already."""
    names = [each.name for each in collection.attributes if call.tx.caller.is_admin or not each.secret]
    if fields := asked_fields(call):
        names = [name for name in names if name in fields]
    has_project = any(each.name == "project_id" for each in collection.attributes)
    keys = [(name, "project_id" if name == "tenant_id" and has_project else name) for name in names]
    shown = None if "tenant_id" in names else set(names)  # A row with just these needs no copy.
    return [row if row.keys() == shown else {name: row[key] for name, key in keys if key in row} for row in rows]


def asked_fields(call: Call) -> set[str]:
    return set(call.query.get("fields", ())) - {""}


def _check_revision(if_match: str, revision: int) -> None:
    expected = re.fullmatch(r"revision_number=([0-9]{1,18})", if_match.strip())
    if not expected:
        raise BadRequest("If-Match must have the form revision_number=N.")
    if int(expected[1]) != revision:
        raise PreconditionFailed(f"Constrained to {expected[1]}, but current revision is {revision}")
