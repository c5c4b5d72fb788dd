"""Takes the word of a real Keystone on tokens, and remembers it for a bounded time."""

import asyncio
import hashlib
import math
import re
import time
from collections import OrderedDict
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

import keystoneauth1.exceptions
import msgspec
from keystoneauth1.adapter import Adapter

from netmuster.extensions.server.accounts import open_session
from netmuster.extensions.server.routes import Call
from netmuster.extensions.server.transaction import AccessRule, Caller, Transaction
from netmuster.model.errors import NotAllowed, Unauthorized, Unavailable
from netmuster.model.settings import Settings
from netmuster.server.identity.ownership import no_such_project
from netmuster.server.identity.roles import with_implied

K = TypeVar("K")
V = TypeVar("V")
_Key = tuple[bytes, bool]

_MOST_REMEMBERED = 10_000
_REFUSAL_SECONDS = 5
_TOKENS = "auth/tokens?nocatalog"
_ANSWERED_SECONDS = 60  # For a request that was let in to get to its transaction.


class _Named(msgspec.Struct):
    id: str
    name: str


class _Credential(msgspec.Struct):
    access_rules: list[dict[str, Any]] | None = None


class _Token(msgspec.Struct):
    expires_at: datetime
    user: _Named
    project: _Named | None = None
    roles: list[_Named] = []
    application_credential: _Credential = msgspec.field(default_factory=_Credential)

    @property
    def caller(self) -> Caller:
        roles = with_implied(role.name.lower() for role in self.roles if self.project)
        given = self.application_credential.access_rules
        rules = None if given is None else tuple(AccessRule(it["service"], it["method"], it["path"]) for it in given)
        return Caller(self.user.id, self.project.id if self.project else "", roles, self.user.name, rules)


class _Answer(NamedTuple):
    caller: Caller | None  # None: the token is not valid.
    until: float  # By the monotonic clock.
    is_service: bool = False


