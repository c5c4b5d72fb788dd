"""What a load balancer's hosts are told: the parts of it that are enabled and in use."""

from collections.abc import Iterator
from ipaddress import ip_address
from typing import Any

from netmuster.extensions.server import Row
from netmuster.services.lbaas.model import Backend, Check, Frontend, Handling, LoadBalancer, Match, Member, Policy
from netmuster.services.octavia.server.tree import Tree

_PROXY_VERSIONS: dict[str, Any] = {"PROXY": 1, "PROXYV2": 2}


def design(tree: Tree) -> LoadBalancer:
    it = tree.balancer
    frontends = tuple(_frontend(tree, each) for each in _enabled(tree.listeners if it["admin_state_up"] else []))
    used = {id for each in frontends for id in each.backend_ids}
    backends = tuple(_backend(tree, pool) for pool in tree.pools if pool["id"] in used)
    return LoadBalancer(it["id"], it["vip_port_id"], tree.addresses, frontends, backends, it["epoch"])


def handling(tree: Tree, listener: Row) -> Handling:
    return Handling(tree.speaks_http(listener), listener["timeout_member_connect"], listener["timeout_member_data"])


def _enabled(rows: list[Row]) -> Iterator[Row]:
    return (row for row in rows if row["admin_state_up"])


def _frontend(tree: Tree, it: Row) -> Frontend:
    return Frontend(
        it["id"],
        it["protocol_port"],
        it["default_pool_id"],
        it["connection_limit"],
        it["timeout_client_data"],
        handling(tree, it),
        it["timeout_tcp_inspect"],
        tuple(name for name, value in sorted(it["insert_headers"].items()) if value.lower() == "true"),
        tuple(it["allowed_cidrs"] or ()),
        tuple(_policies(tree, it)),
    )


def _policies(tree: Tree, listener: Row) -> Iterator[Policy]:
    for it in _enabled(tree.policies_of[listener["id"]]):
        keys, rules = ("type", "compare_type", "key", "value", "invert"), _enabled(tree.rules_of[it["id"]])
        if matches := tuple(Match(*(rule[key] for key in keys)) for rule in rules):
            target = it["redirect_pool_id"] or it["redirect_url"] or it["redirect_prefix"] or ""
            yield Policy(it["action"], target, it["redirect_http_code"], matches)


def _backend(tree: Tree, it: Row) -> Backend:
    """One that is disabled has no members, so that its requests fail and do not go to another pool."""
    persistence, monitor = it["session_persistence"] or {}, tree.monitor_of.get(it["id"])
    return Backend(
        it["id"],
        it["lb_algorithm"],
        tuple(map(_member, _enabled(tree.members_of[it["id"]] if it["admin_state_up"] else []))),
        tuple(map(_check, _enabled([monitor] if monitor else []))),
        persistence.get("type"),
        persistence.get("cookie_name"),
        _PROXY_VERSIONS.get(it["protocol"]),
    )


def _member(it: Row) -> Member:
    address, checked_at = (text and str(ip_address(text)) for text in (it["address"], it["monitor_address"]))
    return Member(
        it["id"],
        address,
        it["protocol_port"],
        it["weight"],
        it["backup"],
        it["subnet_id"],
        checked_at,
        it["monitor_port"],
    )


def _check(it: Row) -> Check:
    return Check(
        **{key: it[key] for key in ("type", "delay", "timeout", "http_method", "url_path", "expected_codes")},
        rise=it["max_retries"],
        fall=it["max_retries_down"],
        is_http_1_1=it["http_version"] == 1.1,
        domain_name=it["domain_name"],
    )
