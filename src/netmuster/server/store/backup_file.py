"""What a backup holds beside the database's tables, and how damage to it is found."""

import hashlib
import sqlite3
from contextlib import closing
from pathlib import Path

from cryptography.hazmat.primitives.serialization import load_pem_private_key
from sqlalchemy import Column, Connection, LargeBinary, MetaData, String, Table, inspect, select

from netmuster.server.store import schema
from netmuster.server.store.copying import Unreadable, blaming_the_original
from netmuster.server.transport import tls

FILES = Table("backup_files", MetaData(), Column("name", String(255), primary_key=True), Column("content", LargeBinary))
_CLOUDS, _CHECKSUM = "clouds.yaml", "sha256"


def seal(backup: Connection, clouds_file: Path) -> None:
    """SQLite notices no change to a value, so a checksum of them all comes last."""
    FILES.create(backup)
    if clouds_file.exists():
        backup.execute(FILES.insert(), {"name": _CLOUDS, "content": clouds_file.read_bytes()})
    driver = backup.connection.driver_connection
    assert isinstance(driver, sqlite3.Connection)
    backup.execute(FILES.insert(), {"name": _CHECKSUM, "content": _checksum(driver)})


def clouds_in(backup: Connection) -> bytes | None:
    with blaming_the_original(FILES.name):
        has_files = inspect(backup).has_table(FILES.name)
        return backup.scalar(select(FILES.c.content).where(FILES.c.name == _CLOUDS)) if has_files else None


def examine(path: Path) -> None:
    """Raises `Unreadable`. A backup need not have a checksum."""
    path.open("rb").close()  # One that may not be read is not damaged.
    with blaming_the_original(), closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as backup:
        (verdict,) = backup.execute("PRAGMA integrity_check(1)").fetchone()
        if verdict != "ok":
            raise Unreadable(verdict.splitlines()[-1])
        if schema.CORE not in (names := _tables(backup)):
            raise Unreadable("it is not a database or a backup of netmuster")
        if not backup.execute(f"SELECT 1 FROM {schema.CORE}").fetchone():
            raise Unreadable("it gives no version for the core's tables")
        files = dict(backup.execute(f"SELECT name, content FROM {FILES.name}")) if FILES.name in names else {}
        if not all(isinstance(content, bytes) for content in files.values()):
            raise Unreadable(f"{FILES.name} has a value of the wrong type")
        if _CHECKSUM in files and files[_CHECKSUM] != _checksum(backup):
            raise Unreadable("its contents do not match its checksum")
        if orphan := backup.execute("PRAGMA foreign_key_check").fetchone():
            raise Unreadable(f"a row of {orphan[0]} belongs to a missing one of {orphan[2]}")
        kept = dict(backup.execute("SELECT id, value FROM secrets"))
        if "authority" not in kept or len(backup.execute("SELECT id FROM journal").fetchall()) != 1:
            raise Unreadable("it lacks the CA or the journal")
        with blaming_the_original("the CA"):
            tls.certificate_of(kept["authority"])
            load_pem_private_key(kept["authority"], password=None)


def _tables(backup: sqlite3.Connection) -> list[str]:
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY name"
    return [name for (name,) in backup.execute(query)]


def _checksum(backup: sqlite3.Connection) -> bytes:
    """The versions are left out, since each is checked against those that there are."""
    digest = hashlib.sha256()
    for name in _tables(backup):
        digest.update(name.encode())
        if not name.startswith(schema.CORE):
            quoted, rest = name.replace('"', '""'), f"WHERE name != '{_CHECKSUM}'" if name == FILES.name else ""
            for row in backup.execute(f'SELECT * FROM "{quoted}" {rest} ORDER BY {_order_of(backup, name)}'):
                digest.update(ascii(row).encode())
    return digest.digest()


def _order_of(backup: sqlite3.Connection, table: str) -> str:
    """A table without rowids has a primary key, which is given by its columns' places."""
    key = "SELECT cid + 1 FROM pragma_index_info(?) ORDER BY seqno"  # By a table's name, only such a table has any.
    return ", ".join(str(place) for (place,) in backup.execute(key, [table])) or "rowid"
