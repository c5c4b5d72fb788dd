"""Reads a guest's request. It is never passed on as it came: a new one is written from the few parts that are kept."""

import asyncio
import re
from collections.abc import Mapping
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import unquote

LONGEST_HEAD, LONGEST_BODY = 8192, 65536

_FIRST_LINE = re.compile(r"([A-Z]+) (/[!-~]*) HTTP/1\.[01]")
_HEADER = re.compile(r"([A-Za-z0-9_-]+):[ \t]*([ -~]*?)[ \t]*")
_METHODS = {"GET", "HEAD", "POST", "PUT"}
_KEPT = ("accept", "content-type", "user-agent")


class Refusal(Exception):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        head = f"HTTP/1.0 {status.value} {status.phrase}\r\nContent-Type: text/plain\r\n"
        self.reply = f"{head}Content-Length: {len(reason) + 1}\r\n\r\n{reason}\n".encode()


class Request(NamedTuple):
    method: str
    target: str
    headers: Mapping[str, str]
    body: bytes

    def encode(self, ours: Mapping[str, str]) -> bytes:
        """As HTTP/1.0, so that the connection carries one reply, which any client can read."""
        length = {"Content-Length": str(len(self.body))} if self.method in ("POST", "PUT") else {}
        lines = (f"{name}: {value}\r\n" for name, value in {**self.headers, **length, **ours}.items())
        return f"{self.method} {self.target} HTTP/1.0\r\n{''.join(lines)}\r\n".encode() + self.body


async def read_request(guest: asyncio.StreamReader) -> Request:
    first, *lines = await _read_head(guest)
    if not (asked := _FIRST_LINE.fullmatch(first)) or ".." in re.split(r"[/\\?;]", unquote(asked[2])):
        raise Refusal(HTTPStatus.BAD_REQUEST, "The request must be HTTP/1 for a plain path, such as /openstack.")
    if (method := asked[1]) not in _METHODS:
        raise Refusal(HTTPStatus.METHOD_NOT_ALLOWED, f"The methods are {', '.join(sorted(_METHODS))}.")
    headers = {header[1].lower(): header[2] for header in map(_HEADER.fullmatch, lines) if header}
    length = headers.get("content-length", "0")
    if "transfer-encoding" in headers or not length.isdigit():
        raise Refusal(HTTPStatus.LENGTH_REQUIRED, "A body needs a Content-Length.")
    if len(length) > 9 or int(length) > LONGEST_BODY:
        raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"A body may have at most {LONGEST_BODY} bytes.")
    body = await guest.readexactly(int(length)) if method in ("POST", "PUT") else b""
    return Request(method, asked[2], {name.title(): headers[name] for name in _KEPT if name in headers}, body)


async def _read_head(guest: asyncio.StreamReader) -> list[str]:
    lines, room = list[str](), LONGEST_HEAD
    try:
        while line := (await guest.readuntil(b"\n")).rstrip(b"\r\n"):
            lines.append(line.decode("latin-1"))
            if (room := room - len(line)) < 0:
                break
        else:
            return lines or [""]
    except asyncio.LimitOverrunError:
        pass
    raise Refusal(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, f"Its head may have at most {LONGEST_HEAD} bytes.")
