"""Sends Nova its events, each server's in order. One is forgotten only once Nova has answered for it."""

import logging
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from http import HTTPStatus

import keystoneauth1.exceptions
from keystoneauth1.adapter import Adapter

from netmuster.extensions import NetmusterError
from netmuster.extensions.server import Row, Store, Transaction, open_session
from netmuster.services.nova.server.recording import PLUGGED
from netmuster.services.nova.server.tables import events
from netmuster.services.nova.settings import Nova

log = logging.getLogger(__name__)

_AT_ONCE, _RETRY_SECONDS, _LONGEST_PAUSE, _MOST_SET_ASIDE = 100, 5, 2, 500
_ROLES = "The [nova] account needs the roles admin and service."
_QUIET_SECONDS = 60
_SENT = ("server_uuid", "name", "tag", "status")


class _Choked(NetmusterError):
    """Nova is there, and fails on these events, as it may for a server whose cell is down."""


class Delivery:
    def __init__(self, account: Nova, origin: str) -> None:
        self._nova = Adapter(
            open_session(account, origin),
            service_type="compute",
            region_name=account.region_name,
            interface=account.interfaces,
            endpoint_override=account.endpoint_override,
        )
        self._set_aside: dict[str, tuple[float, str]] = {}  # By server, until when and why.
        self._pause = self._quiet_until = 0.0

    def cycle(self, store: Store) -> None:
        time.sleep(self._pause)
        self._pause = min(2 * self._pause + 0.1, _LONGEST_PAUSE)
        while batch := store.read(partial(_oldest, self._resting())):
            try:
                self._deliver(store, batch)
            except _Choked:
                self._deliver_apart(store, batch)
        self._pause = 0
        self._set_aside = {id: self._set_aside[id] for id in self._resting()}
        for id, (_, cause) in self._set_aside.items():
            raise NetmusterError(f"Events wait for {len(self._set_aside)} of Nova's servers, such as {id}. {cause}")

    def _resting(self) -> list[str]:
        return [id for id, (until, _) in self._set_aside.items() if until > time.monotonic()]

    def _deliver_apart(self, store: Store, batch: Sequence[Row]) -> None:
        by_server = defaultdict[str, list[Row]](list)
        for event in batch:
            by_server[event["server_uuid"]].append(event)
        for id, own in by_server.items():
            try:
                self._deliver(store, own)
            except _Choked as error:
                if len(self._resting()) >= _MOST_SET_ASIDE:
                    raise
                self._set_aside[id] = time.monotonic() + _RETRY_SECONDS, str(error)

    def _deliver(self, store: Store, batch: Sequence[Row]) -> None:
        """With 207, Nova has no such server or has yet to place it. It then has no use for the event."""
        body = {"events": [{key: event[key] for key in _SENT} for event in batch]}
        try:
            reply = self._nova.post("/os-server-external-events", json=body, raise_exc=False, log=False)
        except keystoneauth1.exceptions.ClientException as error:
            raise NetmusterError(f"Nova cannot be reached: {str(error).partition(': HTTP')[0]}") from None
        if reply.status_code in (HTTPStatus.BAD_REQUEST, HTTPStatus.INTERNAL_SERVER_ERROR):
            raise _Choked(f"Nova answers {reply.status_code}.")
        if reply.status_code not in (HTTPStatus.OK, HTTPStatus.MULTI_STATUS):
            advice = f" {_ROLES}" * (reply.status_code in (401, 403))
            raise NetmusterError(f"Nova answers {reply.status_code} to its events.{advice}")
        if reply.status_code == HTTPStatus.MULTI_STATUS:
            self._warn_of_unknown(reply.json()["events"])
        store.write(partial(_forget, batch))

    def _warn_of_unknown(self, outcomes: Sequence[Row]) -> None:
        """Nova takes events from an account without the admin role, and then finds no other project's server."""
        unknown = [it for it in outcomes if it["name"] == PLUGGED and it.get("code") == HTTPStatus.NOT_FOUND]
        if unknown and time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + _QUIET_SECONDS
            log.warning("Nova knows no server %s, though its port is plugged. %s", unknown[0]["server_uuid"], _ROLES)


def _oldest(but_servers: Collection[str], tx: Transaction) -> list[Row]:
    waiting = events.select().where(events.c.server_uuid.not_in(but_servers))
    return [dict(row) for row in tx.execute(waiting.order_by(events.c.position).limit(_AT_ONCE)).mappings()]


def _forget(batch: Sequence[Row], tx: Transaction) -> None:
    tx.execute(events.delete().where(events.c.id.in_([event["id"] for event in batch])))
