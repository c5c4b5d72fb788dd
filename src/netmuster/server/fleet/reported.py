"""What hosts report on: the rows of each collection and publisher that has a `take_status`."""

from collections.abc import Callable, Iterator

from sqlalchemy import Table

from netmuster.extensions.server.collection import Resource
from netmuster.extensions.server.transaction import Transaction
from netmuster.model.link import Status


def taker(tx: Transaction, kind: str) -> Callable[[Transaction, str, Status], None] | None:
    if (source := tx.registry.sources.get(kind)) and source.publisher.take_status:
        return source.publisher.take_status
    return resource.take_status if isinstance(resource := tx.registry.collections.get(kind), Resource) else None


def tables(tx: Transaction) -> Iterator[Table]:
    yield from (each.table for each in tx.registry.sources.values() if each.publisher.take_status)
    for each in tx.registry.collections.values():
        if isinstance(each, Resource) and type(each).take_status is not Resource.take_status:
            yield each.table
