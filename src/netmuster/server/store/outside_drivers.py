"""Tells notification drivers other than `message_queue` what publishers derive, in the transaction that changes it.

One that raises refuses a request. The server's own writes, such as a failover's, go on, and the driver is told later.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from netmuster.extensions.server.publisher import Source
from netmuster.extensions.server.publishing import Fact, Include, Item
from netmuster.extensions.server.transaction import SERVER, Transaction
from netmuster.model.wanted import Value

_Values = set[tuple[type[Value], str]]


def tell_of_changes(tx: Transaction, committed: Callable[[], AbstractContextManager[Transaction]]) -> None:
    """`committed` reads the database as it was before `tx`, which shows what is to be withdrawn."""
    sources = tx.registry.sources
    changed = dict.fromkeys((task.data_type, task.row["id"]) for task in tx.tasks if task.type == "PUBLISH")
    due = [(sources[name], id) for name, id in changed if sources[name].outside_drivers]
    for source, id in due:
        before: _Values = set()
        with committed() as earlier, suppress(Exception):  # Or a row that cannot be published could never be mended.
            before = _values(_facts(earlier, source, id))
        if tx.caller is SERVER:
            source.untold.setdefault(id, set()).update(before)
        else:
            _tell(tx, source, id, before)
    if due and tx.caller is SERVER:
        tell_untold(tx)


def tell_everything(tx: Transaction) -> None:
    """At each start, since a driver may be new."""
    for source in tx.registry.sources.values():
        if source.outside_drivers:
            source.untold.update((row["id"], set()) for row in tx.find(source.table))
    tell_untold(tx)


def have_untold(tx: Transaction) -> bool:
    return any(source.untold for source in tx.registry.sources.values())


def tell_untold(tx: Transaction) -> None:
    """Leaves a publisher at its first failure, since a driver that is away may take long to say so."""
    for source in tx.registry.sources.values():
        name = f"Telling the notification drivers of {source.publisher.name}"
        for id in list(source.untold):
            before = source.untold.pop(id)
            source.untold[id] = before  # Now last, so that one bad row holds up no other.
            with tx.registry.set_aside.guard(name, tx):
                _tell(tx, source, id, before)
                del source.untold[id]
            if id in source.untold:
                break


def _tell(tx: Transaction, source: Source, id: str, before: _Values) -> None:
    with tx.elevated():
        facts = _facts(tx, source, id)
    includes = [each for each in facts if isinstance(each, Include)]
    for driver in source.outside_drivers:
        for type, value_id in before - _values(facts):
            driver.withdraw(tx, type, value_id)
        for item in (each for each in facts if isinstance(each, Item)):
            driver.publish(tx, item.value, item.topic, [each.target for each in includes if each.source == item.topic])


def _facts(tx: Transaction, source: Source, id: str) -> list[Fact]:
    return [fact for row in tx.find(source.table, id=id) for fact in source.publisher.publish(tx, row)]


def _values(facts: list[Fact]) -> _Values:
    return {(type(each.value), each.value.id) for each in facts if isinstance(each, Item)}
