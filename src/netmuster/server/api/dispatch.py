"""From an HTTP request to a route's handler and back: authenticate, authorise, check, run, encode."""

import asyncio
import logging
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from http import HTTPStatus
from itertools import chain
from operator import itemgetter
from urllib.parse import parse_qs, unquote

import msgspec
from sqlalchemy.exc import DataError
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from netmuster.extensions.server.api_root import ApiRoot, QueryString
from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.transaction import SERVER, SERVICE, Caller, Transaction
from netmuster.model import logs
from netmuster.model.errors import (
    ApiError,
    BadRequest,
    InvalidInput,
    MethodNotAllowed,
    NotAllowed,
    NotFound,
    RequestTimeout,
    TooLarge,
    Unavailable,
)
from netmuster.server.api import access_rules, bodies, writes
from netmuster.server.api.authority import Authority
from netmuster.server.api.discovery import PREFIX
from netmuster.server.api.large_replies import LargeReplies, LargeText
from netmuster.server.api.query import VIEW_KEYS, unknown_keys
from netmuster.server.api.views import LongList, narrowed
from netmuster.server.metering import limits, timings
from netmuster.server.store.database import Cost, Database
from netmuster.server.transport.addresses import is_loopback

log = logging.getLogger(__name__)
HEALTH, READINESS = "/healthz", "/readyz"

_Reply = Response | LongList | LargeText
V2_LOGIN = f"{PREFIX}/tokens"  # Where a client that takes this for Keystone's version 2 tries to log in.
_SERVICE_TOKEN = "x-service-token"
_CALLER = "netmuster.caller"  # In a request's scope, for the log.
_ANONYMOUS = Caller("", "", frozenset())


@dataclass(frozen=True, slots=True)
class _Match:
    route: Route
    path: Mapping[str, str]
    parts: Sequence[str]
    root: ApiRoot | None

    @property
    def takes_fields(self) -> bool:
        """It is no list, and its query is checked and its `fields` honoured here."""
        return bool(self.root or self.route.path.startswith(PREFIX)) and not self.route.lists


