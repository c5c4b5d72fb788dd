"""Keeps requests for this machine away from the proxy that the environment names. They are sent in the clear."""

import socket
from functools import lru_cache
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from requests import PreparedRequest, Response, Session
from requests.adapters import BaseAdapter
from requests.utils import select_proxy


class _DirectToLoopback(BaseAdapter):
    def __init__(self, adapter: BaseAdapter) -> None:
        self._adapter = adapter

    def send(self, request: PreparedRequest, *arguments: Any, **options: Any) -> Response:
        url = request.url or ""
        if select_proxy(url, options.get("proxies")) and _is_loopback(urlsplit(url).hostname or ""):
            options["proxies"] = {}
        return self._adapter.send(request, *arguments, **options)

    def close(self) -> None:
        self._adapter.close()


def keep_loopback_direct(session: Session) -> None:
    """Request by request, since a catalog or a redirect may lead to loopback or away from it."""
    for prefix, adapter in list(session.adapters.items()):
        session.mount(prefix, _DirectToLoopback(adapter))


@lru_cache(64)
def _is_loopback(host: str) -> bool:
    try:
        found = [ip_address(place[0]) for *_, place in socket.getaddrinfo(host, None)]
    except (OSError, ValueError):
        return False  # Perhaps only the proxy knows the name.
    return all(it.is_loopback or it.is_unspecified for it in (getattr(it, "ipv4_mapped", None) or it for it in found))
