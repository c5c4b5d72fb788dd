"""Tells other hosts which ports have come here, from a thread of its own, until they must all have heard."""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import chain, islice, repeat

from netmuster.agent.takeover.messages import MARKS_PER_NOTICE

# The first is the likeliest to be lost, among the frames of the ports that come up with it.
_QUICK_PAUSES, _PAUSE = (0.02, 0.03, 0.05, 0.1, 0.2), 0.5
_LAST_REPEATS = 25  # Once the server knows, only peers that it cannot tell still need them.


class Crier:
    def __init__(self, notify: Callable[[tuple[str, ...], Collection[str]], None]) -> None:
        """`notify` sends one notice, of those marks, to those addresses."""
        self._notify = notify
        self._notices: Mapping[tuple[str, ...], Collection[str]] = {}
        self._pauses: Iterator[float] = iter(())
        self._is_settled = True
        self._changed = threading.Condition()
        threading.Thread(target=self._repeat, name="crier", daemon=True).start()

    def announce(self, marks: Mapping[str, Sequence[str]], is_settled: bool) -> None:
        """By address, the stays to tell each host of. News has been sent once when this returns."""
        notices = _notices(marks)
        with self._changed:
            is_news, self._notices = not notices.keys() <= self._notices.keys(), notices
            if is_news:
                self._cry()
                self._pauses, self._is_settled = chain(_QUICK_PAUSES, repeat(_PAUSE)), False
                self._changed.notify()
            if is_settled and not self._is_settled:
                self._pauses, self._is_settled = islice(self._pauses, _LAST_REPEATS), True

    def _repeat(self) -> None:
        with self._changed:
            while True:
                if not self._changed.wait(next(self._pauses, None) if self._notices else None):
                    self._cry()

    def _cry(self) -> None:
        for marks, addresses in self._notices.items():
            self._notify(marks, addresses)


def _notices(marks: Mapping[str, Sequence[str]]) -> dict[tuple[str, ...], list[str]]:
    """Hosts that are told of the same stays share a notice, which is then signed once."""
    notices = defaultdict[tuple[str, ...], list[str]](list)
    for address, own in marks.items():
        for start in range(0, len(own), MARKS_PER_NOTICE):
            notices[tuple(own[start : start + MARKS_PER_NOTICE])].append(address)
    return notices