class Dispatcher:
    """An ASGI application."""

    def __init__(
        self,
        routes: Sequence[Route],
        roots: Sequence[ApiRoot],
        database: Database,
        authority: Authority,
        advertised: str | None,
    ) -> None:
        self._roots = {root.service_type: root for root in roots}
        self._database = database
        self._authority = authority
        self._advertised = advertised
        self._large_replies = LargeReplies(database)
        self._bodies = limits.Room("large bodies at once", *limits.BODIES_BYTES)
        self._by_length: dict[int, list[tuple[Callable[[list[str]], object], list[str], Route]]] = {}
        for route in routes:
            pattern = route.path.rstrip("/").split("/")
            literals = itemgetter(*(n for n, part in enumerate(pattern) if not part.startswith("{")))
            self._by_length.setdefault(len(pattern), []).append((literals, pattern, route))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with AsyncExitStack() as held:  # Until the response has been sent.
            if response := await self._respond(Request(scope, receive), held):
                await response(scope, receive, send)

    async def _respond(self, request: Request, held: AsyncExitStack) -> Response | None:
        scope, request_id, started, route = request.scope, f"req-{uuid.uuid4()}", time.monotonic(), None
        logs.request_id.set(request_id)
        refusal, root = "", self._roots.get(scope["path"][1:].partition("/")[0])
        try:
            route = (match := self._match(request, root)).route
            reply = await self._answer(request, match, request_id, held)
            if not isinstance(reply, Response):
                reply = await held.enter_async_context(self._large_replies.response(reply))
            response = reply
        except ClientDisconnect:
            return None
        except ApiError as error:
            response, refusal = _error(request, root, error), f" {error.type}"  # Its message may repeat what was sent.
        except DataError:
            response = _error(request, root, InvalidInput("A value is too large for the database."))
        except Exception:
            log.exception("%s %r failed, %s", request.method, scope["path"], _who(request))
            response = _error(
                request, root, ApiError("HTTPInternalServerError", f"The server's log explains {request_id}.")
            )
        response.headers["x-openstack-request-id"] = request_id
        took, status = time.monotonic() - started, response.status_code
        # Every write is logged, as some stock clients hide a refusal.
        level = logging.DEBUG if request.method == "GET" else logging.INFO
        if log.isEnabledFor(level):
            line = f"{request.method} {scope['path']!r} {status}{refusal} in {took * 1000:.1f} ms"
            log.log(level, "%s, %s", line, _who(request))
        if route:
            timings.API_REQUEST.labels(route.method, route.path, status).observe(took)
        return response

    async def _answer(self, request: Request, match: _Match, request_id: str, held: AsyncExitStack) -> _Reply:
        route, token = match.route, token_of(request.headers)
        if route.path == HEALTH:  # It asks nothing of the database, which may be away through no fault of this server.
            if cause := self._database.disk.trouble():
                raise Unavailable("ServiceUnavailable", cause)
            return Response(msgspec.json.encode({"status": "ok"}), media_type="application/json")
        if route.path == READINESS:
            await self._database.check()
        if route.access is not Access.PUBLIC or "x-auth-token" in request.headers:
            await self._authority.prepare(token, request.headers.get(_SERVICE_TOKEN, ""))
        content = await self._content(request, route, held)
        cost = (
            Cost.GREAT
            if len(content) > limits.SMALL_BODY_BYTES
            else Cost.PAGE
            if route.lists or route.is_long
            else Cost.SLIGHT
        )
        read = partial(self._database.read_for, _client_of(request), cost)

        def unless_it_writes(tx: Transaction) -> _Reply | None:
            call = self._admit(tx, request, match, content)
            reply = None if route.writes_if and route.writes_if(call) else _run(match, call)
            request.scope[_CALLER] = tx.caller  # A login has only now found out who it is.
            return reply

        may_only_read = (route.method == "GET" and not route.writes) or route.read_only
        if may_only_read and (reply := await read(unless_it_writes)):
            return reply

        def check(tx: Transaction) -> Call:
            if route.access is not Access.ADMIN and content.count(b"{") > limits.GIVE_WAY_MEMBERS:
                self._database.give_way()
            return self._admit(tx, request, match, content)

        async def admit() -> Call:
            """On a reader, so that the one writer spends no time on requests that will be refused."""
            return await self._vouched_for(route, await read(check), token)

        return await writes.write(self._database, route, admit, partial(_run, match), request_id)

    async def _vouched_for(self, route: Route, call: Call, token: str) -> Call:
        try:
            await self._authority.vouch_for_owners(call, token)
        except BadRequest:
            if not route.lists:
                raise
            return replace(call, body=None)  # What a deleted project has left can still be listed.
        return call

    def _match(self, request: Request, root: ApiRoot | None) -> _Match:
        # Split before unquoting, so that a tag can hold a slash.
        path = request.scope["raw_path"].decode("latin-1").rstrip("/").removesuffix(".json")
        parts = given = [unquote(part) for part in path.split("/")]
        if root and given[2:] and given[2] in root.versions:
            parts = [*given[:2], root.versions[0], *given[3:]]
        allowed = []
        for literals, pattern, route in self._by_length.get(len(parts), ()):
            if literals(parts) == literals(pattern) and all(parts[1:]):
                if route.method == request.method:
                    pairs = zip(pattern, parts, strict=True)
                    return _Match(route, {want[1:-1]: part for want, part in pairs if want[:1] == "{"}, given, root)
                allowed.append(route.method)
        if allowed:
            raise MethodNotAllowed(
                "HTTPMethodNotAllowed", f"This path takes {', '.join(allowed)}, not {request.method}."
            )
        raise NotFound("HTTPNotFound", "The resource could not be found.")

    def _identify(self, request: Request, tx: Transaction) -> Caller:
        return self._authority.identify(tx, token_of(request.headers), request.headers.get(_SERVICE_TOKEN, ""))

    def _authorized(self, tx: Transaction, request: Request, match: _Match) -> Caller:
        route, caller = match.route, self._identify(request, tx)
        request.scope[_CALLER] = caller
        access_rules.check(caller, route.method, match.parts, match.root)
        if route.is_for_services and SERVICE in caller.roles:
            return replace(caller, roles=caller.roles | SERVER.roles)
        if route.access is not Access.USER and route.access.value not in caller.roles:
            raise NotAllowed(f"{route.method} {route.path} needs the {route.access.value} role.")
        return caller

    def _admit(self, tx: Transaction, request: Request, match: _Match, content: bytes) -> Call:
        route = match.route
        tx.caller = _ANONYMOUS if route.access is Access.PUBLIC else self._authorized(tx, request, match)
        query = _query(request, match.root)
        if "\0" in "".join([*match.path.values(), *query, *chain(*query.values()), token_of(request.headers)]):
            raise InvalidInput("A path or a query cannot hold a NUL character.")
        if match.takes_fields:
            _check_keys(route, query)
        body = None
        if route.body:
            document = bodies.decode(content)
            body = route.check(document) if route.check else bodies.validate(route.body, document)
        base_url, client = self._base_url(request), request.client.host if request.client else ""
        call = Call(tx, match.path, query, request.headers, body, base_url, base_url + request.scope["path"], client)
        return replace(call, body=route.prepare(call)) if route.prepare else call

    async def _content(self, request: Request, route: Route, held: AsyncExitStack) -> bytes:
        content, most = bytearray(), limits.SMALL_BODY_BYTES
        if (announced := int(request.headers.get("content-length", 0))) > most:
            most = await self._make_room(request, route, announced, held)
        try:
            async with asyncio.timeout(limits.REQUEST_SECONDS):
                async for chunk in request.stream():
                    content += chunk
                    if len(content) > most:
                        most = await self._make_room(request, route, max(len(content), limits.BODY_BYTES), held)
        except TimeoutError:
            raise RequestTimeout(
                "HTTPRequestTimeout", f"The body took over {limits.REQUEST_SECONDS} s to come."
            ) from None
        return bytes(content)

    async def _make_room(self, request: Request, route: Route, size: int, held: AsyncExitStack) -> int:
        """For a large body, before it is read."""
        most = limits.SMALL_BODY_BYTES
        if route.access is not Access.PUBLIC:
            identify = partial(self._identify, request)
            caller, most = await self._database.read_for(_client_of(request), Cost.SLIGHT, identify), limits.BODY_BYTES
        if size > most:
            raise TooLarge("HTTPRequestEntityTooLarge", f"This request's body may have at most {most} bytes.")
        await held.enter_async_context(self._bodies.taken(caller.project_id, size, patience=0))
        return size

    def _base_url(self, request: Request) -> str:
        """Links lead back the way that the client came, unless the server is known by another address."""
        own = str(request.base_url).rstrip("/")
        return own if self._advertised is None or is_loopback(request.base_url.hostname or "") else self._advertised


