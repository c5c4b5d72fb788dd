"""One builder, with what it was last asked to build and how that went."""

import logging
import random
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import Any

from msgspec import json
from msgspec.structs import replace

from netmuster.extensions.agent.role import Builder, HostBuilder, Role
from netmuster.extensions.agent.subjects import Subject
from netmuster.model.changes import changed_keys
from netmuster.model.errors import NetmusterError, brief
from netmuster.model.link import Key, Status
from netmuster.model.state import WantedState

log = logging.getLogger(__name__)
HUNG_AFTER_SECONDS, STUCK_AFTER_SECONDS = 5.0, 10.0
_AT_ONCE = 4
_FIRST_RETRY, _LONGEST_RETRY = 0.25, 10.0
# `is_intact` sees only what is cheap to see, so everything is also ensured again, about this often.
_AUDIT_SECONDS = 30.0
_AUDITS_PER_CYCLE = 2
_PROMPT_REPAIRS = 3
_REMOVAL = "removal"  # In place of an id. Its spec is the ids to remove.


@dataclass(frozen=True, slots=True)
class _Plan:
    specs: Mapping[str, Any]
    contributions: Sequence[object] = ()


@dataclass(frozen=True, slots=True)
class _Job:
    """A call of `ensure` or `remove` that is under way."""

    spec: Any
    outcome: Future[Subject | None]
    started_at: float = field(default_factory=time.monotonic)

    @property
    def is_hung(self) -> bool:
        return time.monotonic() > self.started_at + HUNG_AFTER_SECONDS


@dataclass(frozen=True, slots=True)
class _Attempt:
    spec: object
    next_at: float
    failure: str | None = None
    delay: float = 0


