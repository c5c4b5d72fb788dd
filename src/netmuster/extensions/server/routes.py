"""A route: a path, who may call it, and a plain function that runs inside a transaction."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from pydantic import BaseModel

from netmuster.extensions.server.transaction import Transaction


class Access(Enum):
    """The least role that may call a route. Admin implies member, and member implies reader."""

    PUBLIC = "public"
    USER = "user"  # Any valid token, even an unscoped one.
    READER = "reader"
    MEMBER = "member"
    ADMIN = "admin"


@dataclass(frozen=True, slots=True)
class Call:
    tx: Transaction
    path: Mapping[str, str]
    query: Mapping[str, list[str]]
    headers: Mapping[str, str]
    body: Any
    base_url: str
    url: str  # Without the query.
    client: str = ""  # Its IP address.
    reply_headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Route:
    method: str
    path: str
    handler: Callable[[Call], object]
    access: Access
    summary: str
    status: int = 200
    body: type[BaseModel] | None = None
    reply: Callable[[], type[BaseModel]] | None = None  # For the OpenAPI document only.
    parameters: tuple[str, ...] = ()  # The query keys that it reads. Any other is refused.
    read_only: bool = False  # For a POST that writes nothing, and so need not queue behind the writers.
    writes: bool = False  # For a GET that does.
    check: Callable[[Any], object] | None = None  # Turns JSON into `Call.body`, in place of `body`'s own validation.
    lists: bool = False  # It checks its query itself, and runs apart from requests that are sure to be quick.
    urgent: bool = False  # It is a way to fail over, so other long requests give way to it.