def token_of(headers: Mapping[str, str]) -> str:
    return headers.get("x-auth-token") or headers.get("authorization", "").rpartition(" ")[2]


def _client_of(request: Request) -> str:
    return token_of(request.headers) or (request.client.host if request.client else "")


def _who(request: Request) -> str:
    address = f"from {request.client.host if request.client else 'an unknown address'}"
    if not (caller := request.scope.get(_CALLER, _ANONYMOUS)).user_id:
        return address
    project = f" in project {caller.project_id}" if caller.project_id else ""
    return f"by {caller.user_name!r} ({caller.user_id}){project} {address}"


def _query(request: Request, root: ApiRoot | None) -> QueryString:
    try:
        query = parse_qs(request.scope["query_string"].decode("latin-1"), True, max_num_fields=5000)
    except ValueError:
        raise BadRequest("HTTPBadRequest", "A query may have at most 5000 parameters.") from None
    return root.query(query) if root else query


def _check_keys(route: Route, query: Mapping[str, object]) -> None:
    if unknown := query.keys() - {*route.parameters, *(VIEW_KEYS if route.method == "GET" else ())}:
        raise unknown_keys(unknown)


def _run(match: _Match, call: Call) -> _Reply:
    route = match.route
    reply = route.handler(call)
    if isinstance(reply, LongList):
        return reply
    if match.takes_fields and "fields" not in route.parameters:
        reply = narrowed(call, reply)
    if route.status == HTTPStatus.NO_CONTENT or (route.status == HTTPStatus.ACCEPTED and reply is None):
        return Response(status_code=route.status)
    if isinstance(reply, str):
        return Response(reply, route.status, call.reply_headers, "text/plain")
    if len(content := msgspec.json.encode(reply)) > limits.SMALL_REPLY_BYTES and route.lists:
        return LargeText(call.tx.caller.project_id, content)
    return Response(content, route.status, call.reply_headers, "application/json")


def _error_body(path: str, error: ApiError) -> dict[str, object]:
    body: dict[str, object] = {}
    if path.startswith(("/v3", V2_LOGIN)):
        body["error"] = {"code": error.status, "title": HTTPStatus(error.status).phrase, "message": str(error)}
    if not path.startswith("/v3"):
        body["NeutronError"] = {"type": error.type, "message": str(error), "detail": ""}
    return body


def _error(request: Request, root: ApiRoot | None, error: ApiError) -> Response:
    status, body = root.error(error) if root else (error.status, _error_body(request.scope["path"], error))
    headers = {"Retry-After": str(error.retry_after)} if error.retry_after else {}
    if isinstance(error, RequestTimeout):
        headers["Connection"] = "close"
    return Response(msgspec.json.encode(body), status, headers, "application/json")
