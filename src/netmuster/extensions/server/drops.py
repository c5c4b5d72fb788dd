"""How a plugin has the packets that its rules drop counted in the API."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from netmuster.extensions.server.transaction import Transaction
from netmuster.model.drops import Direction


@dataclass(frozen=True, slots=True)
class DropCause:
    """A reason for which hosts drop packets. The server adds up their counts, and deletes those of what is deleted.

    The members of `resource` and of `rules` get the route `GET .../{id}/drops`.
    """

    name: str
    """As in the host's `drop_counter` or `GuestDrops`: up to 32 letters and underscores."""
    resource: str = "port"
    """The collection whose members are counted for. A member's project may read its counts."""
    rules: str | None = None
    """The collection of the rules that have counts of their own, within each member's."""
    directions: Sequence[Direction] = ("ingress", "egress")
    ports: Callable[[Transaction, str], Iterable[str]] = lambda tx, id: [id]
    """Gets a member's id, and gives those of the ports at which it drops. Only their hosts are believed."""
