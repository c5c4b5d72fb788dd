"""Routes, and the protections that every page gets."""

import asyncio
import secrets
import time
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING
from urllib.parse import quote, urlencode

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Mount, Route, Router
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from netmuster.console import pages, sessions, wording
from netmuster.console.api import Api, Json, Refusal
from netmuster.console.sessions import SEED, TOKEN, VIEWER, Issuer, Viewer
from netmuster.console.visit import Handler, Visit
from netmuster.model.errors import ApiError

if TYPE_CHECKING:
    from jinja2 import Environment

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Console:
    """An ASGI application."""

    def __init__(self, api: ASGIApp, issuer: Issuer | None = None) -> None:
        """`issuer` is for when the API does not issue tokens itself."""
        self._issuer = issuer
        self._api = api
        self._extensions: frozenset[str] = frozenset()  # They change only with a restart.
        self._router = Router(
            [
                Route("/console/login", self._login, methods=["GET", "POST"]),
                Route("/console/logout", self._logout, methods=["POST"]),
                *(
                    Route(f"/console{path}", partial(self._serve, handler), methods=[method])
                    for method, handlers in (("GET", pages.PAGES), ("POST", pages.ACTIONS))
                    for path, handler in handlers.items()
                ),
                Mount("/console/static", _Files(packages=[("netmuster.console", "static")])),
            ]
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._router(scope, receive, send)

    @cached_property
    def _templates(self) -> "Environment":
        from jinja2 import Environment, PackageLoader

        loader = PackageLoader("netmuster.console")
        templates = Environment(loader=loader, autoescape=True, lstrip_blocks=True, auto_reload=False)
        filters = wording.brief, wording.label, wording.noun, wording.page_for, wording.spelled, wording.tone_of
        templates.filters |= {each.__name__: each for each in filters}
        return templates

    async def _serve(self, handler: Handler, request: Request) -> Response:
        api, viewer = self._as_user(request), Viewer.of(request)
        if viewer is None or TOKEN not in request.cookies:
            return _to_the_login(request)
        try:
            _check(request, viewer)
            given = await sessions.read_form(request) if request.method == "POST" else dict(request.query_params)
            given.pop("id", None)  # Only the path says which thing is meant.
            self._extensions = self._extensions or frozenset(it["alias"] for it in await api.get("extensions"))
            outcome = await handler(Visit(api, viewer, self._extensions, given | request.path_params))
        except Refusal as refusal:
            return await self._refuse(request, refusal)
        return _redirect(outcome) if isinstance(outcome, str) else await self._render(request, *outcome)

    async def _login(self, request: Request) -> Response:
        if request.method != "POST":
            return await self._render(request, "login.html", {"form": request.query_params})
        form: Json = {}
        issuer = self._issuer or self._as_user(request)
        try:
            form = await sessions.read_form(request, of_any_login=True)
            token, viewer = await sessions.log_in(issuer, form)
        except (Refusal, ApiError) as refusal:
            return await self._render(request, "login.html", {"error": str(refusal), "form": form}, refusal.status)
        if earlier := request.cookies.get(TOKEN):  # Once its cookie is overwritten, no Log out could end it.
            with suppress(Refusal, ApiError):
                await issuer.log_out(earlier)
        page = sessions.own_page(form.get("next", ""))
        response = _redirect(page if viewer.is_admin or not pages.is_for_admins(page) else "/console")
        sessions.set_cookie(request, response, TOKEN, token)
        sessions.set_cookie(request, response, VIEWER, viewer.cookie)
        return response

    async def _logout(self, request: Request) -> Response:
        try:
            await sessions.read_form(request, of_any_login=True)
            await (self._issuer or self._as_user(request)).log_out(request.cookies.get(TOKEN, ""))
        except (Refusal, ApiError) as refusal:  # The cookie stays, so that it can be tried again.
            return await self._refuse(request, Refusal(refusal.status, f"You are still logged in. {refusal}"))
        response = _redirect("/console/login")
        for name in (TOKEN, VIEWER):
            response.delete_cookie(name, "/console")
        return response

    def _as_user(self, request: Request) -> Api:
        return Api(self._api, request, request.cookies.get(TOKEN, ""))

    async def _refuse(self, request: Request, refusal: Refusal) -> Response:
        if refusal.status == 401:
            return _to_the_login(request)
        missing = request.path_params.get("id", "").strip() if refusal.status == 404 else None
        return await self._render(
            request, "refusal.html", {"message": str(refusal), "missing": missing}, refusal.status
        )

    async def _render(self, request: Request, template: str, values: Json, status: int = 200) -> Response:
        seed, viewer = request.cookies.get(SEED) or secrets.token_hex(16), Viewer.of(request)
        values = values | {
            "csrf": sessions.form_key(request, seed),
            "viewer": viewer,
            "tabs": pages.tabs_of(viewer),
            "query": request.query_params,
            "here": partial(_here, request),
            "is_live": request.method != "POST",
            "now": time.strftime("%H:%M:%S UTC", time.gmtime()),
        }
        # On a thread, since a page of a thousand hosts must not hold up their heartbeats.
        text = await asyncio.to_thread(lambda: self._templates.get_template(template).render(values))
        response = HTMLResponse(text, status, _HEADERS)
        sessions.set_cookie(request, response, SEED, seed)
        return response


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"  # Or an upgraded server's pages would get the old script.
        return response


def _check(request: Request, viewer: Viewer) -> None:
    if not viewer.is_reader:
        raise Refusal(
            403,
            f"You have no role with which to see the project {viewer.project}. "
            "Ask an administrator for the reader or member role, and then log in again.",
        )
    if any(not text.strip() for text in request.path_params.values()):
        raise Refusal(404, "Nothing has a blank id.")


def _here(request: Request, **changes: object) -> str:
    """This page's address, with some keys of its query changed. An empty one is left out."""
    query = urlencode({key: value for key, value in {**request.query_params, **changes}.items() if value})
    return quote(request.scope["path"]) + (query and f"?{query}")


def _to_the_login(request: Request) -> Response:
    """It leads back to this page, or to the one whose button was pressed."""
    origin = str(request.base_url).rstrip("/")
    page = request.headers.get("referer", "").removeprefix(origin) if request.method == "POST" else _here(request)
    query = {"next": page} if sessions.own_page(page) != "/console" else {}
    if request.method == "POST":
        query["ended"] = "action"
    elif TOKEN in request.cookies:
        query["ended"] = "page"
    return _redirect(f"/console/login?{urlencode(query)}".rstrip("?"))


def _redirect(path: str) -> Response:
    return RedirectResponse(path, 303, _HEADERS)
