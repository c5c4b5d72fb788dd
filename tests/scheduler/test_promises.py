"""Relocations over seeded fleets, wave by wave, with the standbys shifting in between."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from netmuster.model.placement import Needs
from netmuster.scheduler.assignments import Assignment
from netmuster.scheduler.moves import Movable, Promise, plan_drain, plan_rebalance
from tests.scheduler.test_placement import agent


class World:
    def __init__(self, seed):
        self.dice = dice = random.Random(seed)
        zones = "xyz"[: dice.randint(1, 3)]
        self.agents = {
            name: agent(
                name, zone=dice.choice(zones), physical_networks=frozenset(dice.sample("pq", dice.randint(1, 2)))
            )
            for name in "abcdefg"[: dice.randint(3, 7)]
        }
        self.owners, self.needs, crowded = {}, {}, list(self.agents)[: dice.randint(2, 5)]
        for n in range(dice.randint(1, 25)):
            self.needs[f"r{n}"] = Needs(
                frozenset(dice.choice(["", "", "p", "q"])), frozenset(dice.choice(["", "", *zones]))
            )
            for replica, owner in enumerate(dice.sample(crowded, min(dice.choice([1, 1, 2, 3]), len(crowded)))):
                self.owners[f"r{n}/{replica}"] = owner

    @property
    def fleet(self):
        loads = Counter(self.owners.values())
        return [replace(each, load=loads[each.id]) for each in self.agents.values()]

    def holders(self, resource):
        return {owner for id, owner in self.owners.items() if id.startswith(f"{resource}/")}

    def movable(self, id):
        resource, owner = id.partition("/")[0], self.owners[id]
        standby = self.dice.choice([None, *sorted(self.agents.keys() - self.holders(resource))])
        siblings = frozenset(self.holders(resource) - {owner})
        return Movable(resource, Assignment(id, owner, standby), self.needs[resource], siblings)

    def plan(self, drained, promise):
        work = [self.movable(id) for id, owner in self.owners.items() if drained in (None, owner)]
        moves = (plan_drain if drained else plan_rebalance)(work, self.fleet, promise.kept(work, self.fleet))
        return [move for move in moves if move.target], Promise.of(moves, self.fleet)

    def carry_out(self, drained, promise):
        """Any of a plan's moves may come first, as when others are passed over."""
        made, at_once = [], self.dice.choice([1, 2, 3, 10, 100])
        if drained:
            self.agents[drained] = replace(self.agents[drained], enabled=False)
        for _ in range(200):
            moves, promise = self.plan(drained, promise)
            if not moves:
                return sorted(made)
            for move in self.dice.sample(moves, min(at_once, len(moves))):
                assert move.target.id not in self.holders(move.what.resource_id)
                self.owners[move.what.assignment.id] = move.target.id
                made += routes([move])
        raise AssertionError("It does not end.")


def routes(moves):
    return sorted((move.what.assignment.id, move.what.assignment.owner, move.target.id) for move in moves)


@pytest.mark.parametrize("drained", ["a", None], ids=["drain", "rebalance"])
def test_the_moves_that_are_made_are_those_of_the_preview(drained):
    moved = 0
    for seed in range(200):
        world = World(seed)
        previewed, promise = world.plan(drained, Promise())

        assert world.carry_out(drained, promise) == routes(previewed), f"seed {seed}"
        moved += len(previewed)
    assert moved > 500


def test_a_target_that_is_lost_changes_only_the_moves_that_went_to_it():
    for seed in range(50):
        world = World(seed)
        previewed, promise = world.plan("a", Promise())
        world.agents["b"] = replace(world.agents["b"], alive=False)

        made = world.carry_out("a", promise)

        assert {each for each in routes(previewed) if each[2] != "b"} <= set(made), f"seed {seed}"
        assert all(target != "b" for *_, target in made), f"seed {seed}"


def test_an_agent_that_joins_gets_its_share_of_what_is_left():
    work = [Movable(str(n), Assignment(str(n), "a"), Needs()) for n in range(4)]
    fleet = [agent("a", enabled=False, load=4), agent("b")]
    promise = Promise.of(plan_drain(work, fleet), fleet)
    fleet.append(agent("c"))

    assert [move.target.id for move in plan_drain(work, fleet, promise.kept(work, fleet))] == list("bcbc")
