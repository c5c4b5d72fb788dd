"""Health monitors. A pool has one at most."""

from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from netmuster.extensions.server import (
    REQUIRED,
    Attribute,
    Conflict,
    Filter,
    InvalidInput,
    Row,
    Transaction,
    fixed,
    writable,
)
from netmuster.extensions.server.values import Text, Uuid
from netmuster.services.lbaas.model import checked_codes, checked_domain, checked_http_version
from netmuster.services.octavia.server.fields import COMMON, NAME, Reference, except_for, number, optional
from netmuster.services.octavia.server.parts import Part, references
from netmuster.services.octavia.server.tables import monitors

_OF_HTTP = {"http_method": "GET", "url_path": "/", "expected_codes": "200", "http_version": 1.0, "domain_name": None}


_Type = Annotated[
    Literal["PING", "TCP", "TLS-HELLO", "HTTP", "HTTPS", "UDP-CONNECT", "SCTP"], except_for("UDP-CONNECT", "SCTP")
]
_Method = Literal["GET", "HEAD", "POST", "PUT", "DELETE", "TRACE", "OPTIONS", "CONNECT", "PATCH"]
_Codes = Annotated[str, Field(max_length=64), AfterValidator(checked_codes), BeforeValidator(str)]


class Monitors(Part):
    name = "healthmonitor"
    noun = "health monitor"
    table = monitors
    whole = ("loadbalancer_pool", "pool_id")
    attributes = (
        *COMMON,
        NAME,
        fixed("pool_id", Uuid, REQUIRED),
        fixed("type", _Type, REQUIRED),
        writable("delay", number(0, 86400), REQUIRED),
        writable("timeout", number(0, 86400), REQUIRED),
        writable("max_retries", number(1, 10), REQUIRED),
        optional("max_retries_down", number(1, 10), 3),
        optional("http_method", _Method, None),
        optional("url_path", Annotated[Text, Field(pattern="^/")], None),
        optional("expected_codes", _Codes, None, recorded=True),
        optional("http_version", Annotated[float, AfterValidator(checked_http_version)], None),
        optional("domain_name", Annotated[Text, AfterValidator(checked_domain)], None, recorded=True),
        Attribute("pools", list[Reference]),
    )
    filters: ClassVar[dict[str, Filter]] = {
        "http_version": lambda texts: monitors.c.http_version.in_([it for it in (1.0, 1.1) if str(it) in texts])
    }

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        for row in rows:
            row["pools"] = references([row["pool_id"]])

    def add(self, tx: Transaction, values: Row) -> Row:
        if other := tx.first(monitors, pool_id=values["pool_id"]):
            raise Conflict(f"Pool {values['pool_id']} already has the health monitor {other['id']}.")
        return tx.insert(monitors, values | _request(values))

    def revised(self, tx: Transaction, row: Row, changes: Row) -> Row:
        return changes | _request(row | changes)


def _request(monitor: Row) -> Row:
    """What an HTTP monitor sends and expects, with the defaults."""
    given = {key: monitor[key] for key in _OF_HTTP if monitor[key] is not None}
    if not monitor["type"].startswith("HTTP"):
        if given:
            raise InvalidInput(f"A monitor of type {monitor['type']} takes no {min(given)}.")
        return {}
    if "domain_name" in given and given.get("http_version") != 1.1:
        raise InvalidInput("domain_name needs http_version 1.1.")
    return _OF_HTTP | given
