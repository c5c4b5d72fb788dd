"""Query keys that are no attribute's."""

from sqlalchemy import ColumnElement

from netmuster.extensions.server import Call, Filter, InvalidInput
from netmuster.extensions.server.values import spelled


def flag(call: Call, key: str) -> bool:
    text = call.query.get(key, ["false"])[-1]
    if not isinstance(value := spelled(bool, text), bool):
        raise InvalidInput(f"{key} must be true or false, not '{text[:80]}'.")
    return value


def by_balancer(column: ColumnElement[str]) -> dict[str, Filter]:
    """Clients spell it both ways."""
    return dict.fromkeys(["loadbalancer_id", "load_balancer_id"], column.in_)
