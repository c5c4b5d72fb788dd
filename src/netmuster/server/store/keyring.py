"""The fleet's own keys, the CA and the one that signs tokens, with what a rotation keeps beside each."""

import secrets as randomness
from typing import Self

import msgspec
from sqlalchemy import Connection

from netmuster.extensions.server.transaction import Transaction
from netmuster.model.join_token import fingerprint
from netmuster.server.store.tables import secrets
from netmuster.server.transport import tls

CHANGED = "keyring"  # A signal.
AUTHORITY, TOKEN_KEY, _ROTATIONS = "authority", "token_key", "rotations"


class FormerTokenKey(msgspec.Struct, frozen=True):
    key: bytes
    until: float


class NextAuthority(msgspec.Struct, frozen=True):
    authority: bytes
    earliest: float  # When it may take over.


class Keyring(msgspec.Struct, frozen=True, omit_defaults=True):
    authority: bytes  # It signs the servers' certificates.
    token_key: bytes
    serial: int = 0  # Counts rotations, so that of two copies the later is known.
    next: NextAuthority | None = None
    former_authorities: tuple[str, ...] = ()  # Their fingerprints, the oldest first.
    bridges: tuple[str, ...] = ()  # Each former CA's word for its successor, the latest first, while a host needs it.
    former_token_keys: tuple[FormerTokenKey, ...] = ()
    token_key_since: float | None = None

    def __repr__(self) -> str:
        return f"Keyring({self.serial})"  # Never the keys, which a traceback would show.

    @classmethod
    def new(cls) -> Self:
        return cls(tls.new_authority(), new_token_key())

    @classmethod
    def from_rows(cls, rows: dict[str, bytes]) -> Self:
        keys = {AUTHORITY: rows[AUTHORITY], TOKEN_KEY: rows[TOKEN_KEY]}
        return msgspec.convert(msgspec.json.decode(rows.get(_ROTATIONS, b"{}"), type=dict) | keys, cls)

    @classmethod
    def stored_in(cls, connection: Connection) -> Self | None:
        rows = {row.id: row.value for row in connection.execute(secrets.select())}
        return cls.from_rows(rows) if AUTHORITY in rows else None

    @classmethod
    def read(cls, tx: Transaction) -> Self:
        return cls.from_rows({row["id"]: row["value"] for row in tx.find(secrets)})

    def store(self, connection: Connection) -> None:
        rest = {key: value for key, value in msgspec.to_builtins(self).items() if key not in (AUTHORITY, TOKEN_KEY)}
        rows = {AUTHORITY: self.authority, TOKEN_KEY: self.token_key, _ROTATIONS: msgspec.json.encode(rest)}
        connection.execute(secrets.delete().where(secrets.c.id.in_(rows)))
        connection.execute(secrets.insert(), [{"id": id, "value": value} for id, value in rows.items()])

    def write(self, tx: Transaction) -> None:
        self.store(tx.connection)
        tx.signals.add(CHANGED)

    @property
    def authorities(self) -> tls.Authorities:
        return tls.Authorities(self.authority, self.next.authority if self.next else None, self.bridges)

    @property
    def fingerprints(self) -> tuple[str, ...]:
        """Of every CA that the fleet has had or is about to have. The first names the fleet."""
        return (*self.former_authorities, *map(fingerprint_of, self.authorities.trusted))


def new_token_key() -> bytes:
    return randomness.token_bytes()


def fingerprint_of(authority: bytes) -> str:
    return fingerprint(tls.certificate_of(authority))
