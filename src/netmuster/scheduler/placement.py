"""Chooses agents for a resource's missing replicas."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from netmuster.model.placement import Candidate, Needs
from netmuster.scheduler.rules import refusals


@dataclass(frozen=True, slots=True)
class Demand:
    replicas: int
    needs: Needs
    placed_on: frozenset[str] = frozenset()
    shunned: str | None = None  # The agent that an administrator took it from: the last resort.


@dataclass(frozen=True, slots=True)
class Choice:
    agent: Candidate
    reason: str


def eligible(fleet: Sequence[Candidate], needs: Needs) -> list[Candidate]:
    """One with faults is a last resort, and no less: a resource that fails everywhere must not stop all placement."""
    allowed = [agent for agent in fleet if not refusals(agent, needs)]
    return [agent for agent in allowed if not agent.has_faults] or allowed


def place(demand: Demand, fleet: Sequence[Candidate]) -> list[Choice]:
    """Spread replicas over zones first, then by load. Returns fewer than are missing when agents run out."""
    replicas_in = Counter(agent.zone for agent in fleet if agent.id in demand.placed_on)
    free = [agent for agent in fleet if agent.id not in demand.placed_on]

    def rank(agent: Candidate) -> tuple[bool, bool, int, int, str]:
        # Failover needs the server, so work beside it would have none.
        return agent.id == demand.shunned, agent.beside_server, replicas_in[agent.zone], agent.load, agent.host

    choices: list[Choice] = []
    while len(demand.placed_on) + len(choices) < demand.replicas and (options := eligible(free, demand.needs)):
        best = min(options, key=rank)
        choices.append(Choice(best, _reason(best, options, demand)))
        free.remove(best)
        replicas_in[best.zone] += 1
    return choices


def _reason(best: Candidate, options: Sequence[Candidate], demand: Demand) -> str:
    if len(options) == 1:
        return "it was the only eligible agent"
    lighter = [agent for agent in options if agent.load < best.load]
    if not lighter:
        return f"it was the least loaded of {len(options)} eligible agents"
    if all(agent.id == demand.shunned for agent in lighter):
        return "it was the least loaded, but for the agent that an administrator took this from"
    if all(agent.beside_server for agent in lighter):
        return "it was the least loaded, but for the agent on the server's machine"
    return f"it was the least loaded in the zones with the fewest replicas, such as {best.zone}"
