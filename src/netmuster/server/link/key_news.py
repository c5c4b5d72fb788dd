"""Tells linked hosts where their keys stand: that a new one is due, and then that it is on record."""

from functools import partial

from netmuster.model.link import KeyRecord
from netmuster.server.fleet import host_keys
from netmuster.server.link.feed import Feed
from netmuster.server.store.database import Database


class KeyNews:
    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._asked: set[str] = set()

    async def cycle(self, database: Database) -> None:
        hosts, asked = await database.read(partial(host_keys.unsettled, also=self._asked)), set()
        for host in hosts:
            session = self._feed.session_of(host["id"])
            if session is None or session.connection > host["connection"]:  # It has linked since the read.
                continue
            if host["key_state"] == host_keys.REVOKED:
                self._feed.relink([session])
            elif session.connection == host["connection"] and KeyRecord.kind in session.consumes:
                session.key_record = KeyRecord(bytes.fromhex(host["public_key"]), host["key_state"] == host_keys.DUE)
                session.wake.set()
                asked |= {host["id"]} if session.key_record.is_due else set()
        self._asked = asked
