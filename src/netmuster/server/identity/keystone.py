"""Takes the word of a real Keystone on tokens, and remembers it for a bounded time."""

import asyncio
import hashlib
import re
import time
from datetime import datetime
from typing import Any, TypeVar
from urllib.parse import quote

import keystoneauth1.exceptions
import msgspec
from keystoneauth1.adapter import Adapter

from netmuster.extensions.server.accounts import open_session
from netmuster.extensions.server.routes import Call
from netmuster.extensions.server.transaction import Caller, Transaction
from netmuster.model.errors import NotAllowed, Unauthorized, Unavailable
from netmuster.model.settings import Settings
from netmuster.server.identity.ownership import no_such_project
from netmuster.server.identity.tokens import ROLES

K = TypeVar("K")
V = TypeVar("V")

_MOST_REMEMBERED = 10_000
_REFUSAL_SECONDS = 5
_TOKENS = "auth/tokens?nocatalog"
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
        self._projects: dict[str, float] = {}  # Until when each is taken to exist.

    async def prepare(self, token: str) -> None:
        """Before the transaction, so that a slow Keystone holds up no database thread."""
        key = _key(token)
        if self._known.get(key, (None, 0))[1] > time.monotonic() or not _is_well_formed(token):
            return
        if key not in self._asking:
            self._asking[key] = asyncio.ensure_future(asyncio.to_thread(self._validate, token))
            self._asking[key].add_done_callback(lambda _: self._asking.pop(key))
        caller, seconds = await asyncio.shield(self._asking[key])
        if self._known.get(key, (None, 0))[1] <= time.monotonic():  # Or it was revoked here while Keystone answered.
            _remember(self._known, key, (caller, time.monotonic() + seconds))

    def identify(self, tx: Transaction, token: str) -> Caller:
        caller, until = self._known.get(_key(token), (None, 0))
        if caller is None or time.monotonic() > until + _ANSWERED_SECONDS:
            raise Unauthorized("HTTPUnauthorized", "This request needs a valid X-Auth-Token from Keystone.")
        return caller

    async def vouch_for_owners(self, call: Call, token: str) -> None:
        members = (each for each in (call.body if isinstance(call.body, list) else [call.body]) if type(each) is dict)
        named = {each[key] for each in members for key in ("project_id", "tenant_id") if key in each}
        for id in named - {call.tx.caller.project_id} if call.tx.caller.is_admin else ():
            if self._projects.get(id, 0) <= time.monotonic():
                await asyncio.to_thread(self._check_project, id, token)
                _remember(self._projects, id, time.monotonic() + self._cache_seconds)

    async def log_in(self, body: object) -> str:
        """For the console."""
        reply = await asyncio.to_thread(self._call, "POST", _TOKENS, json=body, authenticated=False)
        if reply.status_code != 201:
            raise Unauthorized("HTTPUnauthorized", "Keystone refused that user, password or project.")
        return str(reply.headers["X-Subject-Token"])

    async def log_out(self, token: str) -> None:
        """For the console. Other servers go on taking the token for as long as they remember it."""
        if _is_well_formed(token):
            headers = {"X-Auth-Token": token, "X-Subject-Token": token}
            reply = await asyncio.to_thread(self._call, "DELETE", "auth/tokens", headers=headers, authenticated=False)
            if reply.status_code not in (204, 401, 404):
                raise NotAllowed(f"Keystone answered {reply.status_code} when it was asked to revoke the token.")
            _remember(self._known, _key(token), (None, time.monotonic() + _ANSWERED_SECONDS))

    def _check_project(self, id: str, token: str) -> None:
        """As the caller, since a service's account may seldom read projects. If the caller may not, it passes."""
        path, headers = f"projects/{quote(id, safe='')}", {"X-Auth-Token": token}
        if not id.strip(".") or self._call("GET", path, headers=headers, authenticated=False).status_code == 404:
            raise no_such_project(id)

    def _validate(self, token: str) -> tuple[Caller | None, float]:
        reply = self._call("GET", _TOKENS, headers={"X-Subject-Token": token})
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

    def _call(self, method: str, path: str, **options: Any) -> Any:
        try:
            url = f"{str(self._adapter.get_endpoint()).rstrip('/')}/{path}"
            reply = self._adapter.request(url, method, raise_exc=False, log=False, **options)
        except keystoneauth1.exceptions.ClientException as error:
            raise _away(str(error).partition(": HTTP")[0]) from None
        if reply.status_code >= 500:
            raise _away(f"it answered {reply.status_code}")
        return reply


def _remember(memory: dict[K, V], key: K, value: V) -> None:
    memory.pop(key, None)
    memory[key] = value
    if len(memory) > _MOST_REMEMBERED:
        del memory[next(iter(memory))]


def _is_well_formed(token: str) -> bool:
    return bool(re.fullmatch(r"[!-~]{1,8192}", token))


def _key(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def _away(reason: str) -> Unavailable:
    return Unavailable("ServiceUnavailable", f"Keystone cannot be asked just now: {reason}.")
