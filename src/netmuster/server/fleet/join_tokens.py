"""Join tokens. Only a hash of the secret is kept, so a token is shown once."""

import hashlib
import secrets
from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field

from netmuster.extensions.server.attributes import Attribute, fixed
from netmuster.extensions.server.collection import Resource
from netmuster.extensions.server.routes import Access
from netmuster.extensions.server.transaction import Row, Transaction, timestamp
from netmuster.extensions.server.values import NOT_BOOLEAN, Uuid
from netmuster.model.errors import InvalidInput, NetmusterError
from netmuster.model.join_token import NEW_KEY_PREFIX, JoinToken, fingerprint
from netmuster.server.store import events
from netmuster.server.store.keyring import Keyring
from netmuster.server.store.tables import join_tokens
from netmuster.server.transport.certificates import Certificates

_DAY = 86400


class JoinTokens(Resource):
    name = "join_token"
    table = join_tokens
    operations = frozenset({"list", "show", "create", "delete"})
    read_access = write_access = Access.ADMIN
    attributes = (
        Attribute("id", Uuid),
        fixed("purpose", Literal["join", "metrics"], "join"),
        fixed("admit", bool, False),
        fixed("uses", Annotated[int, Field(ge=1, le=10**6), NOT_BOOLEAN], 1),
        fixed("ttl", Annotated[int, Field(ge=1, le=3650 * _DAY), NOT_BOOLEAN], 3600),
        Attribute("used", int),
        Attribute("host_id", str | None),
        Attribute("created_at"),
        Attribute("expires_at"),
        Attribute("state"),
        Attribute("token", str | None),
    )

    def __init__(self, servers: Callable[[Transaction], tuple[str, ...]], certificates: Certificates) -> None:
        self._servers = servers
        self._certificates = certificates

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        keys = Keyring.read(tx)
        for row in rows:
            row.setdefault("token", None)
            row["expires_at"] = _expires_at(row)
            row["state"] = _state(tx, keys, row)

    def create(self, tx: Transaction, values: Row) -> Row:
        # Spent tokens stay a while, so that whoever tries one is told why it fails.
        tx.execute(join_tokens.delete().where(join_tokens.c.expiry < tx.now - 30 * _DAY))
        if values["admit"] and values["purpose"] != "join":
            raise InvalidInput("Only a join token can admit a host.")
        return self._make(tx, values, secrets.token_urlsafe(24))

    def for_a_new_key(self, tx: Transaction, host_id: str) -> str:
        """With which that host alone may come back, once. It ends any earlier such token."""
        tx.execute(join_tokens.delete().where(join_tokens.c.host_id == host_id))
        values = {"purpose": "join", "admit": False, "uses": 1, "ttl": 7 * _DAY, "host_id": host_id}
        return str(self._make(tx, values, NEW_KEY_PREFIX + secrets.token_urlsafe(24))["token"])

    def _make(self, tx: Transaction, values: Row, secret: str) -> Row:
        pinned = fingerprint(self._certificates.pinned(Keyring.read(tx).authorities))
        stored = {"secret_hash": _hash(secret), "expiry": tx.now + values["ttl"], "ca_fingerprint": pinned}
        row = tx.insert(join_tokens, values | stored)
        events.record(tx, "token", f"The {row['purpose']} token {row['id']} was made.")
        is_for_hosts = row["purpose"] == "join"
        return row | {"token": str(JoinToken(self._servers(tx), pinned, secret)) if is_for_hosts else secret}

    def delete(self, tx: Transaction, row: Row) -> None:
        events.record(tx, "token", f"The {row['purpose']} token {row['id']} was revoked.")
        tx.delete(join_tokens, row)


def may_scrape(tx: Transaction, secret: str) -> bool:
    return any(token["expiry"] > tx.now for token in tx.find(join_tokens, secret_hash=_hash(secret), purpose="metrics"))


def bar(tx: Transaction, host_id: str) -> None:
    """A retired host may still hold the token that it joined with, which can be any that has been used."""
    is_open = join_tokens.c.used > 0, join_tokens.c.used < join_tokens.c.uses, join_tokens.c.expiry > tx.now
    for token in tx.rows(join_tokens.select().where(*is_open)):
        tx.update(join_tokens, token, {"barred_hosts": [*token["barred_hosts"], host_id]})


def pinning(tx: Transaction, keys: Keyring, ca_fingerprint: str) -> list[Row]:
    """The valid ones that pin this CA."""
    valid = (token for token in tx.find(join_tokens, purpose="join") if _state(tx, keys, token) == "valid")
    return [token for token in valid if _pinned_by(keys, token) == ca_fingerprint]


def redeem(tx: Transaction, secret: str, host_id: str, is_known: bool = False) -> Row:
    remedy = f"Make a new one with `netmuster {'rotate host HOST --revoke' if is_known else 'token create'}`."
    token = tx.first(join_tokens, secret_hash=_hash(secret), purpose="join")
    if token is None:
        raise NetmusterError(f"The join token is unknown to this server, or was revoked. {remedy}")
    if token["host_id"] != (host_id if is_known else None):
        raise NetmusterError(f"The join token was made for the new key of another host, or a retired one. {remedy}")
    if _state(tx, Keyring.read(tx), token) == "outdated":
        raise NetmusterError(f"The join token pins a CA that has been replaced. {remedy}")
    if host_id in token["barred_hosts"]:
        raise NetmusterError(f"This host was retired, and its join token is older than that. {remedy}")
    if token["used"] >= token["uses"]:
        raise NetmusterError(f"The join token has already been used. {remedy}")
    if token["expiry"] <= tx.now:
        raise NetmusterError(f"The join token expired at {_expires_at(token)}. {remedy}")
    return tx.update(join_tokens, token, {"used": token["used"] + 1})


def _state(tx: Transaction, keys: Keyring, token: Row) -> str:
    if token["used"] >= token["uses"]:
        return "spent"
    if token["expiry"] <= tx.now:
        return "expired"
    return "outdated" if token["purpose"] == "join" and _pinned_by(keys, token) in keys.former_authorities else "valid"


def _pinned_by(keys: Keyring, token: Row) -> str:
    return str(token["ca_fingerprint"] or keys.fingerprints[0])


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _expires_at(token: Row) -> str:
    return timestamp(token["expiry"])
