"""What a pool's host is told, and what it reports back."""

from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from netmuster.extensions import AgentKind, Value

LBAAS_AGENT = AgentKind("Loadbalancer agent", "netmuster-lbaas-agent", "lbaas_process_on_host_agent")
PORT_OWNER = "neutron:LOADBALANCER"
PROVIDER = "haproxy"

Count = Annotated[int, Meta(ge=0)]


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

    def on_top_of(self, earlier: "Traffic") -> "Traffic":
        return Traffic(
            self.run,
            self.bytes_in + earlier.bytes_in,
            self.bytes_out + earlier.bytes_out,
            self.total_connections + earlier.total_connections,
            self.active_connections,
        )

    def since(self, earlier: "Traffic") -> "Traffic":
        return Traffic(
            self.run,
            self.bytes_in - earlier.bytes_in,
            self.bytes_out - earlier.bytes_out,
            self.total_connections - earlier.total_connections,
            self.active_connections,
        )
