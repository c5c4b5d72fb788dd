"""Tells notification drivers other than `message_queue` what publishers derive, in the transaction that changes it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from netmuster.extensions.server.publisher import Source
from netmuster.extensions.server.publishing import Include, Item
from netmuster.extensions.server.transaction import Transaction
from netmuster.model.link import Key

# Each item, with the topics that its hosts get along with it.
_Items = dict[Key, tuple[Item, list[str]]]


def tell_of_changes(tx: Transaction, committed: Callable[[], AbstractContextManager[Transaction]]) -> None:
    """`committed` reads the database as it was before `tx`, which shows what is to be withdrawn."""
    sources = tx.registry.sources
    changed = dict.fromkeys((task.data_type, task.row["id"]) for task in tx.tasks if task.type == "PUBLISH")
    for source, id in [(sources[name], id) for name, id in changed if sources[name].outside_drivers]:
        before: _Items = {}
        with committed() as earlier, suppress(Exception):  # Or a row that cannot be published could never be mended.
            before = _items(earlier, source, id)
        with tx.elevated():
            after = _items(tx, source, id)
        _tell(tx, source, before, after)


def tell_everything(tx: Transaction) -> None:
    """At each start, since a driver may be new."""
    for source in tx.registry.sources.values():
        if source.outside_drivers:
            with tx.registry.set_aside.guard(f"Telling the notification drivers of {source.publisher.name}", tx):
                for row in tx.find(source.table):
                    _tell(tx, source, {}, _items(tx, source, row["id"]))


def _items(tx: Transaction, source: Source, id: str) -> _Items:
    facts = [fact for row in tx.find(source.table, id=id) for fact in source.publisher.publish(tx, row)]
    includes = [each for each in facts if isinstance(each, Include)]
    return {
        (item.value.kind, item.value.id): (item, [each.target for each in includes if each.source == item.topic])
        for item in facts
        if isinstance(item, Item)
    }


def _tell(tx: Transaction, source: Source, before: _Items, after: _Items) -> None:
    for driver in source.outside_drivers:
        for key, (item, _) in before.items():
            if key not in after:
                driver.withdraw(tx, type(item.value), item.value.id)
        for key, (item, along_with) in after.items():
            if before.get(key) != after[key]:
                driver.publish(tx, item.value, item.topic, along_with)
