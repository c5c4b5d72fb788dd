"""An event's message."""

from collections.abc import Sequence

from netmuster.extensions.server.transaction import Transaction
from netmuster.server.api.history.changes import Change

_VERBS = {"create": "created", "update": "changed", "delete": "deleted"}
_MOST_NAMES = 8


def sentence(
    tx: Transaction, who: str, changes: Sequence[Change], count: int, request: str | None, summary: str = ""
) -> str:
    """Of the first `changes` among `count`. The summary is the route's, for where the changes say too little."""
    aside = f" ({summary[0].lower()}{summary[1:]})" if summary else ""
    if not changes:
        return f"{who} called {request}{aside}."
    first = _clause(tx, changes[0])
    if count == 1:
        return f"{who} {first}{aside if changes[0].action == 'update' and not changes[0].details.names else ''}."
    return f"{who} {first}, and {_clause(tx, changes[1]) if count == 2 else f'made {count - 1} other changes'}."


def _clause(tx: Transaction, it: Change) -> str:
    collection = tx.registry.collections.get(it.resource_type)
    noun = collection.in_words if collection else it.resource_type.replace("_", " ")
    clause = f"{_VERBS[it.action or 'update']} {noun} {it.name or it.resource_id}"
    if it.action != "update" or not (names := it.details.names):
        return clause
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return f"{clause}: {', '.join(names[:_MOST_NAMES])}{more}"
