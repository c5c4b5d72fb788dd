"""Keeps one thing that raises from stopping a loop that everyone shares."""

import logging
import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

from sqlalchemy import text
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError

from netmuster.extensions.server.transaction import Transaction
from netmuster.model.errors import NetmusterError, brief

log = logging.getLogger(__name__)

T = TypeVar("T")

_SAVE, _ROLL_BACK, _RELEASE = (text(f"{verb} guard") for verb in ("SAVEPOINT", "ROLLBACK TO", "RELEASE"))


class SetAside:
    """What has raised on this server and has not worked since. `status` shows each as a fault.

    A name begins a sentence, as in "Scheduling router 7b1c…". Whoever sets a thing aside must also try it again.
    """

    def __init__(self) -> None:
        self.causes: Mapping[str, str] = {}  # By name. Replaced and never changed, since other threads read it.
        self._lock = threading.Lock()

    def __contains__(self, name: str) -> bool:
        return name in self.causes

    def add(self, name: str, error: Exception) -> None:
        """Only the first failure in a row is logged."""
        is_expected = isinstance(error, NetmusterError)
        line = str(error).partition("\n")[0]
        cause = brief(line if is_expected else f"{type(error).__name__}: {line}")
        with self._lock:
            is_new, self.causes = name not in self.causes, {**self.causes, name: cause}
        if is_new:
            log.error("%s failed, and is set aside: %s", name, cause, exc_info=None if is_expected else error)

    def clear(self, name: str) -> None:
        """It has worked, or is gone."""
        if name in self.causes:
            with self._lock:
                self.causes = {other: cause for other, cause in self.causes.items() if other != name}
            log.info("%s is no longer set aside.", name)

    @contextmanager
    def guard(self, name: str, tx: Transaction | None = None) -> Iterator[None]:
        """Sets the block aside if it raises, and undoes what it did in `tx`. The database's own failures pass."""
        try:
            with _undone_on_error(tx):
                yield
        except _Contained as contained:
            self.add(name, contained.error)
        else:
            self.clear(name)

    def run_batch(
        self, tx: Transaction, items: Sequence[T], work: Callable[[Sequence[T]], object], name: Callable[[T], str]
    ) -> list[T]:
        """Does `work` for all the items that it can be done for, and returns the others.

        They go in one call, so that a good batch costs one savepoint. Only if that raises does each go alone.
        """
        known, alone = self.causes, items
        if len(sound := [item for item in items if not known or name(item) not in known]) > 1:
            with suppress(_Contained), _undone_on_error(tx):
                work(sound)
                alone = [item for item in items if known and name(item) in known]
        for item in alone:
            with self.guard(name(item), tx):
                work([item])
        return [item for item in alone if name(item) in self]


class _Contained(Exception):
    def __init__(self, error: Exception) -> None:
        self.error = error


@contextmanager
def _undone_on_error(tx: Transaction | None) -> Iterator[None]:
    """An error that is the block's own comes out as `_Contained`."""
    pending = {}
    if tx:
        tx.execute(_SAVE)
        # What it keeps for its commit, such as tasks and signals, must go back with the rows.
        pending = {key: it.copy() for key, it in vars(tx).items() if isinstance(it, list | set | dict)}
    try:
        yield
    except Exception as error:
        if is_the_databases(error):
            raise
        if tx:
            tx.execute(_ROLL_BACK)  # This raises if a request has had its time, which is no fault of the block's.
            tx.execute(_RELEASE)
            vars(tx).update(pending)
            tx.forget()
        raise _Contained(error) from None
    if tx:
        tx.execute(_RELEASE)


def is_the_databases(error: Exception) -> bool:
    """Rather than one statement's, such as a missing column, which SQLite also calls operational."""
    if not isinstance(error, DBAPIError):
        return False
    is_operational = isinstance(error, OperationalError | InterfaceError) or error.connection_invalidated
    return is_operational and getattr(error.orig, "sqlite_errorcode", None) != sqlite3.SQLITE_ERROR
