"""Gives a second thread its turn at a chosen place, so that a race of one in a million happens every time."""

import sys
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from itertools import count


def at_each_place(prepare, patience=None):
    """`prepare` returns some state, the work, and what interrupts it. Yields that state, once both have run.

    Python changes threads at calls and returns, and each is tried. Give `patience` if the work takes a lock.
    """
    with ThreadPoolExecutor(1) as other:
        for place in count():
            state, work, interruption = prepare()
            if not _interrupt(work, place, partial(other.submit, interruption), patience):
                return
            yield state


def _interrupt(work, place, begin_turn, patience):
    """Returns whether the work has that many places."""
    places, turns = count(), []

    def look(*_):
        if next(places) == place:
            turns.append(begin_turn())
            wait(turns, patience)

    sys.setprofile(look)
    try:
        work()
    finally:
        sys.setprofile(None)
    for turn in turns:
        turn.result()
    return bool(turns)
