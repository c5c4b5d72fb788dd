"""Listeners."""

from ipaddress import ip_network
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field
from sqlalchemy import select

from netmuster.extensions.server import (
    REQUIRED,
    Attribute,
    Conflict,
    Filter,
    Row,
    Status,
    Transaction,
    fixed,
    grouped,
)
from netmuster.extensions.server.values import Uuid
from netmuster.services.lbaas.model import counted
from netmuster.services.octavia.server.fields import (
    COMMON,
    DESCRIPTION,
    NAME,
    PortNumber,
    Reference,
    except_for,
    nested,
    number,
    optional,
    parts,
    unbuilt,
)
from netmuster.services.octavia.server.l7 import Policies, delete_policy
from netmuster.services.octavia.server.nested_pools import NestedPool, make_pools
from netmuster.services.octavia.server.parts import Part, check_own_pool, references
from netmuster.services.octavia.server.queries import by_balancer
from netmuster.services.octavia.server.tables import listeners, loadbalancers, policies

_POLICIES = select(policies.c.listener_id, policies.c.id).order_by(policies.c.position)
_TIMEOUTS = {"client_data": 50_000, "member_connect": 5000, "member_data": 50_000, "tcp_inspect": 0}
_LONGEST = 24 * 86_400_000  # Milliseconds. haproxy counts them in 31 bits.
_TLS_KEYS = (
    *("default_tls_container_ref", "client_ca_tls_container_ref", "client_crl_container_ref"),
    *("tls_ciphers", "tls_versions", "alpn_protocols", "hsts_max_age"),
)


def _cidr(text: str) -> str:
    """As it is spelled, since clients compare it with what they sent."""
    if "%" in text:
        raise ValueError(f"'{text}' is not a valid CIDR")
    ip_network(text, strict=False)
    return text


def _as_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


_Protocol = Annotated[
    Literal["TCP", "HTTP", "HTTPS", "TERMINATED_HTTPS", "UDP", "SCTP", "PROMETHEUS"],
    except_for("TERMINATED_HTTPS", "UDP", "SCTP", "PROMETHEUS"),
]
_Headers = dict[
    Literal["X-Forwarded-For", "X-Forwarded-Port", "X-Forwarded-Proto"],
    Annotated[Literal["true", "True", "TRUE", "false", "False", "FALSE"], BeforeValidator(_as_text)],
]
_Cidrs = Annotated[
    list[Annotated[str, Field(max_length=49), AfterValidator(_cidr)]],
    Field(max_length=1000),
    AfterValidator(lambda cidrs: cidrs or None),
]
_NestedPolicy = nested("Policy", [*Policies.attributes, fixed("redirect_pool", NestedPool | None)], "listener_id")


class Listeners(Part):
    name = "listener"
    table = listeners
    whole = ("loadbalancer", "loadbalancer_id")
    attributes = (
        *COMMON,
        NAME,
        DESCRIPTION,
        fixed("loadbalancer_id", Uuid, REQUIRED),
        fixed("protocol", _Protocol, REQUIRED),
        fixed("protocol_port", PortNumber, REQUIRED),
        optional("default_pool_id", Uuid, None),
        fixed("default_pool", NestedPool | None),
        optional("connection_limit", number(-1, 2**31 - 1), -1),
        *(optional(f"timeout_{name}", number(0, _LONGEST), usual) for name, usual in _TIMEOUTS.items()),
        optional("insert_headers", _Headers, {}, recorded=True),
        optional("allowed_cidrs", _Cidrs, None, recorded=True),
        parts("l7policies", _NestedPolicy),
        Attribute("loadbalancers", list[Reference]),
        *map(unbuilt, _TLS_KEYS),
        unbuilt("sni_container_refs", []),
        unbuilt("client_authentication", "NONE"),
        unbuilt("hsts_include_subdomains", False),
        unbuilt("hsts_preload", False),
    )
    filters: ClassVar[dict[str, Filter]] = by_balancer(listeners.c.loadbalancer_id)

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        held = grouped(tx, _POLICIES, [row["id"] for row in rows])
        for row in rows:
            row["l7policies"], row["loadbalancers"] = references(held[row["id"]]), references([row["loadbalancer_id"]])

    def add(self, tx: Transaction, values: Row) -> Row:
        balancer_id, port = values["loadbalancer_id"], values["protocol_port"]
        if other := tx.first(listeners, loadbalancer_id=balancer_id, protocol_port=port):
            raise Conflict(f"Listener {other['id']} of this load balancer is already on port {port}.")
        make_pools(tx, balancer_id, (), [values])
        check_own_pool(tx, balancer_id, values["default_pool_id"])
        listener = tx.insert(listeners, values | {"traffic": {}, "earlier_traffic": {}})
        for policy in values.get("l7policies", ()):
            policy.pop("redirect_pool", None)  # It may have been null.
            tx.create(Policies.name, policy | {"listener_id": listener["id"]})
        return listener

    def revised(self, tx: Transaction, row: Row, changes: Row) -> Row:
        check_own_pool(tx, row["loadbalancer_id"], changes.get("default_pool_id"))
        return changes

    def discard(self, tx: Transaction, row: Row) -> None:
        for policy in tx.find(policies, listener_id=row["id"]):
            delete_policy(tx, policy)
        tx.delete(listeners, row)

    def take_status(self, tx: Transaction, host_id: str, status: Status) -> None:
        """Only its traffic. Its statuses follow from its load balancer's."""
        row = tx.first(listeners, id=status.id)
        if row and tx.find(loadbalancers, id=row["loadbalancer_id"], host_id=host_id):
            tx.note(listeners, row["id"], **counted(row, status.data))
