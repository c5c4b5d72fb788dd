"""The database's disk: whether it takes writes, and room on it that is kept for failover."""

import logging
import os
import sqlite3
import time
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError

from netmuster.model.errors import Unavailable
from netmuster.server.store.engines import is_sqlite

log = logging.getLogger(__name__)

_RESERVE_BYTES = 32 * 2**20  # Or an eighth of a small disk.
_SLICES = 8
_TIGHT_BYTES = 256 * 2**20
_REMEMBERED_SECONDS = 30  # A small write that works, or one that changes nothing, does not prove the disk sound.
_POSTGRESQL_FAULTS = ("53100", "58030")  # disk_full and io_error
_SQLITE_FAULTS = (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY)
_FULL = "The database's disk is full. Changes are refused until there is room on it"


def disk_of(engine: Engine) -> "Disk":
    return OwnDisk(engine) if is_sqlite(engine.url) else Disk()


def free_reserve(engine: Engine) -> None:
    """For a start, which writes files too, and may find the disk full. The first write takes the room back."""
    if is_sqlite(engine.url):
        _reserve_of(engine).unlink(missing_ok=True)


class Disk:
    """One that is known only by the database's errors. All but `trouble` are for the writer's thread."""

    def __init__(self) -> None:
        self._failure = ("", 0.0)

    def trouble(self) -> str | None:
        cause, until = self._failure
        return cause if time.monotonic() < until else None

    def prepare(self) -> None:
        """Before each write."""

    def admit(self, connection: Connection) -> None:
        """Before a tenant's write, and again before its commit. Raises if that would leave too little."""

    def recover(self, error: DBAPIError, may_use_reserve: bool) -> bool:
        """After a write has failed. Whether it should be run again."""
        if getattr(error.orig, "sqlstate", None) in _POSTGRESQL_FAULTS or _code(error) in _SQLITE_FAULTS:
            self._fail(f"The database cannot write to its disk: {str(error.orig).splitlines()[0]}.")
        return False

    def close(self) -> None:
        pass

    def _fail(self, cause: str) -> None:
        self._failure = cause, time.monotonic() + _REMEMBERED_SECONDS


class OwnDisk(Disk):
    """SQLite's. The reserve is a file, given up in slices so that whatever filled the disk gets little of it."""

    def __init__(self, engine: Engine) -> None:
        super().__init__()
        self._engine, self._file = engine, Path(str(engine.url.database)).resolve()
        self._reserve = _reserve_of(engine)
        self._folder = os.open(self._file.parent, os.O_RDONLY)
        disk = os.statvfs(self._folder)
        self._size = min(_RESERVE_BYTES, disk.f_blocks * disk.f_frsize // 8)
        self._margin = self._size // 4
        self._lacked = (0, 0.0)  # The room that a refused write needed, and until when that counts.
        self._is_tight = False

    def trouble(self) -> str | None:
        lacked, until = self._lacked
        is_full = self._room() < (lacked if time.monotonic() < until else 0)
        if cause := super().trouble():
            return cause
        return f"{_FULL}. Failover has {self._held() // 2**10} KiB left in reserve." if is_full else None

    def prepare(self) -> None:
        held, free = self._held(), self._free()
        if (wanted := min(self._size, held + free - self._margin)) > held:
            with suppress(OSError), self._reserve.open("ab") as file:
                self._reserve.chmod(0o600)
                os.posix_fallocate(file.fileno(), 0, wanted)
        self._is_tight = free < _TIGHT_BYTES
        if self._is_tight:  # Each write then reuses the log's room, and the log holds nothing that has no place to go.
            self._checkpoint("PASSIVE")

    def admit(self, connection: Connection) -> None:
        if not self._is_tight:
            return
        size = connection.exec_driver_sql("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        needed = 2 * max(size.scalar_one() - self._file.stat().st_size, 0)  # In the log, and then in the file.
        if self._room() < needed:
            raise self._refusal(needed)

    def recover(self, error: DBAPIError, may_use_reserve: bool) -> bool:
        if _code(error) != sqlite3.SQLITE_FULL:
            return super().recover(error, may_use_reserve)
        if not may_use_reserve:
            self._checkpoint("TRUNCATE")  # Or the log would keep all the room that this write had taken.
            raise self._refusal(max(self._room(), 0) + self._margin) from None
        if not (held := self._held()):
            self._fail(f"{_FULL}. Its reserve is used up, so nothing can fail over.")
            return False
        os.truncate(self._reserve, left := max(held - self._size // _SLICES, 0))
        log.warning("The database's disk is full. %d KiB are left of the reserve for failover.", left // 2**10)
        return True

    def close(self) -> None:
        """The reserve stays, as the next start may need its room."""
        os.close(self._folder)

    def _refusal(self, needed: int) -> Unavailable:
        self._lacked = needed, time.monotonic() + _REMEMBERED_SECONDS
        return Unavailable("ServiceUnavailable", f"{_FULL}.")

    def _room(self) -> int:
        """What tenants may use."""
        return self._free() + self._held() - self._size - self._margin

    def _free(self) -> int:
        disk = os.statvfs(self._folder)
        return disk.f_bavail * disk.f_frsize

    def _held(self) -> int:
        try:
            return self._reserve.stat().st_size
        except FileNotFoundError:
            return 0

    def _checkpoint(self, mode: str) -> None:
        """It may itself lack room, which the write that follows will find too."""
        with suppress(DBAPIError), self._engine.connect() as connection:
            connection.exec_driver_sql(f"PRAGMA wal_checkpoint({mode})")


def _reserve_of(engine: Engine) -> Path:
    return Path(f"{Path(str(engine.url.database)).resolve()}-reserve")


def _code(error: DBAPIError) -> int:
    return int(getattr(error.orig, "sqlite_errorcode", 0)) & 0xFF
