"""Logging in, the cookies that remember it, and the check that a form is the console's own."""

import base64
import hashlib
import hmac
import re
from typing import Literal, Protocol
from urllib.parse import parse_qsl

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from netmuster.console.api import Json, Refusal
from netmuster.model.errors import ApiError

TOKEN, VIEWER, SEED = "netmuster_token", "netmuster_viewer", "netmuster_seed"
_LONGEST_FORM = 16384
_HALF_KEY = 32
_OWN_PAGE = re.compile(r"/console(/(?!log(in|out))[\w/-]*)?(\?[!-~]*)?", re.ASCII)


class Issuer(Protocol):
    """Of tokens."""

    async def log_in(self, body: object) -> tuple[str, Json]: ...

    async def log_out(self, token: str) -> None: ...


class Viewer(msgspec.Struct, frozen=True):
    """Who is logged in. It only chooses what to ask and which tabs to show: the API goes by the token alone."""

    user: str
    project: str
    project_id: str
    is_admin: bool
    is_member: bool  # A reader is not.
    is_reader: bool = True  # A user with only the `service` role is not.

    @classmethod
    def of(cls, request: Request) -> "Viewer | None":
        try:
            return msgspec.json.decode(base64.urlsafe_b64decode(request.cookies.get(VIEWER, "") + "=="), type=cls)
        except (ValueError, msgspec.MsgspecError):
            return None

    @property
    def cookie(self) -> str:
        return base64.urlsafe_b64encode(msgspec.json.encode(self)).decode().rstrip("=")


async def log_in(issuer: Issuer, form: Json) -> tuple[str, Viewer]:
    """With no project named, it is the user's default one, or else the one that has the user's name."""
    name, project, domain = (form.get(key, "").strip() for key in ("user", "project", "domain"))
    within = {"domain": {"name": domain or "Default"}}
    user = {"name": name, "password": form.get("password", "")} | within
    auth: Json = {"identity": {"methods": ["password"], "password": {"user": user}}}
    scope = {"scope": {"project": {"name": project or name} | within}}
    token, described = await issuer.log_in({"auth": auth | scope if project else auth})
    if "project" not in described:
        try:
            token, described = await issuer.log_in({"auth": auth | scope})
        except (Refusal, ApiError) as refusal:
            if refusal.status != 401:
                raise
            raise Refusal(401, f"{name} has no default project. Name the project to log in to.") from None
    roles, project = {role["name"].lower() for role in described["roles"]}, described["project"]
    is_admin = "admin" in roles
    is_member = is_admin or "member" in roles
    is_reader = is_member or "reader" in roles
    return token, Viewer(described["user"]["name"], project["name"], project["id"], is_admin, is_member, is_reader)


def own_page(address: str) -> str:
    """Where to go after a login. A link from elsewhere must not be able to lead out of the console."""
    return address if _OWN_PAGE.fullmatch(address) else "/console"


def form_key(request: Request, seed: str) -> str:
    """Its first half proves the browser, and its second the login."""
    return _half_key(seed) + _half_key(request.cookies.get(TOKEN, ""))


def _half_key(secret: str) -> str:
    return hashlib.sha256(f"form {secret}".encode()).hexdigest()[:_HALF_KEY]


async def read_form(request: Request, *, of_any_login: bool = False) -> Json:
    """A tab may be older than the login. It may still log in or out, but must not act as somebody else."""
    is_own = _is_from_own_origin(request)
    if is_own is False:
        raise Refusal(403, "That form was sent by a page of another site.")
    content = b""
    async for chunk in request.stream():
        if len(content := content + chunk) > _LONGEST_FORM:
            raise Refusal(413, "That form is too large.")
    form = dict(parse_qsl(content.decode(errors="replace")))
    key = form.get("csrf", "")
    # Tabs that open together each get a seed, and only the last one stays. So the browser's word counts first.
    is_this_browser = is_own or _proves(key[:_HALF_KEY], request.cookies.get(SEED))
    is_this_login = of_any_login or _proves(key[_HALF_KEY:], request.cookies.get(TOKEN, ""))
    if not (is_this_browser and is_this_login):
        raise Refusal(403, "That form did not come from this console, or is out of date. Load the page again.")
    return form


def _proves(half_key: str, secret: str | None) -> bool:
    return secret is not None and hmac.compare_digest(half_key.encode(), _half_key(secret).encode())


def _is_from_own_origin(request: Request) -> bool | None:
    """None if the sender does not say. Another port of this host shares its cookies, and so could choose the seed."""
    if site := request.headers.get("sec-fetch-site"):  # First, since a proxy may have changed `Host`.
        return site in ("same-origin", "none")
    origin = request.headers.get("origin")
    return None if origin is None else origin.partition("://")[2] == request.headers.get("host")


def set_cookie(request: Request, response: Response, name: str, value: str) -> None:
    # A link from another site must bring the seed along, or a new one would void the forms of every open tab.
    samesite: Literal["lax", "strict"] = "lax" if name == SEED else "strict"
    # Behind a proxy that ends TLS, only the form's origin tells that the browser uses it.
    is_secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https://")
    response.set_cookie(name, value, path="/console", secure=is_secure, httponly=True, samesite=samesite)
