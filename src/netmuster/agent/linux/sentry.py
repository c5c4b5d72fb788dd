"""Acts the moment that another program harms the host's tables, on a thread that nothing else holds up."""

import logging
import select
import threading
from collections.abc import Callable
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
                pause = _CALM_SECONDS
                try:
                    with self._lock:
                        for table, body in self._stopgaps.items():
                            pause = pause if self._tend(table, body) else _UNSURE_SECONDS
                except (NetmusterError, OSError) as error:
                    log.warning("Cannot stand in for a table that is damaged: %s", error)
                if select.select([events], [], [], pause)[0]:
                    events.take()
                    if not self._tables.are_intact():
                        on_damage()

    def _tend(self, table: str, body: str) -> bool:
        """Returns whether that can be left until the next event. It cannot while a load is under way."""
        is_loaded, has_stopgap = self._tables.is_loaded(table), nft_kernel.exists(_stopgap(table))
        is_damaged = table in self._tables.edited or not nft_kernel.exists(table)
        if is_damaged and not has_stopgap:
            _write(table, body)
            threading.Thread(target=self._repair, name="repair").start()  # Not here: another flush may follow.
        elif has_stopgap and is_loaded and not is_damaged:
            _write(table, None)
        return is_loaded is not None

    def _repair(self) -> None:
        with suppress(ProgramFailed):  # The agent's own repair reports it, and tries again.
            self._tables.repair()


def _stopgap(table: str) -> str:
    return f"{table}-stopgap"


def _write(table: str, body: str | None) -> None:
    run("nft", "--file", "-", input="".join(nft_script.replacement(_stopgap(table), body)))
