"""`/status` and `/stats`."""

from netmuster.extensions.server import Access, Call, Route, Row
from netmuster.services.lbaas.model import total
from netmuster.services.octavia.server.tables import listeners
from netmuster.services.octavia.server.tree import Tree

_TOTALS = ("bytes_in", "bytes_out", "total_connections", "request_errors")


def _status_tree(call: Call) -> Row:
    tree = Tree(call.tx, call.tx.load("loadbalancer", call.path["id"]))

    def of_pool(pool: Row) -> Row:
        members = [_node(each, "name", "address", "protocol_port") for each in tree.members_of[pool["id"]]]
        monitor = tree.monitor_of.get(pool["id"])
        watching = {"health_monitor": _node(monitor, "name", "type")} if monitor else {}
        return _node(pool, "name") | {"members": members} | watching

    def of_policy(policy: Row) -> Row:
        return _node(policy, "name", "action") | {"rules": [_node(it, "type") for it in tree.rules_of[policy["id"]]]}

    def of_listener(it: Row) -> Row:
        policies = list(map(of_policy, tree.policies_of[it["id"]]))
        return _node(it, "name") | {"pools": list(map(of_pool, tree.pools_of(it))), "l7policies": policies}

    whole = _node(tree.balancer, "name") | {"listeners": list(map(of_listener, tree.listeners))}
    return {"statuses": {"loadbalancer": whole}}


def _node(row: Row, *keys: str) -> Row:
    return {key: row[key] for key in ("id", *keys, "provisioning_status", "operating_status")}


def _of_balancer(call: Call) -> Row:
    return _stats(call.tx.find(listeners, loadbalancer_id=call.tx.load("loadbalancer", call.path["id"])["id"]))


def _of_listener(call: Call) -> Row:
    return _stats([call.tx.load("listener", call.path["id"])])


def _stats(rows: list[Row]) -> Row:
    """A listener that is not served gets no report, and has its last count of open connections still."""
    active = sum(total(row).active_connections for row in rows if row["operating_status"] != "OFFLINE")
    return {
        "stats": {key: sum(getattr(total(row), key) for row in rows) for key in _TOTALS}
        | {"active_connections": active}
    }


ROUTES = (
    Route("GET", "/lbaas/loadbalancers/{id}/status", _status_tree, Access.READER, "Show the statuses of all its parts"),
    Route("GET", "/lbaas/loadbalancers/{id}/statuses", _status_tree, Access.READER, "The same, by its older name"),
    Route("GET", "/lbaas/loadbalancers/{id}/stats", _of_balancer, Access.READER, "Show a loadbalancer's traffic"),
    Route("GET", "/lbaas/listeners/{id}/stats", _of_listener, Access.READER, "Show a listener's traffic"),
)
