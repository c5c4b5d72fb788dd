"""An event's message."""

import re
from collections.abc import Sequence

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.server.api.history.changes import Change
from netmuster.server.store.nouns import noun

_VERBS = {"create": "created", "update": "changed", "delete": "deleted"}
_MOST_NAMES = 8
_DEEDS = {"DELETE /v3/auth/tokens": "logged out", "POST /v3/users/[^/]+/password": "changed their own password"}
_NOUNS = {"quota": "the quotas of project"}


def sentence(
    tx: Transaction, who: str, changes: Sequence[Change], count: int, request: str | None, summary: str = ""
) -> str:
    """Of the first `changes` among `count`. The summary is the route's, for where the changes say too little."""
    aside = f" ({summary[0].lower()}{summary[1:]})" if summary else ""
    if not changes:
        return f"{who} {_deed(request) or f'called {request}{aside}'}."
    first = _clause(tx, changes[0])
    if count == 1:
        return f"{who} {first}{aside if changes[0].action == 'update' and not changes[0].details.names else ''}."
    return f"{who} {first}, and {_clause(tx, changes[1]) if count == 2 else f'made {count - 1} other changes'}."


def sentence_of_unseen(tx: Transaction, who: str, event: Row) -> str:
    """For a member that is shown none of the changes that a request of its own project made."""
    if _deed(event["request"]) or event["kind"] not in _VERBS or not event["resource_id"]:
        return sentence(tx, who, (), 0, event["request"])
    return f"{who} {_VERBS[event['kind']]} {noun(tx, event['resource_type'])} {event['resource_id']}."


def _deed(request: str | None) -> str | None:
    return next((words for pattern, words in _DEEDS.items() if re.fullmatch(pattern, request or "")), None)


def _clause(tx: Transaction, it: Change) -> str:
    what = _NOUNS.get(it.resource_type) or noun(tx, it.resource_type)
    clause = f"{_VERBS[it.action or 'update']} {what} {it.name or it.resource_id}"
    if it.action != "update" or not (names := it.details.names):
        return clause
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return f"{clause}: {', '.join(names[:_MOST_NAMES])}{more}"
