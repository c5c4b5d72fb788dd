"""Keeps this server's certificate and its hosts' trust in step with the database, and carries rotations on."""

import asyncio
from functools import partial

from netmuster.extensions.server.transaction import Transaction
from netmuster.server.fleet import authority
from netmuster.server.identity import token_key
from netmuster.server.link.feed import Feed
from netmuster.server.store import events
from netmuster.server.store.database import Database
from netmuster.server.store.keyring import Keyring
from netmuster.server.transport.certificates import Certificates


class KeyWatch:
    def __init__(self, keys: Keyring, certificates: Certificates, feed: Feed) -> None:
        self._keys, self._certificates, self._feed = keys, certificates, feed
        feed.trust = certificates.trust

    async def cycle(self, database: Database) -> None:
        keys, can_advance = await database.read(_look)
        if keys.serial < self._keys.serial:
            await database.write(partial(_put_back, self._keys))
            return
        self._keys = keys
        if keys.authorities != self._certificates.authorities:
            try:
                await asyncio.to_thread(self._certificates.refresh, keys.authorities)
            finally:
                self._feed.announce_trust(self._certificates.trust)
        if can_advance:  # On any server, since each step looks again inside its transaction.
            await database.write(_advance)


def _look(tx: Transaction) -> tuple[Keyring, bool]:
    keys = Keyring.read(tx)
    return keys, authority.can_advance(tx, keys) or token_key.can_advance(tx, keys)


def _advance(tx: Transaction) -> None:
    authority.advance(tx)
    token_key.advance(tx)


def _put_back(keys: Keyring, tx: Transaction) -> None:
    """As after the promotion of a replica that lagged. Hosts may trust nothing but the CA that it has lost."""
    if Keyring.read(tx).serial < keys.serial:
        keys.write(tx)
        events.record(tx, "rotation", "The database had lost a rotation, and has been given the later keys again.")
