"""A load balancer's haproxy.cfg. No I/O. Names and descriptions never reach it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import quote

from msgspec.structs import replace

from netmuster.services.lbaas.agent.l7 import policy_lines, quoted
from netmuster.services.lbaas.agent.plan import Balancer
from netmuster.services.lbaas.model import Backend, Check, Frontend, Handling, Member

CONTROL_SOCKET, STATE_FILE = "control.sock", "members.state"
_METHODS = {
    "ROUND_ROBIN": "roundrobin",
    "LEAST_CONNECTIONS": "leastconn",
    "SOURCE_IP": "source",
    "SOURCE_IP_PORT": "hash src,concat(:,sess.port)",
}
_HEADERS = {
    "X-Forwarded-For": "http-request add-header X-Forwarded-For %[src]",
    "X-Forwarded-Port": "http-request set-header X-Forwarded-Port %[dst_port]",
    "X-Forwarded-Proto": "http-request set-header X-Forwarded-Proto http",
}
_PROXY = {None: "", 1: " send-proxy", 2: " send-proxy-v2"}
_NOBODY = 65534
_MOST_ID = 2**31 - 1
_SESSIONS, _FEWEST_SESSIONS = 100_000, 10_000  # Remembered by all of its pools together, and by each.


@dataclass(frozen=True, slots=True)
class Configuration:
    text: str
    frontends: Collection[str]
    checked: Collection[str]  # The backends that check their members.


def configuration(balancer: Balancer, folder: Path, is_rootless: bool) -> Configuration:
    """Timeouts toward members are a listener's in the API, and a backend's in haproxy. So a pool has a backend for each
    way in which it is called. The first has its id for a name, and checks members and remembers sessions for all."""
    ways = {it.id: dict[Handling, str]() for it in balancer.backends}
    for frontend in balancer.frontends:
        for id in frontend.backend_ids:
            ways[id].setdefault(frontend.handling, f"{id}.{len(ways[id])}" if ways[id] else id)
    # A standby reaches no member, and would take over with all of them marked as failed.
    checked = {it.id for it in balancer.backends if it.checks and not balancer.is_standby}
    sticky = sum(it.persistence in ("SOURCE_IP", "APP_COOKIE") for it in balancer.backends)
    sessions = max(_SESSIONS // (sticky or 1), _FEWEST_SESSIONS)

    sections = {
        "global": [
            *([] if is_rootless else [f"uid {_NOBODY}", f"gid {_NOBODY}"]),
            "nbthread 1",
            "fd-hard-limit 131072",
            "max-spread-checks 1s",
            f"stats socket {folder / CONTROL_SOCKET} mode 600 level admin expose-fd listeners",
            f"server-state-file {folder / STATE_FILE}",
        ],
        "defaults": ["retries 3", "option redispatch 1", "load-server-state-from-file global"],
    }
    for frontend in balancer.frontends:
        names = {id: ways[id][frontend.handling] for id in frontend.backend_ids}
        sections |= _listener(frontend, balancer, names.__getitem__)
    for it in balancer.backends:
        for handling, name in ways[it.id].items():
            is_first, is_checked = name == it.id, it.id in checked
            sections[f"backend {name}"] = [
                *_balancing(it, handling),
                *_persistence(it, sessions if is_first else None),
                *(_checks(it.checks, balancer.addresses[0]) if is_first and is_checked else ()),
                *_servers(it, partial(_watching, None if is_first else it.id) if is_checked else lambda _: ""),
            ]
    text = "\n".join(f"{name}\n" + "".join(f"    {line}\n" for line in lines) for name, lines in sections.items())
    return Configuration(text, [it.id for it in balancer.frontends], checked)


def _listener(it: Frontend, balancer: Balancer, backend_name: Callable[[str], str]) -> dict[str, list[str]]:
    """An idle HTTP connection brings a replaced process one more request, as to close it would race with that request.
    The process hands it on to the newest, which knows today's members and policies. It enters there by a frontend of
    its own, so that it is not counted twice."""
    listening, serving = _listening(it, balancer.addresses), list(_serving(it, balancer, backend_name))
    onward, sections = list[str](), {f"frontend {it.id}.handed-on": [f"bind abns@{it.id} accept-proxy", *serving]}
    if it.handling.is_http:
        onward = ["http-request allow if { stopping }", f"use_backend {it.id}.onward if {{ stopping }}"]
        patience = _timeouts(replace(it.handling, data_timeout=0))  # The newest process keeps the time.
        sections[f"backend {it.id}.onward"] = ["mode http", *patience, f"server newest abns@{it.id} send-proxy-v2"]
    return {f"frontend {it.id}": [*listening, *onward, *serving]} | sections


def _listening(it: Frontend, addresses: Sequence[str]) -> Iterator[str]:
    yield from (f"bind {_endpoint(address, it.port)}" for address in addresses)
    if it.connection_limit > 0:
        yield f"maxconn {it.connection_limit}"
    elif it.connection_limit == 0:  # To haproxy, 0 means no limit.
        yield "tcp-request connection reject"


def _serving(it: Frontend, balancer: Balancer, backend_name: Callable[[str], str]) -> Iterator[str]:
    yield from (_mode(it.handling), f"timeout client {it.client_timeout}", "option contstats")
    if any(each.method == "SOURCE_IP_PORT" for each in balancer.backends):
        yield "tcp-request session set-var(sess.port) src_port"
    if it.inspect_delay:
        yield f"tcp-request inspect-delay {it.inspect_delay}"
    if it.handling.is_http:
        yield "option idle-close-on-response"
        if balancer.has_left:  # The reload for this has every client told to connect anew, with its next response.
            yield "option httpclose"
    yield from (_HEADERS[name] for name in it.headers)
    yield from policy_lines(it.policies, backend_name)
    if it.backend_id:
        yield f"default_backend {backend_name(it.backend_id)}"


def _balancing(it: Backend, handling: Handling) -> Iterator[str]:
    yield from (_mode(handling), f"balance {_METHODS[it.method]}", "option allbackups")
    if it.method.startswith("SOURCE_IP"):
        yield "hash-type consistent sdbm avalanche"  # So that one member's leaving moves only its own clients.
    yield from _timeouts(handling)


def _timeouts(handling: Handling) -> Iterator[str]:
    yield from (f"timeout connect {handling.connect_timeout}", f"timeout server {handling.data_timeout}")
    if handling.tunnel_timeout:
        yield f"timeout tunnel {handling.tunnel_timeout}"


def _persistence(it: Backend, sessions: int | None) -> Iterator[str]:
    """The pool's first backend holds that many sessions."""
    if it.persistence == "HTTP_COOKIE":
        yield "cookie SRV insert indirect nocache"
    elif it.persistence and sessions:
        kind = "ipv6" if it.persistence == "SOURCE_IP" else "string len 40"
        yield f"stick-table type {kind} size {sessions} expire 3h"
    if it.persistence == "SOURCE_IP":
        yield f"stick on src table {it.id}"
    elif it.persistence == "APP_COOKIE":
        yield f"stick store-response {quoted(f'res.cook({it.cookie_name}),sha1,hex')} table {it.id}"
        yield f"stick match {quoted(f'req.cook({it.cookie_name}),sha1,hex')} table {it.id}"


