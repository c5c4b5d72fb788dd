from collections import namedtuple
from pathlib import Path

import pytest

from tests.support.lanes import in_lanes

Item = namedtuple("Item", "path")


def items_in(folder, count):
    return [Item(Path(__file__).parent / folder / f"test_{n}.py") for n in range(count)]


@pytest.mark.parametrize(("waiting", "others"), [(0, 9), (9, 0), (7, 50), (50, 7)])
def test_the_order_of_the_suite_loses_no_test(waiting, others):
    items = items_in("agent", others) + items_in("lab", waiting)

    assert all(sorted(in_lanes(items, workers)) == sorted(items) for workers in range(1, 9))


def test_two_of_four_workers_begin_in_the_lab():
    ordered = in_lanes(items_in("agent", 34) + items_in("lab", 6), 4)

    assert [n for n, item in enumerate(ordered) if item.path.parent.name == "lab"] == [0, 1, 2, 10, 11, 12]
