import pytest

from netmuster.server.link.presence import Presence


@pytest.fixture
def presence():
    presence = Presence(down_after=5)
    presence.connected("a", 1, now=100)
    return presence


def test_silence_is_counted_from_the_last_word(presence):
    presence.heard("a", 103)

    assert (presence.lost(107.9), presence.lost(108)) == ({}, {"a": 1})
    assert (presence.take_heard(), presence.take_heard()) == (["a"], [])


def test_a_closed_link_is_lost_at_once_and_until_it_is_forgotten(presence):
    presence.closed("a", 1)

    assert presence.lost(100) == presence.lost(101) == {"a": 1}
    presence.forget("a", 1)
    presence.heard("a", 102)
    assert presence.lost(1000) == {}


def test_the_end_of_an_old_link_leaves_the_new_one_alone(presence):
    presence.connected("a", 2, now=101)

    presence.closed("a", 1)
    presence.forget("a", 1)

    assert (presence.lost(105), presence.lost(106)) == ({}, {"a": 2})


def test_the_servers_own_pause_is_not_held_against_a_host(presence):
    presence.excuse(60)

    assert (presence.lost(164), presence.lost(165)) == ({}, {"a": 1})


def test_a_larger_fleet_gets_longer_to_come_back_after_a_start():
    small, large = Presence(5), Presence(5)

    small.expect({"a": 7}, now=0)
    large.expect({str(n): 1 for n in range(1000)}, now=0)

    assert (small.lost(5), small.lost(6)) == ({}, {"a": 7})
    assert (len(large.lost(10)), len(large.lost(60))) == (0, 1000)


def test_hosts_take_turns_to_have_their_beats_recorded(presence):
    presence.connected("b", 1, now=100)
    turns = []
    for _ in range(3):
        presence.heard("a", 101)
        presence.heard("b", 101)
        turns += presence.take_heard(most=1)

    assert turns == ["a", "b", "a"]


def test_a_postponement_never_brings_a_deadline_forward(presence):
    presence.connected("b", 1, now=200)

    presence.postpone(until=150)

    assert (presence.lost(149), presence.lost(204)) == ({}, {"a": 1})
