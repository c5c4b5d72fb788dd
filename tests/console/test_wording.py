import itertools

import pytest

from netmuster.console import fleet_map
from netmuster.console.wording import told_apart


@pytest.mark.parametrize(
    ("names", "kept"),
    [
        (["compute-node-017", "compute-node-018"], ["compute-node-017", "compute-node-018"]),
        ([f"the-long-named-compute-node-{n}" for n in ("017", "018")], ["-017", "-018"]),
        ([f"the-long-named-compute-node-{n}.rack.example.com" for n in ("017", "018")], ["-017", "-018"]),
        ([f"node{n}.a-long-domain.example.com" for n in (1, 2)], ["node1", "node2"]),
        (["x" * 255, "x" * 254], ["x", "x"]),
        ([f"{'x' * 20}{a}{'y' * 30}{b}" for a in "12" for b in "34"], ["x"] * 4),
    ],
)
def test_shortened_names_still_differ(names, kept):
    short = [told_apart(names, 19)[name] for name in names]

    assert len(set(short)) == len(names)
    assert all(len(text) <= 19 and part in text for text, part in zip(short, kept, strict=True)), short


@pytest.mark.parametrize("count", range(1, 13))
def test_no_host_covers_another_on_the_map(count):
    hosts = [{"id": str(n), "name": str(n)} for n in range(count)]

    for layout in fleet_map.draw(hosts, [], []).values():
        width, height = layout["box"]
        for a, b in itertools.combinations(layout["nodes"], 2):
            assert abs(a["x"] - b["x"]) > width or abs(a["y"] - b["y"]) > height
