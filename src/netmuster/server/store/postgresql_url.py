"""Reads a URL of PostgreSQL's as libpq does, which lets it name several hosts."""

import re
from urllib.parse import unquote

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from netmuster.model.errors import NetmusterError

_DEFAULTS = {
    "connect_timeout": "2",
    "tcp_user_timeout": "3000",
    "keepalives_idle": "2",
    "keepalives_interval": "1",
}
_FREE_TEXT = "password", "sslpassword", "options", "application_name"
_AROUND_HOSTS = re.compile(r"([\w+]+://(?:[^:/]*(?::[^@]*)?@)?)([^/?]*)(.*)", re.DOTALL)
_HOST = re.compile(r"(?:\[([^\]]+)\]|([^:\[\]]*))(?::(\d*))?")
_FORM = "A database is named as postgresql://USER:PASSWORD@HOST:PORT,HOST:PORT/NAME?KEY=VALUE&KEY=VALUE."


def parse(text: str) -> URL:
    """Its hosts and their ports are in the query, separated by commas."""
    try:
        if not (around := _AROUND_HOSTS.fullmatch(text)):
            raise ArgumentError
        url = make_url(around[1] + around[3])
    except (ArgumentError, ValueError):
        raise NetmusterError("A database is named as sqlite:///PATH or postgresql://USER:PASSWORD@HOST/NAME.") from None
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise NetmusterError(f"There is no support for {url.get_backend_name()}. Use sqlite or postgresql.")
    # Errors name the other parts, so none of them may hold a piece of the password.
    parts = around[2], url.database, *(it for key, it in url.query.items() if key not in _FREE_TEXT), *url.query
    is_cut_short = url.password and text.partition("://")[2].partition(":")[2].count("@") > 1
    if is_cut_short or re.search(r"[;=]", url.username or "") or any(re.search(r"\w=|&", str(it)) for it in parts):
        raise NetmusterError(f"{_FORM} Write any other @ as %40.")
    hosts, ports = _hosts_and_ports(around[2], url)
    query = _DEFAULTS | ({"target_session_attrs": "read-write"} if len(hosts) > 1 else {}) | dict(url.query)
    query |= {"host": ",".join(hosts), "port": ",".join(ports)}
    return url.set(drivername="postgresql+psycopg", query={key: it for key, it in query.items() if it})


def _hosts_and_ports(before_name: str, url: URL) -> tuple[list[str], list[str]]:
    given = {key: ",".join(values).split(",") for key, values in url.normalized_query.items()}
    # In the query an IPv6 address has no brackets.
    named = [f"[{it}]" if it.count(":") > 1 and it[0] != "[" else it for it in given.get("host", ())]
    found = [_HOST.fullmatch(each) for each in named or before_name.split(",")]
    hosts = [unquote(it[1] or it[2]) for it in found if it]
    ports = given.get("port") or [it[3] or "" for it in found if it]
    if named and not any(ports) and (beside := _HOST.fullmatch(before_name)):
        ports = [beside[3] or ""]
    if not all(found) or len(ports) not in (1, len(hosts)) or not all(re.fullmatch(r"[0-9]{0,5}", it) for it in ports):
        raise NetmusterError(f"{_FORM} A port is a number, and there is one for each host or one for all.")
    return hosts, ports * (len(hosts) // len(ports))
