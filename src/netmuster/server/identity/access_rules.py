"""The access rules of application credentials. A rule exists for as long as one of its user's credentials has it."""

import uuid
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.extensions.server.values import Body, Text
from netmuster.model.errors import BadRequest
from netmuster.server.identity.queries import one
from netmuster.server.store.tables import application_credentials

MOST_RULES = 100


class AccessRuleBody(Body):
    id: Text | None = None
    service: Text | None = None
    method: Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"] | None = None
    path: Annotated[str, Field(max_length=225, pattern=r"^/[!-~]*$")] | None = None


def of_user(tx: Transaction, user_id: str) -> list[Row]:
    credentials = tx.find(application_credentials, user_id=user_id)
    rules = {rule["id"]: rule for credential in credentials for rule in credential["access_rules"]}
    return [rules[id] for id in sorted(rules)]


def find(tx: Transaction, user_id: str, id: str) -> Row:
    return one("access rule", id, [rule for rule in of_user(tx, user_id) if rule["id"] == id])


def chosen(tx: Transaction, user_id: str, asked: Sequence[AccessRuleBody]) -> list[Row]:
    rules = (_rule(tx, user_id, each) for each in asked)
    return list({rule["id"]: rule for rule in rules}.values())


def _rule(tx: Transaction, user_id: str, asked: AccessRuleBody) -> Row:
    if asked.service and asked.service not in (known := ["network", "identity", *tx.registry.roots]):
        raise BadRequest("HTTPBadRequest", f"An access rule's service must be one of: {', '.join(known)}.")
    if asked.service and asked.method and asked.path:
        id = uuid.uuid5(uuid.NAMESPACE_URL, f"{user_id} {asked.service} {asked.method} {asked.path}").hex
        return asked.model_dump() | {"id": id}
    if asked.id and not (asked.service or asked.method or asked.path):
        return find(tx, user_id, asked.id)
    raise BadRequest("HTTPBadRequest", "Each of access_rules needs service, method and path, or else an id alone.")
