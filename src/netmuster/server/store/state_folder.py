"""A server's state folder knows its database, so that a slip in the settings cannot put another in its place.

Its first CA tells one fleet's database from another's. It cannot tell copies apart, so each start also leaves a later
stamp in the database and in the folder, and `db copy` leaves word in the one that it has copied.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from sqlalchemy import URL, Connection, inspect

from netmuster.model.errors import NetmusterError
from netmuster.model.files import write_private
from netmuster.model.join_token import fingerprint
from netmuster.server.store import schema
from netmuster.server.store.engines import DEFAULT_FILE, describe, is_sqlite, opened, reading
from netmuster.server.store.keyring import AUTHORITY, Keyring
from netmuster.server.store.tables import secrets
from netmuster.server.transport import tls

STAMP, _MOVED_TO = "stamp", "moved_to"
_RECORD = "database.json"
_OWN_FILES = _RECORD, "ca.pem", "server.pem", "server.lock", "clouds.yaml", "clouds.before-*"
_SQLITE_SIDES = "", "-wal", "-shm", "-reserve", ".lock"
_ADOPT = "To use it all the same, run `netmuster db adopt`."


class _Record(msgspec.Struct, frozen=True):
    place: str | None  # None where only the folder's ca.pem tells of its database.
    authority: str | None  # None until the database has been filled.
    stamp: float = 0


class StateFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.clouds_file = path / "clouds.yaml"

    def check_file(self, url: URL) -> None:
        """Before a SQLite file is opened, which would make it or touch it."""
        if not is_sqlite(url) or not (known := self._known()):
            return
        if not (file := Path(str(url.database))).exists():
            if known.authority or known.place != self.place(url):
                raise self._refusal(url, known, "does not exist")
        elif known.place is None and file.stat().st_size and self._has_served_since(file):
            raise self._refusal(url, known, "is an older copy")

    def check(self, connection: Connection) -> None:
        url, known = connection.engine.url, self._known()
        schema.check_is_known(connection, schema.lines_of([]))
        check_is_not_left_behind(connection)
        found = self._found(connection)
        if known is None or (known.authority is None and known.place == found.place):
            return
        if found.authority is None:
            raise self._refusal(url, known, "is empty")
        if known.authority not in self._authorities(connection):
            raise self._refusal(url, known, "is another fleet's")
        # In its own place it may be older, as after a restore, or when a replica has taken over.
        if found.place != known.place and found.stamp < known.stamp:
            raise self._refusal(url, known, "is an older copy")

    def check_may_restore(self, url: URL) -> None:
        """A backup goes to the folder's own database, or to an empty one that the settings name."""
        known, place = self._known(), self.place(url)
        is_elsewhere = known is not None and known.place != place
        if known and known.place and is_elsewhere and place == DEFAULT_FILE:
            raise self._refusal(url, known, "is not in use")
        if is_sqlite(url) and not Path(str(url.database)).exists():
            return
        self.check_file(url)
        with opened(url) as engine, reading(engine) as connection:
            check_is_not_left_behind(connection)
            if is_elsewhere and self._found(connection).authority:
                self.check(connection)

    def has_seen_later_ca(self, connection: Connection) -> bool:
        """Whether the fleet's CA was replaced after this copy of its database was made."""
        known, authorities = self._known(), self._authorities(connection)
        with suppress(FileNotFoundError, ValueError):
            last = fingerprint(tls.certificate_of((self.path / "ca.pem").read_bytes()))
            return known is not None and known.authority in authorities and last not in authorities
        return False

    def stamp(self, connection: Connection) -> _Record:
        """To be given to `remember`, once the transaction is committed."""
        found = self._found(connection)
        if found.authority is None:
            return found
        stamp = max(time.time(), found.stamp + 0.001)
        connection.execute(secrets.delete().where(secrets.c.id.in_([STAMP, _MOVED_TO])))
        connection.execute(secrets.insert(), {"id": STAMP, "value": repr(stamp).encode()})
        return msgspec.structs.replace(found, stamp=stamp)

    def remember(self, record: _Record) -> None:
        write_private(self.path / _RECORD, msgspec.json.encode(record))

    def place(self, url: URL) -> str:
        """A file in the folder goes by its name there, so that the two can move together."""
        if not is_sqlite(url):
            hosts, ports = (str(url.query.get(key, "")).split(",") for key in ("host", "port"))
            ends = ("" if port in ("", "5432") else f":{port}" for port in ports)
            each = sorted((host or "this machine") + end for host, end in zip(hosts, ends, strict=True))
            return f"{url.database} on {','.join(each)}"
        file, folder = Path(str(url.database)).resolve(), self.path.resolve()
        return str(file.relative_to(folder) if file.is_relative_to(folder) else file)

    def hand_over(self, url: URL) -> None:
        """Gives what root has written to the folder's owner, as whom the server runs."""
        if os.geteuid() or not self.path.is_dir() or not (owner := self.path.stat()).st_uid:
            return
        files = [file for pattern in _OWN_FILES for file in self.path.glob(pattern)]
        with suppress(NetmusterError):
            # Not a file elsewhere that the settings name by mistake.
            place, known = self.place(url), self._known()
            if is_sqlite(url) and (not Path(place).is_absolute() or (known and known.place == place)):
                files += [Path(f"{url.database}{side}") for side in _SQLITE_SIDES]
        for file in files:
            with suppress(FileNotFoundError):
                if (found := file.lstat()).st_uid == 0 and found.st_nlink == 1:
                    os.chown(file, owner.st_uid, owner.st_gid, follow_symlinks=False)

    def _known(self) -> _Record | None:
        try:
            return msgspec.json.decode((self.path / _RECORD).read_bytes(), type=_Record)
        except msgspec.DecodeError:
            raise NetmusterError(
                f"{self.path / _RECORD} is damaged. Run `netmuster db adopt`, with the server's --config-file."
            ) from None
        except (FileNotFoundError, NotADirectoryError):
            with suppress(FileNotFoundError, NotADirectoryError, ValueError):
                return _Record(None, fingerprint(tls.certificate_of((self.path / "ca.pem").read_bytes())))
        return None

    def _found(self, connection: Connection) -> _Record:
        first = next(iter(self._authorities(connection)), None)
        return _Record(self.place(connection.engine.url), first, float(_kept(connection).get(STAMP, 0)))

    def _authorities(self, connection: Connection) -> tuple[str, ...]:
        """A folder that has only its ca.pem to go by may know any of them."""
        kept = _kept(connection)
        try:
            return Keyring.from_rows(kept).fingerprints if AUTHORITY in kept else ()
        except (ValueError, KeyError):
            raise NetmusterError(f"The CA in the database {describe(connection.engine.url)} is damaged.") from None

    def _has_served_since(self, file: Path) -> bool:
        """A start writes the certificates and then the database, so newer certificates were another database's."""
        sides = (Path(f"{file}{side}") for side in ("", "-wal"))
        written = max(it.stat().st_mtime for it in sides if it.exists() and it.stat().st_size)
        with suppress(FileNotFoundError, ValueError):
            # Neither is enough: copying the folder renews the time of ca.pem, and each month renews server.pem.
            issued = tls.issued_at((self.path / "server.pem").read_bytes())
            return min(issued, (self.path / "ca.pem").stat().st_mtime) > written
        return False

    def _refusal(self, url: URL, known: _Record, fault: str) -> NetmusterError:
        if known.place == self.place(url):
            own, remedy = "another in that place", "Bring that back, or use `netmuster db restore`."
        else:
            own = f"the database {known.place}" if known.place else "another database"
            remedy = "Give the server's --config-file, and check [database] connection in it."
        served = f"The state folder {self.path} belongs to {own}"
        return NetmusterError(f"The database {describe(url)} {fault}. {served}. {remedy} {_ADOPT}")


def leave_behind(connection: Connection, successor: URL) -> None:
    connection.execute(secrets.insert(), {"id": _MOVED_TO, "value": describe(successor).encode()})


def check_is_not_left_behind(connection: Connection) -> None:
    if successor := _kept(connection).get(_MOVED_TO):
        raise NetmusterError(
            f"The database {describe(connection.engine.url)} was left behind by a copy to {successor.decode()}. "
            f"Name that in [database] connection, and give the --config-file. {_ADOPT}"
        )


def _kept(connection: Connection) -> dict[str, bytes]:
    rows = connection.execute(secrets.select()) if inspect(connection).has_table(secrets.name) else ()
    return {row.id: row.value for row in rows}
