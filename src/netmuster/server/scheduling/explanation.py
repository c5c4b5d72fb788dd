"""Why a network, router or pool is where it is, or is nowhere."""

import math
from collections.abc import Sequence

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.extensions.server.work import Work
from netmuster.model.placement import Candidate, Needs
from netmuster.scheduler.placement import eligible
from netmuster.scheduler.rules import reason_to_leave, refusals
from netmuster.server.scheduling.assignments import is_standby_built
from netmuster.server.scheduling.fleet import Fleet
from netmuster.server.store.tables import bindings, ports, troubles, workloads


def explain(tx: Transaction, work: Work, row: Row, needs: Needs) -> Row:
    with tx.elevated():
        wanted = work.replicas(tx.settings) if work.is_due(tx, row) else 0
    fleet = list(Fleet(tx).of(work.agent).values())
    bound = {binding["agent_id"]: binding for binding in tx.find(bindings, resource_id=row["id"])}
    placed = [agent for agent in fleet if agent.id in bound]
    others = [agent for agent in fleet if agent.id not in bound]
    willing = {agent.id for agent in eligible(others, needs)}
    names = {agent.id: agent.host for agent in fleet}
    own_ports = tx.find(ports, work_id=row["id"])

    sentences = (
        [f"It is on {', '.join(agent.host + ('' if agent.alive else ' (not alive)') for agent in placed)}."]
        if placed
        else []
    )
    if len(placed) < wanted:
        missing = f"It has {len(placed)} of {wanted} replicas, and waits" if placed else "It waits"
        sentences.append(f"{missing}: {_obstacle(tx, work, row, needs, others)}.")
    elif not placed:
        sentences.append(f"It has nothing to run yet, and will be placed {work.due}.")
    for agent in placed:
        if reason := reason_to_leave(agent, needs, work.fails_over(tx.settings, row)):
            sentences.append(f"It will leave when another agent is eligible, since {reason}.")
        if standby := names.get(bound[agent.id]["standby_agent_id"]):
            sentences.append(f"{standby} stands by for {agent.host}.")
    if (trouble := tx.first(troubles, id=row["id"])) and trouble["blame"]:
        sentences.append("It fails on every host that has tried it.")
    if placed and needs.zones and needs.zones.isdisjoint(agent.zone for agent in placed):
        sentences.append(f"Its hint for zone {', '.join(sorted(needs.zones))} is not met.")
    return {
        "id": row["id"],
        "resource": work.resource,
        "name": row["name"],
        "summary": " ".join(sentences),
        "replicas_wanted": wanted,
        "placements": [
            _agent(agent)
            | {
                "since": bound[agent.id]["created_at"],
                "reason": bound[agent.id]["reason"],
                "standby": names.get(bound[agent.id]["standby_agent_id"]),
                "standby_built": is_standby_built(tx, bound[agent.id]),
                "problems": sorted(
                    {
                        port["status_description"]
                        for port in own_ports
                        if port["host_id"] == agent.host_id and port["status"] == "ERROR"
                    }
                ),
            }
            for agent in placed
        ],
        "other_agents": [_agent(agent) | {"refusals": _refusals(agent, needs, willing)} for agent in others],
    }


def _obstacle(tx: Transaction, work: Work, row: Row, needs: Needs, others: Sequence[Candidate]) -> str:
    workload = tx.first(workloads, id=row["id"])
    if workload and (left := (workload["held_until"] or 0) - tx.now) > 0:
        return f"an administrator took it from an agent, so the scheduler leaves it alone for {math.ceil(left)} s more"
    if not others:
        return f"there is no {work.agent.agent_type} to take it"
    if any(not refusals(agent, needs) for agent in others):
        return "the scheduler is about to place it"
    if needs.zones:
        return f"no {work.agent.agent_type} in its hinted zone {' or '.join(sorted(needs.zones))} is eligible"
    return f"no {work.agent.agent_type} is eligible"


def _refusals(agent: Candidate, needs: Needs, willing: set[str]) -> list[str]:
    return [] if agent.id in willing else refusals(agent, needs) or ["its host is degraded, and others are not"]


def _agent(agent: Candidate) -> Row:
    return {
        "agent_id": agent.id,
        "host_id": agent.host_id,
        "host": agent.host,
        "zone": agent.zone,
        "alive": agent.alive,
        "load": agent.load,
    }
