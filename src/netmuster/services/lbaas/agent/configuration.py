"""The text of a pool's haproxy.cfg. No I/O. Names and descriptions never reach it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from netmuster.services.lbaas.agent.plan import Balancer
from netmuster.services.lbaas.model import Monitor, Vip

CONTROL_SOCKET, STATE_FILE = "control.sock", "members.state"
_METHODS = {"ROUND_ROBIN": "roundrobin", "LEAST_CONNECTIONS": "leastconn", "SOURCE_IP": "source"}
_NOBODY = 65534
_MOST_ID = 2**31 - 1


def configuration(balancer: Balancer, folder: Path, is_rootless: bool) -> str:
    assert balancer.vip
    account = [] if is_rootless else [f"uid {_NOBODY}", f"gid {_NOBODY}"]
    sections = {
        "global": [
            *account,
            "nbthread 1",
            "fd-hard-limit 131072",
            f"stats socket {folder / CONTROL_SOCKET} mode 600 level admin expose-fd listeners",
            f"server-state-file {folder / STATE_FILE}",
        ],
        "defaults": list(_defaults(balancer.pool.protocol, balancer.has_left)),
        "frontend vip": list(_frontend(balancer.vip)),
        "backend pool": list(_backend(balancer, balancer.vip)),
    }
    return "\n".join(f"{name}\n" + "".join(f"    {line}\n" for line in lines) for name, lines in sections.items())


def _defaults(protocol: str, has_left: bool) -> Iterator[str]:
    yield from ("retries 3", "option redispatch 1", "timeout connect 5s", "load-server-state-from-file global")
    if protocol == "HTTP":
        yield from ("mode http", "option forwardfor", "timeout client 1m", "timeout server 1m", "timeout tunnel 1h")
        # Closing an idle connection at a reload would race with the client's next request.
        yield "option idle-close-on-response"
        if has_left:  # The reload for this has every client told to connect anew, with its next response.
            yield "option httpclose"
    else:
        yield from ("mode tcp", "timeout client 1h", "timeout server 1h")


def _frontend(vip: Vip) -> Iterator[str]:
    yield f"bind {_endpoint(vip.address, vip.protocol_port)}"
    yield from ("default_backend pool", "option contstats")
    if vip.connection_limit > 0:
        yield f"maxconn {vip.connection_limit}"
    elif vip.connection_limit == 0:  # To haproxy, 0 means no limit.
        yield "tcp-request connection reject"


def _backend(balancer: Balancer, vip: Vip) -> Iterator[str]:
    yield f"balance {_METHODS[balancer.pool.method]}"
    if balancer.pool.method == "SOURCE_IP":
        yield "hash-type consistent sdbm avalanche"  # So that one member's leaving moves only its own clients.
    yield from _persistence(vip)
    yield from _checks(balancer.checks)
    taken = set[int]()
    for member in balancer.members:
        if member.up:
            cookie = f" cookie {member.id}" if vip.persistence == "HTTP_COOKIE" else ""
            # The hash ring is built from these numbers, which by default follow the order of the lines.
            number = int(member.id.replace("-", ""), 16) % _MOST_ID + 1
            while number in taken:  # haproxy would not start.
                number = number % _MOST_ID + 1
            taken.add(number)
            endpoint = _endpoint(member.address, member.protocol_port)
            yield f"server {member.id} {endpoint} id {number} weight {member.weight}{cookie}"


def _persistence(vip: Vip) -> Iterator[str]:
    match vip.persistence:
        case "SOURCE_IP":
            yield from ("stick-table type ipv6 size 100k expire 3h", "stick on src")
        case "HTTP_COOKIE":
            yield "cookie SRV insert indirect nocache"
        case "APP_COOKIE":
            yield "stick-table type string len 40 size 100k expire 3h"
            yield f"stick store-response res.cook({vip.cookie_name}),sha1,hex"
            yield f"stick match req.cook({vip.cookie_name}),sha1,hex"


def _checks(monitors: Sequence[Monitor]) -> Iterator[str]:
    """haproxy runs one check for a member, so several monitors become its steps, at the strictest of their times."""
    if not monitors:
        return
    delay, timeout = max(min(each.delay for each in monitors), 1), max(min(each.timeout for each in monitors), 1)
    yield f"default-server check inter {delay}s fall {min(each.max_retries for each in monitors)} rise 2"
    yield f"timeout check {timeout}s"
    if requests := [each for each in monitors if each.type.startswith("HTTP")]:
        yield "option httpchk"
    for each in requests:
        yield "http-check connect ssl" if each.type == "HTTPS" else "http-check connect"
        yield f"http-check send meth {each.http_method.upper()} uri '{quote(each.url_path, '/?&=%:@!$()*+,;')}'"
        yield f"http-check expect status {each.expected_codes.replace(' ', '')}"
    if any(each.type == "HTTPS" for each in monitors):
        yield "default-server verify none"


def _endpoint(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
