"""What a load balancer's host is told, and what it reports back.

Octavia's API publishes one `LoadBalancer` for each. LBaaS v1 publishes a pool's parts, of which the host makes one.
"""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct, convert
from msgspec.structs import asdict, replace

from netmuster.extensions import AgentKind, Settings, Value
from netmuster.services.lbaas.settings import LbaasSettings

LBAAS_AGENT = AgentKind("Loadbalancer agent", "netmuster-lbaas-agent", "lbaas_process_on_host_agent")
PORT_OWNER = "neutron:LOADBALANCER"
PROVIDER = "haproxy"
VIP_OWNER, MEMBER_SIDE_OWNER = "Octavia", "Octavia:members"  # Of a `LoadBalancer`'s ports.
OCTAVIA = "octavia"  # Among the extensions of an agent that can run one, and that knows `Http11`.

Count = Annotated[int, Meta(ge=0)]


class Member(Struct, frozen=True, omit_defaults=True):
    id: str
    address: str
    port: int
    weight: int
    is_backup: bool = False
    subnet_id: str | None = None  # The one that it is called from. None: the VIP's.
    check_address: str | None = None
    check_port: int | None = None


class Check(Struct, frozen=True):
    type: Literal["PING", "TCP", "TLS-HELLO", "HTTP", "HTTPS"]
    delay: int  # In seconds, as is the timeout.
    timeout: int
    rise: int
    fall: int
    http_method: str | None
    url_path: str | None
    expected_codes: str | None
    is_http_1_1: bool = False
    domain_name: str | None = None


class Backend(Struct, frozen=True):
    """A pool that a listener leads to, with those of its members that are enabled."""

    id: str
    method: Literal["ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP", "SOURCE_IP_PORT"]
    members: tuple[Member, ...]
    checks: tuple[Check, ...]
    persistence: Literal["SOURCE_IP", "HTTP_COOKIE", "APP_COOKIE"] | None
    cookie_name: str | None
    proxy_version: Literal[1, 2] | None = None  # Of the PROXY protocol.


class Match(Struct, frozen=True):
    """An L7 rule."""

    type: Literal["HOST_NAME", "PATH", "FILE_TYPE", "HEADER", "COOKIE"]
    compare_type: Literal["EQUAL_TO", "STARTS_WITH", "ENDS_WITH", "CONTAINS", "REGEX"]
    key: str | None
    value: str
    invert: bool


class Policy(Struct, frozen=True):
    action: Literal["REJECT", "REDIRECT_TO_URL", "REDIRECT_PREFIX", "REDIRECT_TO_POOL"]
    target: str  # A URL, a backend's id, or nothing.
    code: int | None
    matches: tuple[Match, ...]  # At least one.


class Handling(Struct, frozen=True):
    """How a listener has its members called. Timeouts are in milliseconds, and 0 is none."""

    is_http: bool
    connect_timeout: int
    data_timeout: int
    tunnel_timeout: int = 0


class Frontend(Struct, frozen=True):
    """A listener that is enabled."""

    id: str
    port: int
    backend_id: str | None
    connection_limit: int
    client_timeout: int
    handling: Handling
    inspect_delay: int = 0
    headers: tuple[Literal["X-Forwarded-For", "X-Forwarded-Port", "X-Forwarded-Proto"], ...] = ()
    allowed_cidrs: tuple[str, ...] = ()  # None at all: anyone.
    policies: tuple[Policy, ...] = ()

    @property
    def backend_ids(self) -> list[str]:
        chosen = (each.target for each in self.policies if each.action == "REDIRECT_TO_POOL")
        return list(dict.fromkeys(filter(None, (self.backend_id, *chosen))))


class LoadBalancer(Value, frozen=True):
    """One that is disabled has no frontends."""

    kind = "loadbalancer"
    port_id: str  # The VIP's.
    addresses: tuple[str, ...]
    frontends: tuple[Frontend, ...]
    backends: tuple[Backend, ...]
    epoch: int


