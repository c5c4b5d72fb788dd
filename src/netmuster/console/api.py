"""Calls the API inside this process, as one user, so that the console has no rights of its own."""

from typing import Any
from urllib.parse import quote, unquote, urlencode

import msgspec
from starlette.requests import Request
from starlette.types import ASGIApp, Message

Json = dict[str, Any]

OCTAVIA = ("load-balancer", "v2", "lbaas")


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, application: ASGIApp, request: Request, token: str) -> None:
        self._application = application
        self._scope = request.scope
        self._headers = [(b"host", request.headers.get("host", "").encode()), (b"x-auth-token", token.encode())]

    async def get(self, *path: str, **query: object) -> Any:
        """The reply's first value, for a path under /v2.0."""
        return await self.send("GET", path, None, query)

    async def if_served(self, *path: str, **query: object) -> Any:
        """Like `get`, for a whole path. None if there is no such route, as when a plugin is switched off."""
        try:
            document, _ = await self._call("GET", path, None, query)
        except Refusal as refusal:
            if refusal.status == 404:
                return None
            raise
        return next(iter(document.values()))

    async def load_balancers(self, **query: object) -> list[Json]:
        """With their `operating_status` as `status`."""
        found = await self.if_served(*OCTAVIA, "loadbalancers", **query)
        return [each | {"status": each["operating_status"]} for each in found or ()]

    async def send(self, method: str, path: tuple[str, ...], body: object, query: Json | None = None) -> Any:
        document, _ = await self._call(method, ("v2.0", *path), body, query or {})
        return next(iter(document.values())) if document else None

    async def log_in(self, body: object) -> tuple[str, Json]:
        document, headers = await self._call("POST", ("v3", "auth", "tokens"), body, {})
        return headers[b"x-subject-token"].decode(), document["token"]

    async def log_out(self, token: str) -> None:
        try:
            await self._call("DELETE", ("v3", "auth", "tokens"), None, {}, (b"x-subject-token", token.encode()))
        except Refusal as refusal:
            if refusal.status not in (401, 404):  # Those mean that it has ended already.
                raise

    async def _call(
        self, method: str, path: tuple[str, ...], body: object, query: Json, *headers: tuple[bytes, bytes]
    ) -> tuple[Any, dict[bytes, bytes]]:
        raw_path = "".join(f"/{_segment(part)}" for part in path)
        target = {
            "path": unquote(raw_path),
            "raw_path": raw_path.encode(),
            "query_string": urlencode(query, True).encode(),
        }
        messages: list[Message] = []

        async def receive() -> Message:
            return {"type": "http.request", "body": msgspec.json.encode(body) if body else b""}

        async def send(message: Message) -> None:
            messages.append(message)

        scope = {**self._scope, **target, "method": method, "headers": [*self._headers, *headers]}
        await self._application(scope, receive, send)
        start, *parts = messages
        document = msgspec.json.decode(b"".join(part["body"] for part in parts) or b"null")
        if start["status"] >= 400:
            raise Refusal(start["status"], document.get("faultstring") or next(iter(document.values()))["message"])
        return document, dict(start["headers"])


def _segment(text: str) -> str:
    """It stays one whole part of the path. The API would drop a blank one, or a bare `.json`, from the end."""
    if not text.strip("."):
        raise Refusal(404, "Nothing has such an id.")
    return quote(text, safe="").replace(".", "%2E")
