"""The callback registry: who wants which type of object from the server, and what each was last told."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from netmuster.model.changes import changed_keys
from netmuster.model.state import WantedState
from netmuster.model.wanted import Value

Callback = Callable[[Value | None, Value | None], None]  # Gets a value as it was and as it is.


class CallbackRegistry:
    def __init__(self) -> None:
        self._callbacks: dict[type[Value], list[Callback]] = {}

    @property
    def types(self) -> tuple[type[Value], ...]:
        return tuple(self._callbacks)

    def subscribe(self, type: type[Value], callback: Callback) -> None:
        self._callbacks.setdefault(type, []).append(callback)

    def pick(self, wanted: WantedState) -> dict[str, Mapping[str, Value]]:
        return {type.kind: wanted.all(type) for type in self._callbacks}

    def push(self, before: Mapping[str, Mapping[str, Value]], after: Mapping[str, Mapping[str, Value]]) -> None:
        """Tell each subscriber of what differs between two picks."""
        for type, callbacks in self._callbacks.items():
            old, new = before.get(type.kind, {}), after.get(type.kind, {})
            for id in changed_keys(old, new):
                for callback in callbacks:
                    callback(old.get(id), new.get(id))


def declared_handlers(extension: object) -> Iterator[tuple[type[Value], Callable[..., Any]]]:
    for name, function in inspect.getmembers(type(extension), inspect.isfunction):
        yield from ((consumed, getattr(extension, name)) for consumed in getattr(function, "consumes", ()))
