"""Work whose plugin is switched off or gone. Nothing can say what it needs, so it stays put while it can."""

from sqlalchemy import bindparam, func, select

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.server.networks import port_binding
from netmuster.server.store import events
from netmuster.server.store.tables import agents, bindings, nsdb_hosts, ports, tunnel_zone_hosts, workloads

CAUSE = "its service plugin is switched off"

_IN_FLEET = (
    select(agents.c.id)
    .join(tunnel_zone_hosts, tunnel_zone_hosts.c.host_id == agents.c.host_id)
    .where(agents.c.id == bindparam("agent"), ~agents.c.deleted)
)


def is_dormant(tx: Transaction, id: str) -> bool:
    return any(each["resource"] not in tx.registry.scheduler.work for each in tx.find(workloads, id=id))


def review(tx: Transaction, workload: Row) -> None:
    """Takes it from agents that have left the fleet. It then waits, to be looked at when its plugin is back."""
    id = workload["id"]
    for binding in tx.find(bindings, resource_id=id):
        own_ports = tx.find(ports, work_id=id, host_id=binding["host_id"])
        if not tx.rows(_IN_FLEET, agent=binding["agent_id"]):
            tx.delete(bindings, binding)
            for port in own_ports:
                port_binding.back(tx, port_binding.move(tx, port, None), None)
            why = f"its agent is gone and {CAUSE}"
            events.record_move(tx, workload["resource"], {"id": id, "name": ""}, binding["host_id"], None, why)
        elif binding["standby_agent_id"] and not tx.rows(_IN_FLEET, agent=binding["standby_agent_id"]):
            tx.update(bindings, binding, {"standby_agent_id": None, "standby_host_id": None})
            for port in own_ports:
                port_binding.back(tx, port, None)
    tx.note(workloads, id, waiting=True, urgent=False, retry_at=None)


def warnings(tx: Transaction) -> list[str]:
    counts = select(workloads.c.resource, func.count()).group_by(workloads.c.resource)
    return [
        f"Each {resource} stays where it is, even if its host fails, since {CAUSE}. There are {count}."
        for resource, count in sorted(tx.execute(counts).all())
        if resource not in tx.registry.scheduler.work
    ]


def explain(tx: Transaction, workload: Row) -> Row:
    hosts = [tx.get(nsdb_hosts, each["host_id"])["name"] for each in tx.find(bindings, resource_id=workload["id"])]
    return {
        "id": workload["id"],
        "resource": workload["resource"],
        "name": "",
        "summary": f"It is on {', '.join(sorted(hosts)) or 'no host'}, and is not scheduled, since {CAUSE}.",
        "replicas_wanted": 0,
        "placements": [],
        "other_agents": [],
    }
