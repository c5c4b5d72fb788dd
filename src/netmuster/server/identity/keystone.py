"""Takes the word of a real Keystone on tokens, and remembers it for a bounded time."""

import asyncio
import hashlib
import re
import time
from datetime import datetime
from typing import Any

import keystoneauth1.exceptions
import msgspec
from keystoneauth1.adapter import Adapter

from netmuster.extensions.server.transaction import Caller, Transaction
from netmuster.model.errors import Unauthorized, Unavailable
from netmuster.model.settings import Settings
from netmuster.server.identity.tokens import ROLES
from netmuster.server.keystoneauth import open_session

_MOST_REMEMBERED = 10_000
_REFUSAL_SECONDS = 5
_ANSWERED_SECONDS = 60  # For a request that was let in to get to its transaction.


class _Named(msgspec.Struct):
    id: str
    name: str


class _Token(msgspec.Struct):
    expires_at: datetime
    user: _Named
    project: _Named | None = None
    roles: list[_Named] = []


class Keystone:
    def __init__(self, settings: Settings) -> None:
        account = settings.keystone_authtoken
        session = open_session(account, settings.origin("keystone_authtoken", "auth_type"))
        self._adapter = Adapter(
            session,
            service_type="identity",
            interface=list(account.interface),
            region_name=account.region_name,
            version="3",
        )
        self._cache_seconds = account.token_cache_time
        self._known: dict[bytes, tuple[Caller | None, float]] = {}
        self._asking: dict[bytes, asyncio.Future[tuple[Caller | None, float]]] = {}

    async def prepare(self, token: str) -> None:
        """Before the transaction, so that a slow Keystone holds up no database thread."""
        key = _key(token)
        if self._known.get(key, (None, 0))[1] > time.monotonic() or not re.fullmatch(r"[!-~]{1,8192}", token):
            return
        if key not in self._asking:
            self._asking[key] = asyncio.ensure_future(asyncio.to_thread(self._validate, token))
            self._asking[key].add_done_callback(lambda _: self._asking.pop(key))
        caller, seconds = await asyncio.shield(self._asking[key])
        self._known.pop(key, None)
        self._known[key] = caller, time.monotonic() + seconds
        if len(self._known) > _MOST_REMEMBERED:
            del self._known[next(iter(self._known))]

    def identify(self, tx: Transaction, token: str) -> Caller:
        caller, until = self._known.get(_key(token), (None, 0))
        if caller is None or time.monotonic() > until + _ANSWERED_SECONDS:
            raise Unauthorized("HTTPUnauthorized", "This request needs a valid X-Auth-Token from Keystone.")
        return caller

    async def log_in(self, body: object) -> str:
        """For the console."""
        reply = await asyncio.to_thread(self._call, "POST", json=body, authenticated=False)
        if reply.status_code != 201:
            raise Unauthorized("HTTPUnauthorized", "Keystone refused that user, password or project.")
        return str(reply.headers["X-Subject-Token"])

    def _validate(self, token: str) -> tuple[Caller | None, float]:
        reply = self._call("GET", headers={"X-Subject-Token": token})
        if reply.status_code == 404:
            return None, _REFUSAL_SECONDS
        try:
            found = msgspec.convert(reply.json()["token"], _Token)
        except (ValueError, KeyError, TypeError):  # Also a 401 or a 403, which are about our own account.
            raise _away(f"it answered {reply.status_code}, so check [keystone_authtoken]") from None
        held = [ROLES.index(name) for role in found.roles if (name := role.name.lower()) in ROLES]
        roles = frozenset(ROLES[min(held) :] if held and found.project else ())
        caller = Caller(found.user.id, found.project.id if found.project else "", roles, found.user.name)
        return caller, min(self._cache_seconds, found.expires_at.timestamp() - time.time())

    def _call(self, method: str, **options: Any) -> Any:
        try:
            url = f"{str(self._adapter.get_endpoint()).rstrip('/')}/auth/tokens?nocatalog"
            reply = self._adapter.request(url, method, raise_exc=False, log=False, **options)
        except keystoneauth1.exceptions.ClientException as error:
            raise _away(str(error).partition(": HTTP")[0]) from None
        if reply.status_code >= 500:
            raise _away(f"it answered {reply.status_code}")
        return reply


def _key(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def _away(reason: str) -> Unavailable:
    return Unavailable("ServiceUnavailable", f"Keystone cannot vouch for tokens just now: {reason}.")