def _checks(checks: Sequence[Check], vip: str) -> Iterator[str]:
    """haproxy runs one check for a member, so several become its steps, at the strictest of their times."""
    delay, timeout = max(min(each.delay for each in checks), 1), max(min(each.timeout for each in checks), 1)
    rise, fall = max(each.rise for each in checks), min(each.fall for each in checks)
    yield from (f"default-server check inter {delay}s fall {fall} rise {rise} verify none", f"timeout check {timeout}s")
    if any(each.type == "TLS-HELLO" for each in checks):
        yield from ("option tcp-check", "tcp-check connect default ssl")
    if requests := [each for each in checks if each.type.startswith("HTTP")]:
        yield "option httpchk"
    for each in requests:
        named = f" sni {each.domain_name}" if each.domain_name else ""
        secured = f" ssl{named}" if each.type == "HTTPS" else ""
        host = each.domain_name or (f"[{vip}]" if ":" in vip else vip)
        path = quote(str(each.url_path), "/?&=%:@!$()*+,;")
        yield f"http-check connect default{secured}"
        version = f" ver HTTP/1.1 hdr Host {host}" if each.is_http_1_1 else ""
        yield f"http-check send meth {each.http_method} uri '{path}'{version}"
        yield f"http-check expect status {str(each.expected_codes).replace(' ', '')}"


def _watching(first_backend: str | None, member: Member) -> str:
    if first_backend:
        return f" track {first_backend}/{member.id}"
    if not (member.check_address or member.check_port):
        return ""
    port = member.check_port or member.port
    return f" addr {_endpoint(member.check_address or member.address, port)} port {port}"


def _servers(it: Backend, watching: Callable[[Member], str]) -> Iterator[str]:
    taken = set[int]()
    for member in it.members:
        # The hash ring is built from these numbers, which by default follow the order of the lines.
        number = int(member.id.replace("-", ""), 16) % _MOST_ID + 1
        while number in taken:  # haproxy would not start.
            number = number % _MOST_ID + 1
        taken.add(number)
        options = f"id {number} weight {member.weight}{_PROXY[it.proxy_version]}{watching(member)}"
        if member.is_backup:  # Its clients go back when the others do.
            options += " backup non-stick"
        elif it.persistence == "HTTP_COOKIE":
            options += f" cookie {member.id}"
        yield f"server {member.id} {_endpoint(member.address, member.port)} {options}"


def _mode(handling: Handling) -> str:
    return "mode http" if handling.is_http else "mode tcp"


def _endpoint(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
