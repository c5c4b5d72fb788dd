import pytest

from netmuster.model.placement import Candidate, Needs
from netmuster.scheduler.placement import Demand, place
from netmuster.scheduler.rules import HARD_RULES, refusals


def agent(name, **changes):
    usual = {"zone": "east", "enabled": True, "alive": True, "member": True, "load": 0}
    return Candidate(name, name, name, **usual | {"physical_networks": frozenset({"public"})} | changes)


def chosen(fleet, replicas=1, **demand):
    return [choice.agent.id for choice in place(Demand(replicas, Needs(), **demand), fleet)]


@pytest.mark.parametrize(
    ("flaw", "reason", "binds_administrators"),
    [
        ({"member": False}, "not a member", True),
        ({"physical_networks": frozenset()}, "public", True),
        ({"enabled": False}, "disabled", False),
        ({"alive": False}, "not alive", False),
        ({"zone": "west"}, "ask for east", False),
    ],
)
def test_each_rule_says_why_it_refuses(flaw, reason, binds_administrators):
    needs, flawed = Needs(frozenset({"public"}), frozenset({"east"})), agent("a", **flaw)

    (refusal,) = refusals(flawed, needs)
    (choice,) = place(Demand(2, needs), [flawed, agent("b", load=9)])

    assert reason in refusal
    assert bool(refusals(flawed, needs, HARD_RULES)) == binds_administrators
    assert (choice.agent.id, choice.reason) == ("b", "it was the only eligible agent")


def test_the_least_loaded_wins_whatever_the_order_of_the_fleet():
    fleet = [agent("a", load=2), agent("b", load=1), agent("c", load=1)]

    assert chosen(fleet, 3) == chosen(fleet[::-1], 3) == ["b", "c", "a"]


def test_replicas_spread_over_zones_before_load_counts():
    fleet = [agent("a"), agent("b"), agent("c", zone="west", load=9)]

    assert chosen(fleet, 2) == ["a", "c"]
    assert chosen(fleet, 2, placed_on=frozenset("b")) == ["c"]


def test_nothing_is_chosen_when_nothing_is_missing_or_nobody_is_there():
    assert chosen([agent("a"), agent("b", alive=False)], placed_on=frozenset("b")) == chosen([]) == []


def test_the_agent_that_work_was_taken_from_is_the_last_resort():
    assert chosen([agent("a"), agent("b", load=9)], 2, shunned="a") == ["b", "a"]
