"""The addresses of the fleet's own machines. A port on a physical network that had one would draw their traffic."""

import socket
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlsplit

import psutil


def of_this_server(urls: Iterable[str]) -> list[str]:
    """Its machine's, and those that its URLs stand for, such as a load balancer's."""
    nics = psutil.net_if_addrs().values()
    found = {each.address for nic in nics for each in nic if each.family in (socket.AF_INET, socket.AF_INET6)}
    for url in urls:
        with suppress(OSError):  # The name may be known only where the hosts are.
            found.update(str(place[0]) for *_, place in socket.getaddrinfo(urlsplit(url).hostname, None))
    return sorted(found)