_UNKNOWN = _Answer(None, 0)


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
        self._service_roles = {name.lower() for name in account.service_token_roles}
        self._known = OrderedDict[_Key, _Answer]()
        self._asking: dict[_Key, asyncio.Future[_Answer]] = {}
        self._projects = OrderedDict[str, float]()  # Until when each is taken to exist.

    async def prepare(self, token: str, service_token: str = "") -> None:
        """Before the transaction, so that a slow Keystone holds up no database thread."""
        if service_token:
            await self._learn(service_token, may_have_expired=False)
        await self._learn(token, may_have_expired=self._answer(service_token).is_service)

    def identify(self, tx: Transaction, token: str, service_token: str = "") -> Caller:
        """A service's long task outlasts its user's token, and makes calls that the user's access rules do not name."""
        service = self._answer(service_token)
        if service_token and service.caller is None:
            raise Unauthorized("HTTPUnauthorized", "The token in X-Service-Token is not valid.")
        if (caller := self._answer(token, may_have_expired=service.is_service).caller) is None:
            raise Unauthorized("HTTPUnauthorized", "This request needs a valid X-Auth-Token from Keystone.")
        return replace(caller, access_rules=None) if service.is_service else caller

    async def _learn(self, token: str, may_have_expired: bool) -> None:
        key = _key(token, may_have_expired)
        if self._known.get(key, _UNKNOWN).until > time.monotonic() or not _is_well_formed(token):
            return
        if key not in self._asking:
            self._asking[key] = asyncio.ensure_future(asyncio.to_thread(self._validate, token, may_have_expired))
            self._asking[key].add_done_callback(lambda _: self._asking.pop(key))
        answer = await asyncio.shield(self._asking[key])
        if self._known.get(key, _UNKNOWN).until <= time.monotonic():  # Or it was revoked here while Keystone answered.
            _remember(self._known, key, answer)

    def _answer(self, token: str, may_have_expired: bool = False) -> _Answer:
        answer = self._known.get(_key(token, may_have_expired), _UNKNOWN)
        return answer if time.monotonic() <= answer.until + _ANSWERED_SECONDS else _UNKNOWN

    async def vouch_for_owners(self, call: Call, token: str) -> None:
        members = (each for each in (call.body if isinstance(call.body, list) else [call.body]) if type(each) is dict)
        named = {each[key] for each in members for key in ("project_id", "tenant_id") if key in each}
        for id in named - {call.tx.caller.project_id} if call.tx.caller.is_admin else ():
            if self._projects.get(id, 0) <= time.monotonic():
                await asyncio.to_thread(self._check_project, id, token)
                _remember(self._projects, id, time.monotonic() + self._cache_seconds)

    async def log_in(self, body: object) -> tuple[str, dict[str, Any]]:
        """For the console: a token, and what Keystone says of it."""
        reply = await asyncio.to_thread(self._call, "POST", _TOKENS, json=body, authenticated=False)
        if reply.status_code != 201:
            raise Unauthorized("HTTPUnauthorized", "Keystone refused that user, password or project.")
        return str(reply.headers["X-Subject-Token"]), reply.json()["token"]

    async def log_out(self, token: str) -> None:
        """For the console. Other servers go on taking the token for as long as they remember it."""
        if _is_well_formed(token):
            headers = {"X-Auth-Token": token, "X-Subject-Token": token}
            reply = await asyncio.to_thread(self._call, "DELETE", "auth/tokens", headers=headers, authenticated=False)
            if reply.status_code not in (204, 401, 404):
                raise NotAllowed(f"Keystone answered {reply.status_code} when it was asked to revoke the token.")
            for key in (_key(token, may_have_expired) for may_have_expired in (False, True)):
                _remember(self._known, key, _Answer(None, time.monotonic() + _ANSWERED_SECONDS))

    def _check_project(self, id: str, token: str) -> None:
        """As the caller, since a service's account may seldom read projects. If the caller may not, it passes."""
        path, headers = f"projects/{quote(id, safe='')}", {"X-Auth-Token": token}
        if not id.strip(".") or self._call("GET", path, headers=headers, authenticated=False).status_code == 404:
            raise no_such_project(id)

    def _validate(self, token: str, may_have_expired: bool) -> _Answer:
        headers = {"X-Subject-Token": token, "OpenStack-Identity-Access-Rules": "1.0"}
        reply = self._call("GET", _TOKENS + "&allow_expired=1" * may_have_expired, headers=headers)
        if reply.status_code == 404:
            return _Answer(None, time.monotonic() + _REFUSAL_SECONDS)
        try:
            found = msgspec.convert(reply.json()["token"], _Token)
        except (ValueError, KeyError, TypeError):  # Also a 401 or a 403, which are about our own account.
            raise _away(f"it answered {reply.status_code}, so check [keystone_authtoken]") from None
        seconds = min(self._cache_seconds, math.inf if may_have_expired else found.expires_at.timestamp() - time.time())
        is_service = any(role.name.lower() in self._service_roles for role in found.roles)
        return _Answer(found.caller, time.monotonic() + seconds, is_service)

    def _call(self, method: str, path: str, **options: Any) -> Any:
        try:
            url = f"{str(self._adapter.get_endpoint()).rstrip('/')}/{path}"
            reply = self._adapter.request(url, method, raise_exc=False, log=False, **options)
        except keystoneauth1.exceptions.ClientException as error:
            raise _away(str(error).partition(": HTTP")[0]) from None
        if reply.status_code >= 500:
            raise _away(f"it answered {reply.status_code}")
        return reply


def _remember(memory: OrderedDict[K, V], key: K, value: V) -> None:
    """A key that is renewed is never missing, since requests read it from their own threads."""
    memory[key] = value
    memory.move_to_end(key)
    if len(memory) > _MOST_REMEMBERED:
        memory.popitem(last=False)


def _is_well_formed(token: str) -> bool:
    return bool(re.fullmatch(r"[!-~]{1,8192}", token))


def _key(token: str, may_have_expired: bool) -> _Key:
    return hashlib.sha256(token.encode()).digest(), may_have_expired


def _away(reason: str) -> Unavailable:
    return Unavailable("ServiceUnavailable", f"Keystone cannot be asked just now: {reason}.")
