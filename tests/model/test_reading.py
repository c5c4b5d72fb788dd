from dataclasses import dataclass
from enum import Enum
from typing import Literal, TypedDict

import pytest
from msgspec import Raw, Struct, field, json

from netmuster.model.link import Entry
from netmuster.model.reading import Unusable, read
from netmuster.model.wanted import Tracked


class Colour(Enum):
    RED = "red"


class Inner(Struct, frozen=True, omit_defaults=True):
    port: int = field(default=0, name="tcp-port")


class Pair(Struct, frozen=True, array_like=True):
    left: int


class Tagged(Struct, frozen=True, tag=True):
    size: int


@dataclass(frozen=True)
class Plain:
    size: int


class Typed(TypedDict):
    size: int


class Sample(Tracked, frozen=True, omit_defaults=True):
    kind = "sample"
    action: Literal["allow", "deny"] = "deny"
    colour: Colour | None = None
    rules: tuple[Inner, ...] = ()
    by_number: dict[int, Inner] | None = None
    unordered: frozenset[Inner] = frozenset()
    pair: Pair | None = None
    tagged: Tagged | None = None
    plain: Plain | None = None
    typed: Typed | None = None
    free: dict | None = None

    def __post_init__(self):
        assert self.epoch < 100, "too late"


def reading(**fields):
    return read(Entry("sample", "x", Raw(json.encode({"epoch": 7, "id": "x"} | fields))), Sample)


def test_all_that_is_known_is_read_however_it_is_spelt():
    rules = [{"tcp-port": 0}, {"tcp-port": 1}]
    value = reading(
        action="deny",
        colour="red",
        rules=rules,
        unordered=rules,
        by_number={"5": rules[0]},
        pair=[1],
        tagged={"type": "Tagged", "size": 1},
        plain={"size": 1},
        typed={"size": 1},
        free={"any": [{"thing": None}]},
    )

    assert (value.rules, value.by_number, value.pair) == ((Inner(), Inner(1)), {5: Inner()}, Pair(1))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"tcp_port": 22}, "$.tcp_port"),
        ({"tcp_port": None}, "$.tcp_port"),
        ({"kind": "other"}, "$.kind"),
        ({"rules": [{}, {"udp": 1}]}, "$.rules[1].udp"),
        ({"by_number": {"5": {"udp": 1}}}, "$.by_number.5.udp"),
        ({"unordered": [{}, {"udp": 1}]}, "$.unordered[1]"),
        ({"pair": [1, 2]}, "$.pair[1]"),
        ({"tagged": {"type": "Tagged", "size": 1, "more": 1}}, "$.tagged.more"),
        ({"plain": {"size": 1, "more": 1}}, "$.plain.more"),
        ({"typed": {"size": 1, "more": 1}}, "$.typed.more"),
        ({"action": "log"}, "'log'"),
        ({"colour": "blue"}, "'blue'"),
        ({"rules": [{"tcp-port": "22"}]}, "Expected `int`"),
        ({"epoch": 100}, "too late"),
    ],
)
def test_anything_unknown_spoils_the_whole_value_and_is_named(fields, words):
    value = reading(**fields)

    assert isinstance(value, Unusable)
    assert words in value.reason
