"""Whether a host that this one stands by for is lost, and this host's word to others that ask. No I/O and no clock."""

from collections.abc import Callable, Collection, Iterator

from netmuster.agent.takeover.circle import Circle
from netmuster.agent.takeover.messages import Question, Testimony
from netmuster.model.probes import MISSES, ROUND_SECONDS, ProbeTally

FRESH_SECONDS = 3 * ROUND_SECONDS


class Vigil:
    def __init__(self, host_id: str, new_nonce: Callable[[], bytes]) -> None:
        self.circle = Circle()
        self.tally = ProbeTally()
        self._id = host_id
        self._new_nonce = new_nonce
        self._asked: dict[bytes, tuple[str, float]] = {}  # By nonce, about whom and when.
        self._confirmed: dict[str, float] = {}  # By owner, when the question was asked that a witness has answered.
        # When each of others' questions came. All are kept, or one that is replayed could displace a new one.
        self._open: dict[Question, float] = {}
        self._is_with_most = False

    def begin_round(self, now: float) -> tuple[set[str], list[tuple[str, Question]]]:
        """Whom to ping, and what to ask of whom. It asks a round early, so that the answer costs no time."""
        circle = self.circle
        self.tally.watch(circle.probed)
        self._asked = {nonce: it for nonce, it in self._asked.items() if is_fresh(it[1], now)}
        questions = []
        for owner in (it for it in circle.witnesses if self.tally.misses(it) >= MISSES - 1):
            self._asked[nonce := self._new_nonce()] = owner, now
            questions += [(it, Question(self._id, owner, nonce)) for it in circle.witnesses[owner] if it != self._id]
        return {*circle.probed, *(circle.panel if self._asked else ())}, questions

    def end_round(self, answered: Collection[str], took: float) -> None:
        self.tally.record(answered, took)
        self._is_with_most = is_larger_half(self.circle.panel, answered)
        self._asked = {nonce: it for nonce, it in self._asked.items() if it[0] not in answered}
        self._confirmed = {it: at for it, at in self._confirmed.items() if self.tally.misses(it)}

    def matters(self, message: Question | Testimony) -> bool:
        if isinstance(message, Question):
            return is_vouched_for(message.sender, self.circle) and message.about in self.circle.probed
        return message.nonce in self._asked and message.sender in self.circle.witnesses.get(message.about, ())

    def take(self, message: Question | Testimony, now: float) -> None:
        """One that matters."""
        if isinstance(message, Question):
            self._open[message] = now
        elif (asked := self._asked[message.nonce])[0] == message.about:
            self._confirmed[message.about] = max(asked[1], self._confirmed.get(message.about, asked[1]))

    def answers(self, now: float) -> Iterator[tuple[str, Testimony]]:
        """A question is held for a moment, since this host's third miss may come just after it."""
        for question, at in list(self._open.items()):
            if not is_fresh(at, now):
                del self._open[question]
            elif self.tally.is_lost(question.about) and self.tally.hears_anyone:
                del self._open[question]
                yield question.sender, Testimony(self._id, question.about, question.nonce)

    def proofs(self) -> dict[str, float]:
        """The owners whose work this host may take, each with the time from which that must be fresh."""
        return {it: at for it, at in self._confirmed.items() if self._is_with_most and self.tally.is_lost(it)}


def is_fresh(since: float, now: float) -> bool:
    return now - since <= FRESH_SECONDS


def is_vouched_for(standby: str, circle: Circle) -> bool:
    """One that the server has lost touch with may hold grants for work that has changed, moved or gone."""
    return standby in circle.standbys


def is_larger_half(panel: Collection[str], answered: Collection[str]) -> bool:
    """The brake: when most hosts seem to have failed, it is more likely this one that is cut off."""
    return bool(panel) and 2 * (1 + sum(it in answered for it in panel)) >= 1 + len(panel)
