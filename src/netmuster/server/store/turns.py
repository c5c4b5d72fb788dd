"""Threads that are shared fairly: whoever has kept one for long lets the others go first."""

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(slots=True)
class _Job:
    run: Callable[[], Any]
    result: Future[Any]
    asked_at: float
    is_urgent: bool


class Turns:
    """Jobs of one lane start in the order in which they were asked for."""

    def __init__(self, threads: int, name: str) -> None:
        self._pool = ThreadPoolExecutor(threads, name)
        self._lock = threading.Lock()
        self._waiting: dict[Hashable, deque[_Job]] = {}
        self._rested_at: dict[Hashable, float] = {}
        self._urgent: list[Hashable] = []  # The lane of each urgent job that waits.

    def is_wanted_urgently(self) -> bool:
        return bool(self._urgent)

    def submit(self, lane: Hashable, run: Callable[[], T], is_urgent: bool = False) -> Future[T]:
        job = _Job(run, Future(), time.monotonic(), is_urgent)
        with self._lock:
            self._pool.submit(self._run_next)
            self._waiting.setdefault(lane, deque()).append(job)
            self._urgent += [lane] * is_urgent
        return job.result

    def hurry(self, lane: Hashable) -> None:
        """What waits in that lane becomes urgent."""
        with self._lock:
            if (jobs := self._waiting.get(lane)) and not jobs[-1].is_urgent:
                jobs[-1].is_urgent = True
                self._urgent.append(lane)

    def shutdown(self) -> None:
        self._pool.shutdown()

    def _run_next(self) -> None:
        with self._lock:
            lane = self._urgent[0] if self._urgent else min(self._waiting, key=self._due_at)
            job = self._waiting[lane].popleft()
            if not self._waiting[lane]:
                del self._waiting[lane]
            if job.is_urgent:
                self._urgent.remove(lane)
        if not job.result.set_running_or_notify_cancel():
            return
        started = time.monotonic()
        try:
            job.result.set_result(job.run())
        except BaseException as error:
            job.result.set_exception(error)
        del job  # An error's traceback holds this frame, and the job holds the error.
        self._rest(lane, started)

    def _due_at(self, lane: Hashable) -> float:
        return max(self._waiting[lane][0].asked_at, self._rested_at.get(lane, 0))

    def _rest(self, lane: Hashable, started: float) -> None:
        """For as long as it worked. That costs it nothing unless another lane wants the time."""
        now = time.monotonic()
        with self._lock:
            self._rested_at = {it: at for it, at in self._rested_at.items() if at > now or it in self._waiting}
            self._rested_at[lane] = now + (now - started)
