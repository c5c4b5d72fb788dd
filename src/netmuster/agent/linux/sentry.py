"""Acts the moment that another program harms the host's tables, on a thread that nothing else holds up."""

import logging
import select
import threading
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import cached_property

from msgspec import json

from netmuster.agent.linux import nft_kernel, nft_script
from netmuster.agent.linux.nft import Tables
from netmuster.agent.linux.programs import ProgramFailed, run
from netmuster.extensions.agent.machine import Machine
from netmuster.model.errors import NetmusterError

log = logging.getLogger(__name__)
_NOTE = "stopgaps"
_CALM_SECONDS, _UNSURE_SECONDS = 0.5, 0.01


class Sentry:
    """A large table takes seconds to restore. Its stopgap is a few rules, which stand in for it meanwhile.

    A table that the kernel lets nobody flush would leave no opening at all. But while there is one, `nft --json` of
    Debian 12 lists no ruleset for anybody.
    """

    def __init__(self, machine: Machine, tables: Tables) -> None:
        self._machine, self._tables = machine, tables
        self._lock = threading.Lock()

    @cached_property
    def _stopgaps(self) -> dict[str, str]:
        """By the table that each stands in for. They are on record, as a new run may have to do without a server."""
        return json.decode(self._machine.recall(_NOTE) or b"{}", type=dict[str, str])

    def keep_stopgap(self, table: str, body: str | None) -> None:
        with self._lock:
            if body == self._stopgaps.get(table):
                return
            if body is None:
                _write(table, None)
                del self._stopgaps[table]
            else:
                self._stopgaps[table] = body
            self._machine.remember(_NOTE, json.encode(self._stopgaps) if self._stopgaps else None)

    def watch(self, on_damage: Callable[[], None]) -> None:
        """For as long as the process lives."""
        with closing(nft_kernel.Events()) as events:
            while True:
                try:
                    pause = _CALM_SECONDS if self._look(events, on_damage) else _UNSURE_SECONDS
                except (NetmusterError, OSError) as error:
                    log.warning("Cannot stand in for a table that is damaged: %s", error)
                    events.take()
                    pause = _CALM_SECONDS
                select.select([events], [], [], pause)

    def _look(self, events: nft_kernel.Events, on_damage: Callable[[], None]) -> bool:
        """Returns whether the next event can be waited for. It cannot while a load is under way."""
        with self._lock:
            # First, since a flush is thousands of events to read.
            self._stand_in(table for table in self._stopgaps if not nft_kernel.exists(table))
            has_news = events.take() != []
            is_sure = None not in [self._tables.is_loaded(it) for it in self._stopgaps]  # This also finds edits.
            self._stand_in(it for it in self._stopgaps if it in self._tables.edited or not nft_kernel.exists(it))
            for table in (
                it for it in self._stopgaps if nft_kernel.exists(_stopgap(it)) and self._tables.is_loaded(it)
            ):
                _write(table, None)
        if has_news and not self._tables.are_intact():
            on_damage()
        return is_sure

    def _stand_in(self, tables: Iterable[str]) -> None:
        for table in (each for each in tables if not nft_kernel.exists(_stopgap(each))):
            _write(table, self._stopgaps[table])
            threading.Thread(target=self._repair, name="repair").start()  # Not here: another flush may follow.

    def _repair(self) -> None:
        with suppress(ProgramFailed):  # The agent's own repair reports it, and tries again.
            self._tables.repair()


def _stopgap(table: str) -> str:
    return f"{table}-stopgap"


def _write(table: str, body: str | None) -> None:
    run("nft", "--file", "-", input="".join(nft_script.replacement(_stopgap(table), body)))
