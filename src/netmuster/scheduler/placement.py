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


def place(demand: Demand, fleet: Sequence[Candidate]) -> list[Choice]:
    """Spread replicas over zones first, then by load. Returns fewer than are missing when agents run out."""
    replicas_in = Counter(agent.zone for agent in fleet if agent.id in demand.placed_on)
    eligible = [agent for agent in fleet if agent.id not in demand.placed_on and not refusals(agent, demand.needs)]

    def rank(agent: Candidate) -> tuple[bool, int, int, str]:
        return agent.id == demand.shunned, replicas_in[agent.zone], agent.load, agent.host

    choices: list[Choice] = []
    while eligible and len(demand.placed_on) + len(choices) < demand.replicas:
        best = min(eligible, key=rank)
        choices.append(Choice(best, _reason(best, eligible, demand)))
        eligible.remove(best)
        replicas_in[best.zone] += 1
    return choices


def _reason(best: Candidate, eligible: Sequence[Candidate], demand: Demand) -> str:
    if len(eligible) == 1:
        return "it was the only eligible agent"
    lighter = [agent for agent in eligible if agent.load < best.load]
    if not lighter:
        return f"it was the least loaded of {len(eligible)} eligible agents"
    if all(agent.id == demand.shunned for agent in lighter):
        return "it was the least loaded, but for the agent that an administrator took this from"
    return f"it was the least loaded in the zones with the fewest replicas, such as {best.zone}"
