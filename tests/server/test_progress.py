"""Requests read a host's progress on their own threads, while the event loop goes on changing it."""

import sys
from functools import partial
from itertools import count, takewhile

import pytest

from netmuster.model.link import Revision
from netmuster.server.link.feed import Feed
from netmuster.server.link.presence import Presence
from netmuster.server.link.session import Session

KEY = "port", "a"
FIRST, SECOND = Revision("generation", 1), Revision("generation", 2)


def link(feed):
    feed.attach(session := Session("host", 1, frozenset(["port"]), feed.behind, ""))
    return session


def send(feed, revision):
    feed.revision = revision
    feed.session_of("host").next_update(revision)


# Each with whether the host is in sync after it.
LIFE = [
    (link, False),
    (lambda feed: send(feed, FIRST), False),
    (lambda feed: feed.session_of("host").has_applied(FIRST), True),
    (lambda feed: feed.session_of("host").put(KEY, b"1"), False),
    (lambda feed: send(feed, SECOND), False),
    (lambda feed: feed.session_of("host").has_applied(SECOND), True),
    (lambda feed: feed.detach(feed.session_of("host")), False),
    (link, False),
]


def interrupted(work, interruption, place):
    """Python changes threads at calls and returns. Returns whether `work` has as many such places."""
    places = count()
    sys.setprofile(lambda *_: next(places) == place and interruption())
    try:
        work()
    finally:
        sys.setprofile(None)
    return next(places) > place


def answer_beside(step, is_the_read_interrupted, place):
    """None if there is no such place."""
    feed, answers = Feed(Presence(down_after=5)), []
    for earlier, _ in LIFE[:step]:
        earlier(feed)
    change, read = partial(LIFE[step][0], feed), lambda: answers.append(feed.progress("host", newest_task=0))
    work, interruption = (read, change) if is_the_read_interrupted else (change, read)
    return answers[0] if interrupted(work, interruption, place) else None


@pytest.mark.parametrize("is_the_read_interrupted", [True, False])
@pytest.mark.parametrize("step", range(1, len(LIFE)))
def test_a_read_beside_any_step_of_a_link_answers_as_before_it_or_after_it(step, is_the_read_interrupted):
    answers = list(takewhile(bool, (answer_beside(step, is_the_read_interrupted, place) for place in count())))

    assert {answer.is_in_sync for answer in answers} == {is_in_sync for _, is_in_sync in LIFE[step - 1 : step + 1]}
    assert all(answer.behind_for is None or answer.behind_for >= 0 for answer in answers)
