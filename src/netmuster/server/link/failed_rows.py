"""The rows that a publisher has raised for. Each keeps its last good values, is named in `status`, and is retried."""

import time
from collections import defaultdict
from itertools import islice

from msgspec.structs import replace

from netmuster.extensions.server.publishing import Item
from netmuster.model.link import Key
from netmuster.model.withheld import Withheld
from netmuster.server.fleet.topics import ZONE
from netmuster.server.link.derivation import MOST_NAMED, Derivation
from netmuster.server.link.graph import NOTHING, Graph, Publication

_PAUSE_SECONDS, _PAUSE_PER_ROW = 1, 0.001


class FailedRows:
    def __init__(self) -> None:
        self._errors: dict[Key, Exception] = {}
        self._withheld: dict[str, Withheld] = {}  # By publisher, the rows that have no last good values.
        self._named: set[str] = set()
        self._retry_at = 0.0

    def __contains__(self, publisher: object) -> bool:
        return any(name == publisher for name, _ in self._errors)

    def due(self) -> list[Key]:
        if not self._errors or time.monotonic() < self._retry_at:
            return []
        self._retry_at = time.monotonic() + _PAUSE_SECONDS + _PAUSE_PER_ROW * len(self._errors)
        return list(self._errors)

    def after_load(self, derived: Derivation, earlier: Graph) -> dict[Key, Publication]:
        """What to publish in place of the rows that have failed, or were postponed."""
        self._errors = derived.failed
        self._name(derived)
        last_good, lacking = (
            {key: earlier.publication(key) for key in (*derived.failed, *derived.postponed)},
            defaultdict[str, list[str]](list),
        )
        for name, id in (key for key, publication in last_good.items() if publication is NOTHING):
            lacking[name].append(id)
        self._withheld = {name: Withheld(name, tuple(ids), _foreign(derived, name)) for name, ids in lacking.items()}
        return last_good | dict(map(_publication, self._withheld.values()))

    def after_tasks(self, derived: Derivation) -> dict[Key, Publication]:
        """What to publish as rows are mended. One that fails needs nothing, as what it published stands."""
        mended = {key for key in derived.published if self._errors.pop(key, None)} if self._errors else set()
        if mended or derived.failed:
            self._errors |= derived.failed
            self._name(derived)
        changed = []
        for name in {name for name, _ in derived.published if name in self._withheld}:
            left = tuple(id for id in self._withheld[name].row_ids if (name, id) not in derived.published)
            if left != self._withheld[name].row_ids:
                self._withheld[name] = replace(self._withheld[name], row_ids=left)
                changed.append(self._withheld[name])
        return dict(map(_publication, changed))

    def _name(self, derived: Derivation) -> None:
        first = islice(self._errors.items(), MOST_NAMED)
        errors = {f"Publishing {name} {id}": error for (name, id), error in first}
        if len(self._errors) > MOST_NAMED:
            errors["Publishing further rows"] = next(reversed(self._errors.values()))
        for name in self._named - errors.keys():
            derived.set_aside.clear(name)
        for name, error in errors.items():
            derived.set_aside.add(name, error)
        self._named = set(errors)


def _foreign(derived: Derivation, publisher: str) -> tuple[str, ...]:
    given = {(name, key[0]) for (name, _), it in derived.published.items() for _, key, _ in it.items}
    return tuple(sorted({kind for _, kind in given if (publisher, kind) not in given and kind != publisher}))


def _publication(withheld: Withheld) -> tuple[Key, Publication]:
    return ("", withheld.id), Publication.of([Item(ZONE, withheld)] if withheld.row_ids else [])
