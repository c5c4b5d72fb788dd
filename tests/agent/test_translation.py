"""Which connections a router forgets. The lab has the changes; these are the many that must be left alone."""

from socket import IPPROTO_TCP, IPPROTO_UDP

import pytest

from netmuster.extensions import Flow
from netmuster.services.routers.agent.translation import Translation

PUBLIC, FLOATING, OUTSIDE, FAR = "198.18.0.2", "198.18.0.3", "198.18.0.1", "203.0.113.1"
INNER, ALICE, BOB, BEHIND_BOB = "10.0.0.1", "10.0.0.3", "10.0.0.4", "172.16.0.1"
ROUTES = {"0.0.0.0/0": False, "198.18.0.0/16": False, "10.0.0.0/24": True, "172.16.0.0/24": True}
NOW = Translation(True, PUBLIC, {FLOATING: ALICE}, frozenset({PUBLIC, INNER}), ROUTES)


@pytest.mark.parametrize("protocol", [IPPROTO_TCP, IPPROTO_UDP])
@pytest.mark.parametrize(
    ("ends", "is_stale"),
    [
        ((BOB, FAR, PUBLIC, FAR), False),
        ((BEHIND_BOB, FAR, PUBLIC, FAR), False),
        ((ALICE, FAR, FLOATING, FAR), False),
        ((ALICE, FAR, PUBLIC, FAR), False),
        ((FAR, FLOATING, FAR, ALICE), False),
        ((BOB, FLOATING, PUBLIC, ALICE), False),
        ((ALICE, FLOATING, FLOATING, ALICE), False),
        ((ALICE, BEHIND_BOB, ALICE, BEHIND_BOB), False),
        ((BOB, PUBLIC, BOB, PUBLIC), False),
        ((OUTSIDE, PUBLIC, OUTSIDE, PUBLIC), False),
        ((PUBLIC, OUTSIDE, PUBLIC, OUTSIDE), False),
        (("fd00::1", "fd01::1", "fd00::1", "fd01::1"), False),
        ((BOB, FAR, BOB, FAR), True),
        ((BOB, FAR, FLOATING, FAR), True),
        ((BOB, FAR, "198.18.0.9", FAR), True),
        ((BOB, BEHIND_BOB, PUBLIC, BEHIND_BOB), True),
        ((FAR, FLOATING, FAR, BOB), True),
        ((FAR, FLOATING, FAR, FLOATING), True),
        ((FAR, BOB, FAR, BOB), True),
    ],
    ids=str,
)
def test_a_connection_is_stale_only_if_its_translation_is_wrong(protocol, ends, is_stale):
    assert NOW.judge_after(NOW)(Flow(protocol, *ends)) == is_stale
