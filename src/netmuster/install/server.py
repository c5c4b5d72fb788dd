"""Makes this machine a server."""

import http.client
import ssl
from collections.abc import Iterator
from contextlib import closing, suppress
from ipaddress import ip_address
from pathlib import Path

import psutil

from netmuster.install import settings, system

UNIT = "netmuster-server.service"
_CLOUDS = Path("/var/lib/netmuster/server/clouds.yaml")


def install(timeout: float) -> Iterator[str]:
    system.require_root_and_systemd()
    settings.ensure(settings.SETTINGS)
    yield from system.put_in_place(f"systemd/system/{UNIT}")
    system.stop(UNIT)
    port = system.start(UNIT, _ready_port, "be ready", timeout)
    yield f"The server is ready on port {port}, and starts at each boot."
    if _CLOUDS.exists():
        yield f"To use it: export OS_CLIENT_CONFIG_FILE={_CLOUDS} OS_CLOUD=netmuster"


def _ready_port(pid: int) -> int | None:
    """The process says where it listens, since the operator may have changed the unit's --bind."""
    with suppress(psutil.Error):
        for each in psutil.Process(pid).net_connections("tcp"):
            if each.status == psutil.CONN_LISTEN and _is_ready(*each.laddr):
                return each.laddr.port
    return None


def _is_ready(address: str, port: int) -> bool:
    unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # It is our own process, and is told nothing.
    unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    connection = http.client.HTTPConnection(host, port, timeout=5)
    if not ip_address(address).is_loopback:
        connection = http.client.HTTPSConnection(host, port, timeout=5, context=unverified)
    with suppress(OSError, http.client.HTTPException), closing(connection):
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    return False
