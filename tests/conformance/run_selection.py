"""Each of Tempest's tests is in a group, all of which must pass, or is left out for one stated reason."""

import re

from tests.conformance import selection
from tests.conformance.selection import GROUPS, LEFT_OUT, TARGET, TOTAL, group_of, is_counted


def test_enough_are_run(tempest_tests):
    counted = set(filter(is_counted, tempest_tests))

    assert {*selection.IN_THE_LAB, *selection.WITH_KEYSTONE, *selection.SIMULATED} == set(GROUPS)
    assert len(counted) == TOTAL
    assert len([name for name in counted if group_of(name)]) == TOTAL - sum(it.count for it in LEFT_OUT) >= TARGET


def test_each_reason_and_pattern_matches_what_it_says(tempest_tests):
    def matches(*patterns):
        return sum(any(re.search(pattern, name) for pattern in patterns) for name in tempest_tests)

    every = [pattern for patterns in (*GROUPS.values(), *(it.patterns for it in LEFT_OUT)) for pattern in patterns]

    assert [pattern for pattern in every if not matches(pattern)] == []
    assert {it.reason: matches(*it.patterns) for it in LEFT_OUT} == {it.reason: it.count for it in LEFT_OUT}
