"""One extension's thread, and its queue, which keeps the latest job for each resource."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from netmuster.model.errors import NetmusterError, brief

log = logging.getLogger(__name__)
HUNG_AFTER_SECONDS = 5.0
_FIRST_RETRY, _LONGEST_RETRY = 0.25, 10.0

JobKey = tuple[str, str]  # What is called, and the id of the resource.
Action = Callable[[int], None]  # Gets the number of the attempt.
START: JobKey = ("initialize", "")


@dataclass(slots=True)
class _Job:
    action: Action
    most_attempts: int | None
    due_at: float  # The earliest goes first, so that no job can keep the others waiting.
    attempts: int = 0
    failure: str | None = None  # The latest for this resource, which stands until a job for it succeeds.


@dataclass(frozen=True, slots=True)
class Progress:
    waiting: set[JobKey]  # Not tried yet.
    failures: dict[JobKey, str]
    stall: str | None  # Why nothing at all is getting done.

    @property
    def unfinished(self) -> set[JobKey]:
        return self.waiting | self.failures.keys()


class Runner:
    def __init__(self, name: str, start: Callable[[], None], on_progress: Callable[[], None]) -> None:
        self._name = name
        self._on_progress = on_progress
        self._jobs: dict[JobKey, _Job] = {START: _Job(lambda _: start(), None, 0)}
        self._running: tuple[JobKey, float] | None = None
        self._changed = threading.Condition()
        self._is_stopped = False

    def start(self) -> None:
        # A daemon, since a hung call must not keep the agent from exiting.
        threading.Thread(target=self._run, name=f"extension {self._name}", daemon=True).start()

    def stop(self) -> None:
        with self._changed:
            self._is_stopped = True
            self._changed.notify()

    def put(self, key: JobKey, action: Action, most_attempts: int | None = None) -> None:
        with self._changed:
            job, earlier = _Job(action, most_attempts, time.monotonic()), self._jobs.get(key)
            if earlier:
                job.failure = earlier.failure
                if not (self._running and self._running[0] == key):  # It keeps its place.
                    job.due_at = min(job.due_at, earlier.due_at)
            self._jobs[key] = job
            self._changed.notify()

    def progress(self) -> Progress:
        with self._changed:
            failures = {key: job.failure for key, job in self._jobs.items() if job.failure}
            stall = failures.get(START)
            if self._running and time.monotonic() - self._running[1] > HUNG_AFTER_SECONDS:
                stall = f"{_label(self._running[0])} has not returned for over {HUNG_AFTER_SECONDS:g} s"
            return Progress({key for key, job in self._jobs.items() if not job.attempts}, failures, stall)

    def _run(self) -> None:
        while taken := self._take():
            key, job = taken
            failure = self._try(key, job)
            with self._changed:
                self._running = None
                job.attempts += 1
                job.due_at = time.monotonic() + min(_FIRST_RETRY * 2 ** min(job.attempts - 1, 10), _LONGEST_RETRY)
                self._jobs[key].failure = failure
                if self._jobs[key] is job and (failure is None or job.attempts == job.most_attempts):
                    del self._jobs[key]
            self._on_progress()

    def _take(self) -> tuple[JobKey, _Job] | None:
        with self._changed:
            while not self._is_stopped:
                ready = [START] if START in self._jobs else self._jobs
                key = min(ready, key=lambda key: self._jobs[key].due_at, default=None)
                if key and self._jobs[key].due_at <= time.monotonic():
                    self._running = key, time.monotonic()
                    return key, self._jobs[key]
                self._changed.wait(self._jobs[key].due_at - time.monotonic() if key else None)
        return None

    def _try(self, key: JobKey, job: _Job) -> str | None:
        try:
            job.action(job.attempts + 1)
        except BaseException as error:  # Even sys.exit() in an extension is only that extension's failure.
            is_expected = isinstance(error, NetmusterError | OSError)
            failure = brief(f"{_label(key)} failed: {error if is_expected else repr(error)}")
            if failure != job.failure:
                log.warning("Extension %s: %s", self._name, failure, exc_info=not is_expected)
            return failure
        return None


def _label(key: JobKey) -> str:
    return " ".join(filter(None, key))
