"""The terms on which a request has the writer: for a limited time, and only while failover does not need it."""

import math
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from netmuster.extensions.server.transaction import Transaction
from netmuster.model.errors import TooLarge
from netmuster.server.metering import limits

_STEPS_PER_CHECK = 200_000  # Of SQLite's machine, which takes some milliseconds for them.

# A signal. Long requests stay out for a while after it, or they would take the CPU from the feed that tells the hosts.
WORK_MOVED = "moved"


class GaveWay(Exception):
    """It has changed nothing, so that failover can go first, and can be run again."""


@dataclass(frozen=True, slots=True)
class Terms:
    # It may be what mends the fleet, so it never gives way, has longer, and has the disk's reserve.
    is_administrative: bool = False
    is_long: bool = False  # It is known to be, so it gives way at once.
    mostly_reads: bool = False  # A list that first makes what it must show. A full disk does not refuse it.


class Hold:
    def __init__(self, seconds: float, terms: Terms, is_failing_over: Callable[[], bool]) -> None:
        self._seconds, self._is_failing_over = seconds, is_failing_over
        self._gives_way_after = 0 if terms.is_long else limits.GIVE_WAY_SECONDS
        if terms.is_administrative:
            self._seconds, self._gives_way_after = seconds * limits.ADMINISTRATIVE_FACTOR, math.inf
        self._since = time.monotonic()
        self._end: Exception | None = None

    @contextmanager
    def over(self, tx: Transaction) -> Iterator[None]:
        """The next statement after its end raises, and so does the block, whatever the handler has caught."""
        tx.before_statement = self._check
        try:
            with self._within_statements(tx.connection):
                yield
        except DBAPIError:
            self._check()
            raise
        finally:
            tx.before_statement = lambda: None
            if self._end:
                raise self._end from None

    def _check(self) -> None:
        if self._has_ended():
            assert self._end
            raise self._end

    def _has_ended(self) -> bool:
        held = time.monotonic() - self._since
        if self._end is None and held >= self._seconds:
            self._end = TooLarge(
                "RequestTooCostly",
                f"This request kept all other changes waiting for {self._seconds:g} s, which is the limit, and so "
                "nothing was changed. Send it in smaller parts.",
            )
        elif self._end is None and held >= self._gives_way_after and self._is_failing_over():
            self._end = GaveWay()
        return self._end is not None

    @contextmanager
    def _within_statements(self, connection: Connection) -> Iterator[None]:
        driver = connection.connection.dbapi_connection
        if not isinstance(driver, sqlite3.Connection):
            connection.exec_driver_sql(f"SET LOCAL statement_timeout = {int(self._seconds * 1000) + 1}")
            yield
            return
        driver.set_progress_handler(self._has_ended, _STEPS_PER_CHECK)
        try:
            yield
        finally:
            driver.set_progress_handler(None, 0)
