"""How notices and probes get to other hosts."""

import itertools
from unittest import mock

from netmuster.agent.linux.programs import batch
from netmuster.agent.overlay.plan import Segment
from netmuster.agent.takeover import crier
from netmuster.agent.takeover.crier import Crier
from netmuster.agent.takeover.messages import MARKS_PER_NOTICE
from netmuster.agent.takeover.notices import Notices
from netmuster.agent.takeover.pinger import Pinger
from netmuster.client.waiting import wait_for
from netmuster.model.grants import mark_of
from netmuster.model.wanted import Network, Port
from tests.support.own_network import in_own_network


class Clockless:
    """Stands in for the crier's condition. It records each wait, and ends the thread's loop at one with no end."""

    def __init__(self, most=100):
        self.pauses, self._most = [], most

    def wait(self, seconds):
        if seconds is None or len(self.pauses) == self._most:
            raise StopIteration
        self.pauses.append(seconds)


def repeats_after(*announcements):
    sent, waits = [], Clockless()
    with mock.patch.object(crier, "threading") as threading:
        threading.Condition.return_value.wait = waits.wait
        threading.Condition.return_value.__exit__ = lambda _, kind, *__: kind is StopIteration
        subject = Crier(lambda marks, addresses: sent.append((marks, addresses)))
        for each in announcements:
            subject.announce(*each)
        first = list(sent)
        threading.Thread.call_args.kwargs["target"]()
    assert len(sent) == len(first) + len(waits.pauses) * len(crier._notices(announcements[-1][0]))
    return first, waits.pauses


def test_news_is_sent_at_once_and_then_until_the_server_has_known_for_ten_seconds():
    news = {"a": ["mark"], "b": ["mark"]}

    first, pauses = repeats_after((news, False), (news, False))
    assert (first, len(pauses), pauses[-1]) == ([(("mark",), ["a", "b"])], 100, 0.5)
    assert sum(at <= 0.2 for at in itertools.accumulate(pauses[:4])) >= 3

    assert 10 <= sum(repeats_after((news, False), (news, True), (news, True))[1]) < 11
    assert repeats_after((news, False), ({}, False))[1] == []


def test_many_marks_are_split_among_notices():
    marks = [str(n) for n in range(MARKS_PER_NOTICE + 1)]

    first, _ = repeats_after(({"a": marks}, True))

    assert first == [(tuple(marks[:-1]), ["a"]), ((marks[-1],), ["a"])]


def test_a_successor_tells_the_old_owner_and_its_peers_until_its_claims_have_ended():
    network = Network("net", "vxlan", None, 1, 1450, True)
    segments = {"net": Segment(network, "here", {}, {"peer": "vxlan"}, frozenset())}

    def port(*claims):
        return Port("port", "net", "project", "fa:16:3e:00:00:01", (), True, "", None, 1, token="own", claims=claims)

    notices = Notices()
    assert notices.review({}, [port("old")], segments) == {}  # It never stood by for this one.
    assert notices.review({"own": "owner"}, [], segments) == {}
    assert notices.review({}, [port("old")], segments) == {"owner": [mark_of("own")], "peer": [mark_of("own")]}
    assert notices.review({}, [port()], segments) == {}
    assert notices.review({}, [port("standby's")], segments) == {}


@in_own_network
def test_probes_that_wait_for_dead_hosts_do_not_keep_one_from_a_live_host():
    batch("ip", ["link add name near up type veth peer name far", "link set far up", "link set lo up"])
    batch("ip", ["address add 192.0.2.1/24 dev near"])
    pinger, dead = Pinger(), [f"192.0.2.{n}" for n in range(2, 42)]
    for number in range(30):
        pinger.send(dead, number, 1400)

    pinger.send([*dead, "192.0.2.1"], 30, 1400)

    assert wait_for(lambda: list(pinger.replies()), "the live host's reply", 10) == [("192.0.2.1", 1400)]
