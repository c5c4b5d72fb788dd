"""What a host may ask of the server over its link, with no credentials but its own key."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from netmuster.extensions.server.transaction import Row, Transaction


@dataclass(frozen=True, slots=True)
class HostCall:
    """Only members are answered. The handler has an administrator's roles, so it alone decides what is allowed."""

    name: str
    body: type[BaseModel]
    handler: Callable[[Transaction, Row, Any], object]
    """Gets the host's row and the body, and returns JSON. It refuses as a route does."""
    only_reads: bool = False
    is_recorded: bool = True
    """Whether a call that writes is an event in the history. Not for one that only brings measurements."""
