"""Load balancers as scheduled work: where they go, what their hosts are told, and moving one by hand."""

from collections.abc import Iterator

from netmuster.extensions.server import (
    Access,
    Call,
    Conflict,
    Item,
    Needs,
    Publisher,
    Route,
    Row,
    Settings,
    Transaction,
    Work,
    ports_of,
    work_topic,
)
from netmuster.services.lbaas.model import LBAAS_AGENT, OCTAVIA, LoadBalancer, may_fail_over
from netmuster.services.octavia.server import statuses
from netmuster.services.octavia.server.design import design
from netmuster.services.octavia.server.tables import loadbalancers
from netmuster.services.octavia.server.tree import Tree


class BalancerWork(Work):
    resource = "loadbalancer"
    agent = LBAAS_AGENT
    hosted_path = "agent-loadbalancers"
    hosts_path = "loadbalancer-hosting-agent"

    def may_fail_over(self, settings: Settings) -> bool:
        return may_fail_over(settings)

    def needs(self, tx: Transaction, row: Row) -> Needs:
        networks = (tx.load("network", port["network_id"]) for port in ports_of(tx, row["id"]))
        physical = frozenset(filter(None, (each["provider:physical_network"] for each in networks)))
        return Needs(physical, extensions=frozenset([OCTAVIA]))

    def after_placement(self, tx: Transaction, row: Row, bindings: list[Row]) -> None:
        if not bindings:
            reason = "No agent hosts it. An administrator's `netmuster explain` says why."
            statuses.await_host(tx, row["id"], host_id=None, status="DOWN", status_description=reason)
        elif (host_id := bindings[0]["host_id"]) != row["host_id"]:
            statuses.await_host(tx, row["id"], host_id=host_id, status_description=None, findings={})


def _publish(tx: Transaction, row: Row) -> Iterator[Item]:
    """It need not follow the parts' tables, as any change there that matters gives this row a new epoch."""
    yield Item(work_topic(row["id"]), design(Tree(tx, row)))


def _fail_over(call: Call) -> None:
    """A planned move, which keeps its connections."""
    tx, id = call.tx, call.load_to_change("loadbalancer")["id"]
    if not (standby := next((each["standby_host_id"] for each in tx.registry.scheduler.bindings(tx, id)), None)):
        raise Conflict(f"Load balancer {id} has no standby. `netmuster explain {id}` says why.")
    tx.create("relocation", {"kind": "move", "resource_id": id, "host_id": standby})


PUBLISHER = Publisher(LoadBalancer.kind, loadbalancers, _publish, take_status=statuses.take_status)
FAILOVER = Route(
    "PUT", "/lbaas/loadbalancers/{id}/failover", _fail_over, Access.ADMIN, "Move a loadbalancer to its standby", 202
)
