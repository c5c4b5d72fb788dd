"""Requests run on threads of their own, and what the server keeps in memory changes while they read it."""

from collections import OrderedDict
from functools import partial

import pytest

from netmuster.model.errors import TooMany
from netmuster.model.link import Revision
from netmuster.server.identity import keystone
from netmuster.server.link.feed import Feed
from netmuster.server.link.presence import Presence
from netmuster.server.link.session import Session
from netmuster.server.metering.limits import Allowance
from tests.support.interleaving import at_each_place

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


@pytest.mark.parametrize("is_the_read_interrupted", [True, False])
@pytest.mark.parametrize("step", range(1, len(LIFE)))
def test_a_hosts_progress_is_as_before_a_step_of_its_link_or_as_after_it(step, is_the_read_interrupted):
    def prepare():
        feed, answers = Feed(Presence(down_after=5)), []
        for earlier, _ in LIFE[:step]:
            earlier(feed)
        change, read = partial(LIFE[step][0], feed), lambda: answers.append(feed.progress("host", newest_task=0))
        return (answers, read, change) if is_the_read_interrupted else (answers, change, read)

    answers = [answer for (answer,) in at_each_place(prepare)]

    assert {answer.is_in_sync for answer in answers} == {is_in_sync for _, is_in_sync in LIFE[step - 1 : step + 1]}
    assert all(answer.behind_for is None or answer.behind_for >= 0 for answer in answers)


def test_keystones_word_on_a_token_is_never_missing_while_it_is_renewed():
    def prepare():
        memory, seen = OrderedDict(token="old"), []
        return seen, partial(keystone._remember, memory, "token", "new"), lambda: seen.append(memory.get("token"))

    assert {word for (word,) in at_each_place(prepare)} == {"old", "new"}


def test_failed_logins_at_one_moment_all_count():
    def prepare():
        allowance = Allowance(burst=3, per_second=0.0001)
        (fail := partial(allowance.spend, "guesser"))()
        return allowance, fail, fail

    allowances = list(at_each_place(prepare, patience=0.01))

    assert allowances
    for allowance in allowances:
        with pytest.raises(TooMany):
            allowance.check("guesser", "failed logins")
