"""Pools."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field
from sqlalchemy import ColumnElement, select

from netmuster.extensions.server import (
    REQUIRED,
    Attribute,
    Conflict,
    Filter,
    InvalidInput,
    Row,
    Transaction,
    fixed,
    grouped,
    writable,
)
from netmuster.extensions.server.values import Body, Uuid
from netmuster.services.octavia.server.fields import (
    COMMON,
    DESCRIPTION,
    NAME,
    Reference,
    Token,
    except_for,
    nested,
    parts,
    unbuilt,
    unsupported,
)
from netmuster.services.octavia.server.members import NestedMember
from netmuster.services.octavia.server.monitors import Monitors
from netmuster.services.octavia.server.parts import Part, delete_all, references
from netmuster.services.octavia.server.queries import by_balancer
from netmuster.services.octavia.server.tables import listeners, members, monitors, policies, pools

_PERSISTENCE = "session_persistence"
_TLS_KEYS = "tls_container_ref", "ca_tls_container_ref", "crl_container_ref", "tls_ciphers", "tls_versions"
_MEMBERS = select(members.c.pool_id, members.c.id).order_by(members.c.created_at, members.c.id)
_MONITORS = select(monitors.c.pool_id, monitors.c.id)
_LISTENERS = select(listeners.c.default_pool_id, listeners.c.id).order_by(listeners.c.id)
_BY_POLICIES = select(policies.c.redirect_pool_id, policies.c.listener_id).order_by(policies.c.listener_id)
_Protocol = Annotated[Literal["TCP", "HTTP", "HTTPS", "PROXY", "PROXYV2", "UDP", "SCTP"], except_for("UDP", "SCTP")]


class SessionPersistence(Body):
    type: Literal["SOURCE_IP", "HTTP_COOKIE", "APP_COOKIE"] | None = None
    cookie_name: Token | None = None
    persistence_timeout: int | None = None
    persistence_granularity: Annotated[str, Field(max_length=45)] | None = None


def _of_listeners(ids: list[str]) -> ColumnElement[bool]:
    default = select(listeners.c.default_pool_id).where(listeners.c.id.in_(ids))
    return pools.c.id.in_(default.union(select(policies.c.redirect_pool_id).where(policies.c.listener_id.in_(ids))))


class Pools(Part):
    name, json_name = "loadbalancer_pool", "pool"
    table = pools
    whole = ("loadbalancer", "loadbalancer_id")
    attributes = (
        *COMMON,
        NAME,
        DESCRIPTION,
        fixed("loadbalancer_id", Uuid | None),
        fixed("listener_id", Uuid | None),
        fixed("protocol", _Protocol, REQUIRED),
        writable("lb_algorithm", Literal["ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP", "SOURCE_IP_PORT"], REQUIRED),
        writable(_PERSISTENCE, SessionPersistence | None, None, recorded=True),
        parts("members", NestedMember),
        fixed("healthmonitor", nested("Monitor", Monitors.attributes, "pool_id") | None),
        Attribute("healthmonitor_id", str | None),
        Attribute("loadbalancers", list[Reference]),
        Attribute("listeners", list[Reference]),
        unbuilt("tls_enabled", False),
        *map(unbuilt, (*_TLS_KEYS, "alpn_protocols")),
    )
    filters: ClassVar[dict[str, Filter]] = {**by_balancer(pools.c.loadbalancer_id), "listener_id": _of_listeners}

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        ids = [row["id"] for row in rows]
        held, watching, default, chosen = (
            grouped(tx, it, ids) for it in (_MEMBERS, _MONITORS, _LISTENERS, _BY_POLICIES)
        )
        for row in rows:
            row["members"] = references(held[id := row["id"]])
            row["healthmonitor_id"] = next(iter(watching[id]), None)
            row["listeners"] = references([*default[id], *chosen[id]])
            row["loadbalancers"] = references([row["loadbalancer_id"]])

    def balancer_id(self, tx: Transaction, given: Row) -> str:
        if not given.get("listener_id"):
            if not given.get("loadbalancer_id"):
                raise InvalidInput("A pool needs a loadbalancer_id or a listener_id.")
            return super().balancer_id(tx, given)
        id: str = tx.load("listener", given["listener_id"])["loadbalancer_id"]
        if given.get("loadbalancer_id") not in (None, id):
            raise InvalidInput(f"Listener {given['listener_id']} belongs to another load balancer.")
        return id

    def add(self, tx: Transaction, values: Row) -> Row:
        pool = tx.insert(pools, values | {_PERSISTENCE: _persistence(values)})
        if listener := values.get("listener_id") and tx.get(listeners, values["listener_id"]):
            if listener["default_pool_id"]:
                raise Conflict(f"Listener {listener['id']} already has the default pool {listener['default_pool_id']}.")
            tx.change("listener", listener["id"], {"default_pool_id": pool["id"]})
        for member in values.get("members", ()):
            tx.create("loadbalancer_member", member | {"pool_id": pool["id"]})
        if monitor := values.get("healthmonitor"):
            tx.create("healthmonitor", monitor | {"pool_id": pool["id"]})
        return pool

    def revised(self, tx: Transaction, row: Row, changes: Row) -> Row:
        if (given := changes.get(_PERSISTENCE)) and "type" not in given:  # Only the cookie's name changes.
            changes = changes | {_PERSISTENCE: (row[_PERSISTENCE] or {}) | given}
        return changes | {_PERSISTENCE: _persistence(row | changes)}

    def discard(self, tx: Transaction, row: Row) -> None:
        if policy := tx.first(policies, redirect_pool_id=row["id"]):
            raise Conflict(f"Pool {row['id']} is in use by L7 policy {policy['id']}.")
        for listener in tx.find(listeners, default_pool_id=row["id"]):
            tx.change("listener", listener["id"], {"default_pool_id": None})
        for table in members, monitors:
            delete_all(tx, table, pool_id=row["id"])
        tx.delete(pools, row)


def _persistence(pool: Row) -> Row | None:
    given = {key: value for key, value in (pool[_PERSISTENCE] or {}).items() if value}
    if for_udp := given.keys() - {"type", "cookie_name"}:
        raise unsupported(min(for_udp))
    if ("cookie_name" in given) != (given.get("type") == "APP_COOKIE"):
        raise InvalidInput("cookie_name is needed for APP_COOKIE persistence, and allowed for no other type.")
    if given.get("type", "").endswith("COOKIE") and pool["protocol"] in ("TCP", "HTTPS"):
        raise InvalidInput(f"Cookies cannot be seen in {pool['protocol']} traffic. Use SOURCE_IP persistence.")
    return dict.fromkeys(SessionPersistence.model_fields) | given if given else None