class Findings(Struct, frozen=True, omit_defaults=True):
    """The data of a `LoadBalancer`'s status. That of each of its listeners is a `Traffic`."""

    failures: dict[str, str] = {}  # By member, why it is out of its pool.
    unchecked: tuple[str, ...] = ()  # Members whose first check since the last change has not ended.
    cut_off: tuple[str, ...] = ()  # Subnets whose members are called from a port that is disabled.
    has_earlier_connections: bool = False  # Some from before a change are still open.


class Pool(Value, frozen=True):
    kind = "pool"
    protocol: str
    method: str
    up: bool
    epoch: int


class Vip(Value, frozen=True):
    kind = "vip"
    pool_id: str
    port_id: str
    address: str
    protocol_port: int
    connection_limit: int
    persistence: str | None
    cookie_name: str | None
    up: bool
    epoch: int


class PoolMember(Value, frozen=True):
    kind = "pool_member"
    reported_as: ClassVar[str] = "member"  # The collection that takes its statuses.
    pool_id: str
    address: str
    protocol_port: int
    weight: int
    up: bool
    epoch: int


class Monitor(Value, frozen=True):
    kind = "health_monitor"
    type: str
    delay: int
    timeout: int
    max_retries: int
    http_method: str
    url_path: str
    expected_codes: str
    up: bool


class Http11(Value, frozen=True):
    """Has the id of a monitor that asks in HTTP/1.1."""

    kind = "health_monitor_http_1_1"
    domain_name: str | None


class Association(Value, frozen=True):
    kind = "pool_monitor"
    pool_id: str
    monitor_id: str
    epoch: int


class Traffic(Struct, frozen=True):
    """Counted since `run` began. A crash or a move starts a new run, from zero."""

    run: str = ""
    bytes_in: Count = 0
    bytes_out: Count = 0
    total_connections: Count = 0
    active_connections: Count = 0
    request_errors: Count = 0

    def on_top_of(self, earlier: "Traffic") -> "Traffic":
        return replace(self, **{key: getattr(self, key) + getattr(earlier, key) for key in _TOTALS})

    def since(self, earlier: "Traffic") -> "Traffic":
        return replace(self, **{key: getattr(self, key) - getattr(earlier, key) for key in _TOTALS})


_TOTALS = ("bytes_in", "bytes_out", "total_connections", "request_errors")


def counted(row: Mapping[str, Any], reported: Mapping[str, Any] | None) -> dict[str, Any]:
    """The columns `traffic`, of the present run, and `earlier_traffic`, after a host's report."""
    if reported is None:  # Nothing runs. It may be the same run that reports next, so its counts stay apart.
        return {"traffic": row["traffic"] | {"active_connections": 0}}
    traffic = convert(reported, Traffic)
    is_new_run = traffic.run != row["traffic"].get("run")
    return {"traffic": asdict(traffic)} | ({"earlier_traffic": asdict(total(row))} if is_new_run else {})


def total(row: Mapping[str, Any]) -> Traffic:
    return Traffic(**row["traffic"]).on_top_of(Traffic(**row["earlier_traffic"]))


def checked_codes(text: str) -> str:
    """A monitor's `expected_codes`."""
    for item in text.split(","):
        bounds = re.fullmatch(r" *([1-5][0-9]{2})(?: *- *([1-5][0-9]{2}))? *", item)
        if not bounds or bounds[1] > (bounds[2] or bounds[1]):
            raise ValueError("expected HTTP statuses, such as 200, 200,202 or 200-204")
    return text


def checked_domain(text: str) -> str:
    if not re.fullmatch(r"(?:[A-Za-z0-9_-]{1,63}\.)*[A-Za-z0-9_-]{1,63}\.?", text):
        raise ValueError(f"'{text}' is not a domain name")
    return text


def checked_http_version(version: float) -> float:
    if version not in (1.0, 1.1):
        raise ValueError("expected 1.0 or 1.1")
    return version


def may_fail_over(settings: Settings) -> bool:
    return settings.section("DEFAULT", LbaasSettings).allow_automatic_lbaas_agent_failover
