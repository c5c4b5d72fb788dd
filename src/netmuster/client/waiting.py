"""Waits for a condition, never for a length of time."""

import time
from collections.abc import Callable
from typing import TypeVar

from netmuster.model.errors import NetmusterError

T = TypeVar("T")


class TimedOut(NetmusterError):
    pass


def wait_for(condition: Callable[[], T | None], what: str, timeout: float = 30, interval: float = 0.02) -> T:
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimedOut(f"Gave up after {timeout:g} s of waiting for {what}.")
        time.sleep(interval)
    return result
