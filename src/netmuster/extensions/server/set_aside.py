"""Keeps one thing that raises from stopping a loop that everyone shares."""

import heapq
import logging
import math
import sqlite3
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from sqlalchemy import text
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError

from netmuster.extensions.server.transaction import Transaction
from netmuster.model.errors import NetmusterError, brief

log = logging.getLogger(__name__)

T = TypeVar("T")
Batch = Callable[[Transaction, Sequence[T]], object]

MORE = "Other work"  # How a summary begins its name for all that it leaves out.
_MOST_SHOWN, _RETRIED_AT_ONCE, _LAPSE_SECONDS = 20, 50, 15
_SAVE, _ROLL_BACK, _RELEASE = (text(f"{verb} guard") for verb in ("SAVEPOINT", "ROLLBACK TO", "RELEASE"))


@dataclass(frozen=True, slots=True)
class _Failure:
    cause: str
    lapses_at: float
    retry: Callable[[Transaction], object] | None


class SetAside:
    """What has raised on this server and has not worked since. `status` shows each as a fault.

    A name begins a sentence, as in "Scheduling 7b1c…".
    """

    def __init__(self) -> None:
        self._failures: dict[str, _Failure] = {}  # The one that failed longest ago comes first.
        self._lock = threading.Lock()

    def __contains__(self, name: str) -> bool:
        return name in self._failures

    def summary(self) -> dict[str, str]:
        """The causes, by name."""
        with self._lock:
            causes = {name: self._failures[name].cause for name in heapq.nsmallest(_MOST_SHOWN, self._failures)}
            more = len(self._failures) - len(causes)
        return causes | ({f"{MORE} ({more} more)": "the server's log names each."} if more else {})

    def add(
        self, name: str, error: Exception, lapses: bool = False, retry: Callable[[Transaction], object] | None = None
    ) -> None:
        """Only the first failure in a row is logged. Without `retry`, the caller must try again.

        One that `lapses` is forgotten when it has not failed for a while: it may be gone, or another server's by now.
        """
        is_expected, line = isinstance(error, NetmusterError), str(error).partition("\n")[0]
        cause = brief(line if is_expected else f"{type(error).__name__}: {line}")
        with self._lock:
            is_new = self._failures.pop(name, None) is None
            self._failures[name] = _Failure(cause, time.monotonic() + _LAPSE_SECONDS if lapses else math.inf, retry)
        if is_new:
            is_traced = not is_expected and len(self._failures) <= _MOST_SHOWN
            log.error("%s failed, and is set aside: %s", name, cause, exc_info=error if is_traced else None)

    def clear(self, name: str) -> None:
        """It has worked, or is gone."""
        with self._lock:
            was_failing = self._failures.pop(name, None)
        if was_failing:
            log.info("%s is no longer set aside.", name)

    def _clear_after(self, tx: Transaction, name: str) -> None:
        """Until the commit nobody can see that it has worked, and it may still be undone."""

        def clear() -> None:
            if self._failures.get(name) is mended:
                self.clear(name)

        if mended := self._failures.get(name):
            tx.afterwards.append(clear)

    @contextmanager
    def guard(self, name: str, tx: Transaction, lapses: bool = False) -> Iterator[None]:
        """Sets the block aside if it raises, and undoes what it did in `tx`. The database's own failures pass."""
        try:
            with _undone_on_error(tx):
                yield
        except _Contained as contained:
            self.add(name, contained.error, lapses)
        else:
            self._clear_after(tx, name)

    def run_batch(
        self, tx: Transaction, items: Sequence[T], work: Batch[T], name: Callable[[T], str], retry: bool = False
    ) -> list[T]:
        """Does `work` for all the items that it can be done for, and returns the others.

        With `retry`, each of those is tried until it works, or until a later item of its name has been.
        """
        failed = apart(tx, items, work)
        if self._failures:
            for each in set(map(name, items)) - {name(item) for item, _ in failed}:
                self._clear_after(tx, each)
        for item, error in failed:
            self.add(name(item), error, lapses=not retry, retry=partial(_alone, work, item) if retry else None)
        return [item for item, _ in failed]

    async def cycle(self, write: Callable[[Callable[[Transaction], None]], Awaitable[None]]) -> None:
        """Forgets what has lapsed, and gives some of the rest another try."""
        with self._lock:
            failures, now = dict(self._failures), time.monotonic()
        for name in (name for name, each in failures.items() if each.lapses_at < now):
            self.clear(name)
        if due := [name for name, each in failures.items() if each.retry][:_RETRIED_AT_ONCE]:
            await write(partial(self._retry, due))

    def _retry(self, names: Sequence[str], tx: Transaction) -> None:
        for name in names:
            if (failure := self._failures.get(name)) and failure.retry:
                try:
                    with _undone_on_error(tx):
                        failure.retry(tx)
                    self._clear_after(tx, name)
                except _Contained as contained:
                    self.add(name, contained.error, retry=failure.retry)


def apart(tx: Transaction, items: Sequence[T], work: Batch[T]) -> list[tuple[T, Exception]]:
    """Does `work` for all the items that it can be done for, in order, and returns each other one with its error.

    They go in one call, so that a good batch costs one savepoint. One that raises is undone, and its halves are tried.
    """
    if not items:
        return []
    try:
        with _undone_on_error(tx):
            work(tx, items)
    except _Contained as contained:
        if len(items) == 1:
            return [(items[0], contained.error)]
    else:
        return []
    half = len(items) // 2
    return apart(tx, items[:half], work) + apart(tx, items[half:], work)


def _alone(work: Batch[T], item: T, tx: Transaction) -> None:
    work(tx, [item])


class _Contained(Exception):
    def __init__(self, error: Exception) -> None:
        self.error = error


@contextmanager
def _undone_on_error(tx: Transaction) -> Iterator[None]:
    """An error that is the block's own comes out as `_Contained`."""
    tx.execute(_SAVE)
    # What it keeps for its commit, such as tasks and signals, must go back with the rows.
    pending = {key: it.copy() for key, it in vars(tx).items() if isinstance(it, list | set | dict)}
    try:
        yield
    except Exception as error:
        if is_the_databases(error):
            raise
        tx.execute(_ROLL_BACK)  # This raises if a request has had its time, which is no fault of the block's.
        tx.execute(_RELEASE)
        vars(tx).update(pending)
        tx.forget()
        raise _Contained(error) from None
    tx.execute(_RELEASE)


def is_the_databases(error: Exception) -> bool:
    """Rather than one statement's, such as a missing column, which SQLite also calls operational."""
    if not isinstance(error, DBAPIError):
        return False
    is_operational = isinstance(error, OperationalError | InterfaceError) or error.connection_invalidated
    return is_operational and getattr(error.orig, "sqlite_errorcode", None) != sqlite3.SQLITE_ERROR
