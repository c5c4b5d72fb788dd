"""Routes, the login, and the protections that every page gets."""

import asyncio
import hashlib
import hmac
import secrets
from collections.abc import Awaitable, Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Protocol
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Mount, Route, Router
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from netmuster.console import pages
from netmuster.console.api import Api, Json, Refusal
from netmuster.model.errors import ApiError

if TYPE_CHECKING:
    from jinja2 import Environment

_TOKEN, _SEED = "netmuster_token", "netmuster_seed"
_LONGEST_FORM = 16384
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

# Gets the API, and the request's path parameters with its query or form.
Page = Callable[[Api, Json], Awaitable[tuple[str, Json]]]
Action = Callable[[Api, Json], Awaitable[str]]


class Issuer(Protocol):
    """Of tokens."""

    async def log_in(self, body: object) -> str: ...

    async def log_out(self, token: str) -> None: ...


class Console:
    """An ASGI application."""

    def __init__(self, api: ASGIApp, issuer: Issuer | None = None) -> None:
        """`issuer` is for when the API does not issue tokens itself."""
        self._issuer = issuer
        self._api = api
        self._router = Router(
            [
                Route("/console/login", self._login, methods=["GET", "POST"]),
                Route("/console/logout", self._logout, methods=["POST"]),
                *(Route(f"/console{path}", partial(self._show, page)) for path, page in pages.PAGES.items()),
                *(
                    Route(f"/console{path}", partial(self._act, it), methods=["POST"])
                    for path, it in pages.ACTIONS.items()
                ),
                Mount("/console/static", StaticFiles(packages=[("netmuster.console", "static")])),
            ]
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._router(scope, receive, send)

    @cached_property
    def _templates(self) -> "Environment":
        from jinja2 import Environment, PackageLoader

        loader = PackageLoader("netmuster.console")
        return Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, auto_reload=False)

    async def _show(self, page: Page, request: Request) -> Response:
        try:
            return await self._render(
                request, *await page(self._as_user(request), {**request.query_params, **request.path_params})
            )
        except Refusal as refusal:
            return await self._refuse(request, refusal)

    async def _act(self, action: Action, request: Request) -> Response:
        try:
            return _redirect(await action(self._as_user(request), await _form(request) | request.path_params))
        except Refusal as refusal:
            return await self._refuse(request, refusal)

    async def _login(self, request: Request) -> Response:
        if request.method != "POST":
            return await self._render(request, "login.html", {})
        form: Json = {}
        try:
            form = await _form(request)
            token = await (self._issuer or self._as_user(request)).log_in(_credentials(form))
        except (Refusal, ApiError) as refusal:
            return await self._render(request, "login.html", {"error": str(refusal), "form": form}, refusal.status)
        return _with_cookie(request, _redirect(""), _TOKEN, token)

    async def _logout(self, request: Request) -> Response:
        try:
            await _form(request)
            await (self._issuer or self._as_user(request)).log_out(request.cookies.get(_TOKEN, ""))
        except (Refusal, ApiError) as refusal:  # The cookie stays, so that it can be tried again.
            return await self._refuse(request, Refusal(refusal.status, f"You are still logged in. {refusal}"))
        response = _redirect("/login")
        response.delete_cookie(_TOKEN, "/console")
        return response

    def _as_user(self, request: Request) -> Api:
        return Api(self._api, request, request.cookies.get(_TOKEN, ""))

    async def _refuse(self, request: Request, refusal: Refusal) -> Response:
        if refusal.status == 401:
            return _redirect("/login")
        return await self._render(request, "refusal.html", {"message": str(refusal)}, refusal.status)

    async def _render(self, request: Request, template: str, values: Json, status: int = 200) -> Response:
        seed = request.cookies.get(_SEED) or secrets.token_hex(16)
        values = values | {"csrf": _csrf(request, seed), "path": request.url.path}
        # On a thread, since a page of a thousand hosts must not hold up their heartbeats.
        text = await asyncio.to_thread(lambda: self._templates.get_template(template).render(values))
        return _with_cookie(request, HTMLResponse(text, status, _HEADERS), _SEED, seed)


def _credentials(form: Json) -> Json:
    name, project, domain = (form.get(key, "").strip() for key in ("user", "project", "domain"))
    within = {"domain": {"name": domain or "Default"}}
    user = {"name": name, "password": form.get("password", "")} | within
    identity = {"methods": ["password"], "password": {"user": user}}
    return {"auth": {"identity": identity, "scope": {"project": {"name": project or name} | within}}}


def _csrf(request: Request, seed: str) -> str:
    return hashlib.sha256(f"{seed} {request.cookies.get(_TOKEN, '')}".encode()).hexdigest()


async def _form(request: Request) -> Json:
    content = b""
    async for chunk in request.stream():
        if len(content := content + chunk) > _LONGEST_FORM:
            raise Refusal(413, "That form is too large.")
    form, seed = dict(parse_qsl(content.decode(errors="replace"))), request.cookies.get(_SEED)
    if not seed or not hmac.compare_digest(form.get("csrf", "").encode(), _csrf(request, seed).encode()):
        raise Refusal(403, "That form did not come from this console, or is out of date. Load the page again.")
    return form


def _redirect(path: str) -> Response:
    return RedirectResponse(f"/console{path}", 303, _HEADERS)


def _with_cookie(request: Request, response: Response, name: str, value: str) -> Response:
    response.set_cookie(
        name, value, path="/console", secure=request.url.scheme == "https", httponly=True, samesite="strict"
    )
    return response