class Stage:
    """It spends time only on the specs that have changed, have failed, or that the builder suspects."""

    def __init__(self, builder: Builder[Any]) -> None:
        self.builder = builder
        self.extensions = builder.extensions if isinstance(builder, Role) else None
        self.spared: Collection[str] = ()  # They are not removed, though they have no spec.
        # Each as it was last built. One whose latest change has failed is still there, and must stay protected.
        self.subjects: dict[str, Subject] = {}
        self.statuses: dict[Key, Status] = {}  # As of the last `observe`.
        self.is_outdated = False  # A job has ended, and what it was for has changed since it began.
        self.awaits_extensions = False  # Something is to be removed once they have finished with it.
        self._plan = _Plan({})
        self._plans = 0
        self._faults: dict[str, str] = {}  # By what could not be done, why.
        self._untried: dict[str, int] = {}  # By id, the number of the plan that its present spec came with.
        self._attempts: dict[str, _Attempt] = {}  # The oldest first.
        self._failed: set[str] = set()
        self._queue: list[str] = []  # The next is last.
        self._jobs: dict[str, _Job] = {}
        self._suspects: set[str] = set()
        self._may_have_stale = True
        self._repairs: dict[str, tuple[int, float]] = {}  # How many in a row, and when the last was.
        self._subject_ids: dict[str, str] = {}
        self._unobserved: set[str] = set()
        self._observed: dict[str, dict[Key, Status]] = {}
        self._unobservable: dict[str, str] = {}

    @property
    def specs(self) -> Mapping[str, Any]:
        return self._plan.specs

    @property
    def contributions(self) -> Sequence[object]:
        return self._plan.contributions

    @property
    def backlog(self) -> int:
        return len(self._untried)

    @property
    def has_queue(self) -> bool:
        return bool(self._queue)

    @property
    def awaited(self) -> list[Future[Any]]:
        """The jobs under way, but for the hung."""
        return [job.outcome for job in self._jobs.values() if not job.is_hung]

    @property
    def awaited_removal(self) -> Future[Any] | None:
        job = self._jobs.get(_REMOVAL)
        return job.outcome if job and not job.is_hung else None

    @property
    def stuck_jobs(self) -> int:
        return sum(time.monotonic() > job.started_at + STUCK_AFTER_SECONDS for job in self._jobs.values())

    @contextmanager
    def containing(self, verb: str) -> Iterator[None]:
        """Around a call of the builder, whose error is then only one of this stage's failures."""
        try:
            yield
        except Exception as error:
            if self._faults.get(verb) != (fault := brief(repr(error))):
                log.exception("No %s can be %s.", self.builder.noun, verb)
            self._faults[verb] = fault
        else:
            self._faults.pop(verb, None)

    def plan(self, wanted: WantedState) -> None:
        """It costs nothing while the builder's inputs are as they were. If it fails, the last good specs stand."""
        with self.containing("planned"):
            if (plan := wanted.derived(self._make_plan)) is not self._plan:
                self._take(plan, changed_keys(self.specs, plan.specs))

    def _make_plan(self, wanted: WantedState) -> _Plan:
        specs = dict(self.builder.plan(wanted))
        return _Plan(specs, list(self.builder.contribute(specs)) if isinstance(self.builder, HostBuilder) else ())

    def _take(self, plan: _Plan, changed: Sequence[str]) -> None:
        self._plan, self._plans, self._may_have_stale = plan, self._plans + 1, True
        self._unobserved.update(changed)
        self._repairs.clear()
        for id in changed:
            if id in plan.specs:
                self._untried[id] = self._plans
            else:
                self._untried.pop(id, None)
                self._attempts.pop(id, None)
                self._failed.discard(id)
                self._describe(id, None)

    def take_suspects(self) -> None:
        """Once in each cycle, after the devices have been read."""
        suspects = None
        with self.containing("checked"):
            suspects = self.builder.suspects()
        self._may_have_stale |= suspects is None or bool(suspects)
        self._suspects.update(self.specs if suspects is None else suspects)
        self._unobserved |= self._suspects

    def start_removal(self, now: float, pool: Executor) -> None:
        self.awaits_extensions = False
        if not self._may_have_stale or "planned" in self._faults or _REMOVAL in self._jobs:
            return
        with self.containing("removed"):
            stale = set(self.builder.found()).difference(self.specs, self.spared)
            self._may_have_stale = bool(stale or self._jobs)
            stale.difference_update(self._jobs)
            if stale and isinstance(self.builder, Role):
                removable = self.builder.removable(stale)
                stale, self.awaits_extensions = removable, removable != stale
            last = self._attempts.get(_REMOVAL)
            if not stale:
                self._attempts.pop(_REMOVAL, None)
                self._failed.discard(_REMOVAL)
            elif not (last and last.spec == stale and now < last.next_at):
                self._jobs[_REMOVAL] = _Job(stale, pool.submit(partial(self.builder.remove, stale)))

    def check_suspects(self, must_stop: Callable[[], bool]) -> bool:
        """Returns whether it got to the end, and so only those that need repair are left."""
        for id in self._suspects - self._busy:
            if must_stop():
                return False
            if self._is_intact(id):
                self._suspects.remove(id)
        return True

    @property
    def _busy(self) -> set[str]:
        return self._jobs.keys() | (self._jobs[_REMOVAL].spec if _REMOVAL in self._jobs else ())

    def queue_due(self, now: float, may_audit: bool) -> None:
        """The latest changes go first, ahead of a long start-up."""
        busy = self._busy
        retries = (id for id in self._failed if id in self.specs and self._attempts[id].next_at <= now)
        repairs = (id for id in self._suspects - busy if self._may_repair(id, now))
        changes = sorted(self._untried, key=lambda id: -self._untried[id])
        due = [id for id in dict.fromkeys(chain(changes, retries, repairs)) if id not in busy]
        # Audits wait for a cycle with nothing else to do.
        if may_audit and not due:
            oldest = islice((id for id in self._attempts if id not in self._failed), _AUDITS_PER_CYCLE)
            due = [id for id in oldest if id not in busy and self._attempts[id].next_at <= now]
        self._queue = due[::-1]

    def start_queued(self, pool: Executor) -> None:
        for _ in range(min(len(self._queue), _AT_ONCE - len(self.awaited))):
            spec = self.specs[id := self._queue.pop()]
            self._jobs[id] = _Job(spec, pool.submit(self._ensure, id, spec))

    def _ensure(self, id: str, spec: object) -> Subject | None:
        self.builder.ensure(id, spec)
        return self.builder.describe(id, spec) if self.extensions and isinstance(self.builder, Role) else None

    def collect(self, now: float) -> None:
        """Takes the outcomes of the jobs that have ended."""
        for id in [id for id, job in self._jobs.items() if job.outcome.done()]:
            job = self._jobs.pop(id)
            error = job.outcome.exception()
            if id == _REMOVAL:
                self._record(id, job.spec, error, now)
                continue
            if id in self.specs:
                self._record(id, job.spec, error, now)
                self._unobserved.add(id)
                self._suspects.add(id)  # What is undone at once may never show as a change.
                if error is None:
                    self._describe(id, job.outcome.result())
            if id in self.specs and self.specs[id] == job.spec:
                self._untried.pop(id, None)
            else:
                self.is_outdated = self._may_have_stale = True

    def _record(self, id: str, spec: object, error: BaseException | None, now: float) -> None:
        last = self._attempts.pop(id, None)
        if error is None:
            self._failed.discard(id)
            if id != _REMOVAL:
                self._attempts[id] = _Attempt(spec, now + _AUDIT_SECONDS * random.uniform(0.5, 1))
            return
        failure = brief(str(error) or repr(error))
        if last is None or last.failure != failure:
            is_bug = not isinstance(error, NetmusterError | OSError)
            log.warning("%s %s: %s", self.builder.noun, id, failure, exc_info=error if is_bug else None)
        delay = min(2 * last.delay, _LONGEST_RETRY) if last and last.failure else _FIRST_RETRY
        self._attempts[id] = _Attempt(spec, now + delay, failure, delay)
        self._failed.add(id)

    def _describe(self, id: str, subject: Subject | None) -> None:
        self.subjects.pop(self._subject_ids.pop(id, ""), None)
        if subject:
            self.subjects[subject.id], self._subject_ids[id] = subject, subject.id

    def _is_intact(self, id: str) -> bool:
        """One that is going to be ensured or removed in any case counts as intact."""
        if id not in self.specs or id in self._untried or id in self._failed:
            return True
        with suppress(Exception):  # `ensure` will meet the same fault, and report it.
            if self.builder.is_intact(id, self.specs[id]):
                self._repairs.pop(id, None)
                return True
        return False

    def _may_repair(self, id: str, now: float) -> bool:
        """If something else undoes each repair, answering at once would have the two fight at full speed."""
        count, last_at = self._repairs.get(id, (0, now))
        if count >= _PROMPT_REPAIRS and now < last_at + 1:
            return False
        self._repairs[id] = count + 1, now
        return True

    def observe(self) -> bool:
        """Brings `statuses` up to date. Returns whether they have changed."""
        ids, self._unobserved, is_changed = self._unobserved | self._unobservable.keys(), set(), False
        for id in ids:
            if id not in self.specs or id in self._untried:
                self._unobservable.pop(id, None)
                is_changed |= self._store_statuses(id, {})
            elif id not in self._jobs:
                is_changed |= self._store_statuses(id, self._statuses_of(id))
        return is_changed

    def keys_of(self, id: str) -> Collection[Key]:
        """Of the statuses that one spec has given."""
        return self._observed.get(id, {}).keys()

    def _store_statuses(self, id: str, statuses: dict[Key, Status]) -> bool:
        if statuses == self._observed.get(id, {}):
            return False
        for key, status in self._observed.pop(id, {}).items():
            if self.statuses.get(key) is status:  # Or another spec has taken it over, as a port may move.
                del self.statuses[key]
        if statuses:
            self._observed[id] = statuses
            self.statuses |= statuses
        return True

    def _statuses_of(self, id: str) -> dict[Key, Status]:
        spec, failure, earlier = self.specs[id], self._attempts[id].failure, self._unobservable.pop(id, None)
        if failure is None:
            try:
                return _keyed(self.builder.observe(id, spec))
            except Exception as error:
                self._unobservable[id] = failure = brief(f"It cannot be observed: {error!r}")
                if failure != earlier:
                    log.exception("%s %s cannot be observed.", self.builder.noun, id)
        with suppress(Exception):  # It is named among the failures all the same.
            return _keyed(replace(status, state="ERROR", reason=failure) for status in self.builder.statuses(spec))
        return {}

    def failures(self) -> Iterator[tuple[str | None, str]]:
        """Each problem, after the id of the spec that it is with, if any."""
        noun = self.builder.noun
        yield from ((None, f"No {noun} can be {verb}: {fault}") for verb, fault in self._faults.items())
        failures = {id: self._attempts[id].failure for id in self._failed} | self._unobservable
        hung = f"It has not been done after {HUNG_AFTER_SECONDS:g} s."
        failures |= {id: hung for id, job in self._jobs.items() if job.is_hung}
        yield from ((id if id in self.specs else None, f"{noun} {id}: {failures[id]}") for id in sorted(failures))


def _keyed(statuses: Iterable[Status]) -> dict[Key, Status]:
    """One that cannot be sent or read fails here, for its builder. On the link it would stop all reports."""
    sendable = json.decode(json.encode(list(statuses)), type=list[Status])
    return {(status.kind, status.id): status for status in sendable}
