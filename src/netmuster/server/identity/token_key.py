"""The key that signs tokens. It is read at each use, so a rotation holds on every server from its commit on."""

import math
from collections.abc import Iterator

from msgspec.structs import replace

from netmuster.extensions.server.transaction import Transaction, timestamp
from netmuster.server.store import events
from netmuster.server.store.keyring import TOKEN_KEY, FormerTokenKey, Keyring, new_token_key
from netmuster.server.store.tables import secrets


def present(tx: Transaction) -> bytes:
    key: bytes = tx.get(secrets, TOKEN_KEY)["value"]
    return key


def accepted(tx: Transaction) -> Iterator[tuple[bytes, float]]:
    """Each, with the time until which it is."""
    yield present(tx), math.inf
    yield from ((each.key, each.until) for each in still_accepted(tx, Keyring.read(tx)))


def still_accepted(tx: Transaction, keys: Keyring) -> tuple[FormerTokenKey, ...]:
    return tuple(each for each in keys.former_token_keys if each.until > tx.now)


def rotate(tx: Transaction, at_once: bool) -> None:
    keys, until = Keyring.read(tx), tx.now + tx.settings.token.expiration
    former = () if at_once else (*still_accepted(tx, keys), FormerTokenKey(keys.token_key, until))
    replace(
        keys, token_key=new_token_key(), serial=keys.serial + 1, former_token_keys=former, token_key_since=tx.now
    ).write(tx)
    outcome = "All earlier tokens have ended." if at_once else f"The last one counts until {timestamp(until)}."
    events.record(tx, "rotation", f"Tokens are signed with a new key. {outcome}")


def can_advance(tx: Transaction, keys: Keyring) -> bool:
    return still_accepted(tx, keys) != keys.former_token_keys


def advance(tx: Transaction) -> None:
    if can_advance(tx, keys := Keyring.read(tx)):
        replace(keys, former_token_keys=still_accepted(tx, keys)).write(tx)
        events.record(tx, "rotation", "A former key for tokens is deleted, as all that it signed have expired.")
