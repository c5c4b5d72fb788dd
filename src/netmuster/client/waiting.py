"""Waits for a condition, never for a length of time."""

import time
from collections.abc import Callable
from typing import TypeVar

from netmuster.model.errors import NetmusterError

T = TypeVar("T")


class TimedOut(NetmusterError):
    pass


def wait_for(condition: Callable[[], T | None], what: str, timeout: float = 30, interval: float | None = None) -> T:
    """Returns the condition's first true value. With no `interval` it asks ever less often, to spare what it awaits."""
    started = time.monotonic()
    while not (result := condition()):
        if (waited := time.monotonic() - started) > timeout:
            raise TimedOut(f"Gave up after {timeout:g} s of waiting for {what}.")
        time.sleep(min(0.02 + waited / 10, 1) if interval is None else interval)
    return result
