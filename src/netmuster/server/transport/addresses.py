"""Where the server listens, and the URLs by which clients and hosts can reach it."""

import ipaddress
import re
import socket
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

import psutil

from netmuster.model.errors import NetmusterError


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True, slots=True)
class Listener:
    socket: socket.socket
    name: str  # As the operator gave it.

    @classmethod
    def bind(cls, address: str) -> Self:
        """It does not listen yet. So a server that is still loading refuses hosts, rather than let them pile up."""
        match = re.fullmatch(r"\[?([^/]*?(?:[^/:]|::))\]?:([0-9]{1,5})", address)
        if not match or int(match[2]) > 65535:
            raise NetmusterError(f"--bind takes HOST:PORT, such as 0.0.0.0:9696, not {address!r}.")
        host, family = match[1], socket.AF_INET6 if ":" in match[1] else socket.AF_INET
        try:
            bound = socket.socket(family)
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
            if family == socket.AF_INET6:
                bound.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, True)
            bound.bind((host, int(match[2])))
        except (OSError, TypeError) as error:
            raise NetmusterError(f"Cannot listen on {address}: {error}.") from None
        return cls(bound, host)

    @classmethod
    def inherit(cls, descriptor: int) -> Self:
        try:
            inherited = socket.socket(fileno=descriptor)
        except (OSError, ValueError):
            raise NetmusterError(f"--listen-fd {descriptor} is not a socket that this process was given.") from None
        return cls(inherited, inherited.getsockname()[0])

    def listen(self) -> None:
        try:
            self.socket.listen()
        except OSError as error:  # Another was bound there too, and has listened first.
            raise NetmusterError(f"Cannot listen on {self.urls()[0]}: {error}.") from None

    @property
    def encrypted(self) -> bool:
        return not is_loopback(self.socket.getsockname()[0])

    def urls(self) -> list[str]:
        address, port = self.socket.getsockname()[:2]
        hosts = [self.name]
        if ipaddress.ip_address(address).is_unspecified:
            own = [
                each.address
                for nic in psutil.net_if_addrs().values()
                for each in nic
                if each.family == self.socket.family
            ]
            hosts = sorted((host for host in own if "%" not in host), key=is_loopback)
        scheme = "https" if self.encrypted else "http"
        return [f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}" for host in hosts]


@dataclass(frozen=True, slots=True)
class Addresses:
    listeners: Sequence[Listener]
    advertised: str | None = None

    def __post_init__(self) -> None:
        for url, count in Counter(url for listener in self.listeners for url in set(listener.urls())).items():
            if count > 1:
                raise NetmusterError(f"--bind names {urlsplit(url).netloc} twice.")
        if self.advertised and not re.fullmatch(
            r"https?://([A-Za-z0-9.-]+|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?", self.advertised
        ):
            raise NetmusterError(
                f"--advertise takes a URL such as https://net.example.com:9696, not {self.advertised!r}."
            )
        if self.advertised and self.advertised.startswith("http:") and not self._is_clear(self.advertised):
            raise NetmusterError(f"--advertise {self.advertised} must be https: only loopback is served in the clear.")

    def _is_clear(self, url: str) -> bool:
        return is_loopback(_host(url)) and not all(listener.encrypted for listener in self.listeners)

    @property
    def own(self) -> list[str]:
        return [url for listener in self.listeners for url in listener.urls()]

    @property
    def for_clients(self) -> str:
        """Loopback if it is served in the clear, since clouds.yaml is read on this machine first."""
        return next((url for url in self.own if url.startswith("http:")), self.advertised or self.own[0])

    @property
    def for_hosts(self) -> tuple[str, ...]:
        return (self.advertised,) if self.advertised else self._direct

    @property
    def origin(self) -> str:
        """Tells servers apart that advertise the same address, as behind a load balancer."""
        return f"{self._direct[0]} on {socket.gethostname()}"

    @property
    def _direct(self) -> tuple[str, ...]:
        return tuple([url for url in self.own if not is_loopback(_host(url))] or self.own)

    @property
    def certified_names(self) -> set[str]:
        return {"localhost", socket.gethostname(), *map(_host, [*self.own, *self.for_hosts])}


def _host(url: str) -> str:
    return urlsplit(url).hostname or ""
