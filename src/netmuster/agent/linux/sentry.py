"""Acts the moment that another program harms the host's tables, on a thread that nothing else holds up."""

import logging
import select
import threading
from collections.abc import Callable
from contextlib import closing, suppress

from netmuster.agent.linux import nft_kernel, nft_script
from netmuster.agent.linux.nft import Tables
from netmuster.agent.linux.programs import ProgramFailed, run
from netmuster.model.errors import NetmusterError

log = logging.getLogger(__name__)
_LOOK_SECONDS = 0.5


class Sentry:
    """A large table takes a second to load again. Its stopgap is a few rules, which stand in for it meanwhile.

    A table that the kernel lets nobody flush would leave no opening at all. But while there is one, `nft --json` of
    Debian 12 lists no ruleset for anybody.
    """

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._stopgaps: dict[str, str] = {}  # By the table that each stands in for.
        self._lock = threading.Lock()

    def keep_stopgap(self, table: str, body: str | None) -> None:
        with self._lock:
            if body is None:
                self._stopgaps.pop(table, None)
            else:
                self._stopgaps[table] = body
        self._lift(table)

    def watch(self, on_damage: Callable[[], None]) -> None:
        """For as long as the process lives."""
        with closing(nft_kernel.Events()) as events:
            while True:
                select.select([events], [], [], _LOOK_SECONDS)
                events.take()
                try:
                    self._look(on_damage)
                except (NetmusterError, OSError) as error:
                    log.warning("Cannot stand in for a table that is gone: %s", error)

    def _look(self, on_damage: Callable[[], None]) -> None:
        with self._lock:
            tables = list(self._stopgaps)
            bare = [each for each in tables if not nft_kernel.exists(each) and not nft_kernel.exists(_stopgap(each))]
            for table in bare:
                _write(table, self._stopgaps[table])
        if bare:
            with suppress(ProgramFailed):  # The agent's own repair reports it, and tries again.
                self._tables.repair()
        for table in tables:
            self._lift(table)
        if not self._tables.are_intact():
            on_damage()

    def _lift(self, table: str) -> None:
        if nft_kernel.exists(_stopgap(table)) and (table not in self._stopgaps or self._tables.is_loaded(table)):
            _write(table, None)


def _stopgap(table: str) -> str:
    return f"{table}-stopgap"


def _write(table: str, body: str | None) -> None:
    run("nft", "--file", "-", input="".join(nft_script.replacement(_stopgap(table), body)))
