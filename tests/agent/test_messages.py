"""Messages between hosts, and what a standby and a witness make of them."""

import itertools
import random

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from netmuster.agent.takeover import messages
from netmuster.agent.takeover.circle import Circle
from netmuster.agent.takeover.messages import MARKS_PER_NOTICE, Notice, seal, unseal
from netmuster.agent.takeover.vigil import Vigil, is_larger_half
from netmuster.model.grants import mark_of
from netmuster.scheduler.ring import panels
from netmuster.scheduler.verdicts import MemberState

KEYS = {name: Ed25519PrivateKey.generate() for name in ("standby", "other")}
PUBLIC = {name: key.public_key().public_bytes_raw() for name, key in KEYS.items()}
NOTICE = Notice("standby", (mark_of("token"),))


def opened(datagram):
    return unseal(datagram, PUBLIC, lambda message: True)


def test_a_message_counts_only_as_its_sender_signed_it():
    datagram = seal(NOTICE, KEYS["standby"].sign)
    assert opened(datagram) == NOTICE

    assert opened(seal(NOTICE, KEYS["other"].sign)) is None
    assert opened(seal(Notice("stranger", NOTICE.marks), KEYS["other"].sign)) is None
    assert opened(KEYS["standby"].sign(datagram[64:]) + datagram[64:]) is None
    assert opened(datagram[:64] + bytes([datagram[64] + 1]) + datagram[65:] + b"\x91" * 1300 + b"\xc0") is None
    for place in range(len(datagram)):
        assert opened(datagram[:place]) is None
        assert opened(datagram[:place] + bytes([datagram[place] ^ 1]) + datagram[place + 1 :]) is None


def test_the_longest_notice_fits_the_smallest_mtu():
    notice = Notice("0" * 36, tuple(mark_of(str(n)) for n in range(MARKS_PER_NOTICE)))

    assert len(seal(notice, KEYS["standby"].sign)) + 28 <= 1280 - 80


class Standby:
    def __init__(self):
        self.vigil, self.now = Vigil("standby", map(bytes, itertools.count(1)).__next__), 0
        self.vigil.circle = Circle({"owner", "witness"}, {"owner": ["witness", "standby"]}, ["owner", "witness"])
        self.round("owner", "witness")

    def round(self, *answering):
        _, questions = self.vigil.begin_round(self.now)
        self.vigil.end_round(answering, 0.1)
        self.now += 0.1
        return questions

    def loses_the_owner(self):
        ((witness, question),) = [self.round("witness") for _ in range(3)][-1]
        return messages.Testimony(witness, question.about, question.nonce)

    def hears(self, testimony):
        if self.vigil.matters(testimony):
            self.vigil.take(testimony, self.now)
        return "owner" in self.vigil.proofs()


def test_a_testimony_from_an_earlier_silence_counts_for_nothing():
    standby = Standby()
    recorded = standby.loses_the_owner()
    assert standby.hears(recorded)
    standby.round("owner", "witness")

    fresh = standby.loses_the_owner()

    assert not standby.hears(recorded)
    assert not standby.hears(messages.Testimony("other", fresh.about, fresh.nonce))
    assert standby.hears(fresh)


def test_a_replayed_question_does_not_displace_a_new_one():
    witness = Vigil("witness", bytes)
    witness.circle = Circle({"owner", "standby"}, standbys=["standby"])
    for answering in (["owner", "standby"], *[["standby"]] * 3):
        witness.begin_round(0)
        witness.end_round(answering, 0.1)

    for nonce in (b"new", b"recorded"):
        witness.take(messages.Question("standby", "owner", nonce), 0)

    assert b"new" in [testimony.nonce for _, testimony in witness.answers(0)]


@pytest.mark.parametrize("zones", [2, 3])
def test_a_panel_leaves_the_rest_in_the_larger_half_when_a_zone_is_lost(zones):
    members = [MemberState(f"{n:03}", "", True, zone=f"az{n % zones}") for n in range(60)]
    zone_of = {each.id: each.zone for each in members}

    for id, panel in panels(members).items():
        assert len(panel) == 7
        assert zone_of[id] == "az0" or sum(zone_of[it] == "az0" for it in panel) <= 4


@pytest.mark.parametrize(("few", "many"), [(4, 12), (20, 80), (35, 65)])
def test_a_small_zone_that_is_cut_off_is_in_no_larger_half(few, many):
    zones = random.Random(1).sample(["small"] * few + ["large"] * many, few + many)
    members = [MemberState(f"{n:03}", "", True, zone=zone) for n, zone in enumerate(zones)]
    small, large = ({each.id for each in members if each.zone == zone} for zone in ("small", "large"))

    for id, panel in panels(members).items():
        assert is_larger_half(panel, small if id in small else large) == (id in large)
