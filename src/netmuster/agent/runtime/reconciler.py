"""Makes the machine match the wanted state. Start-up, update and repair are all this one cycle."""

import logging
import random
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec.structs import replace

from netmuster.extensions.agent.role import Builder, Role
from netmuster.extensions.agent.subjects import Subject
from netmuster.model.errors import NetmusterError, brief
from netmuster.model.link import Status
from netmuster.model.state import WantedState

log = logging.getLogger(__name__)
_FIRST_RETRY, _LONGEST_RETRY = 0.25, 10.0
# `is_intact` sees only what is cheap to see, so everything is also ensured again, about this often.
_AUDIT_SECONDS = 30.0
_AUDITS_PER_CYCLE = 2
_PROMPT_REPAIRS = 3
_BATCH = 8
_REMOVAL = "removal"


@dataclass(frozen=True, slots=True)
class _Attempt:
    spec: object
    next_at: float
    failure: str | None = None
    delay: float = 0


class Stage:
    """One builder, with what it was last asked to build and how that went."""

    def __init__(self, builder: Builder[Any]) -> None:
        self.builder = builder
        self.extensions = builder.extensions if isinstance(builder, Role) else None
        self._subjects: dict[str, Subject | None] = {}
        self.specs: Mapping[str, Any] = {}
        self._attempts: dict[str, _Attempt] = {}
        self._changed_in: dict[str, int] = {}
        self._plans = 0
        self._no_plan: str | None = None  # Why the last one could not be made.
        self.spared: Collection[str] = ()  # They are not removed, though they have no spec.
        self._repairs: dict[str, tuple[int, float]] = {}  # How many in a row, and when the last was.

    def plan(self, wanted: WantedState) -> None:
        try:
            specs = self.builder.plan(wanted)
        except Exception as error:  # The other stages go on, and this one keeps what it has.
            if self._no_plan != (failure := brief(repr(error))):
                log.exception("No %s can be planned.", self.builder.noun)
            self._no_plan = failure
            return
        earlier, self.specs, self._plans, self._no_plan = self.specs, specs, self._plans + 1, None
        self._changed_in = {
            id: self._changed_in[id] if earlier.get(id) == spec else self._plans for id, spec in self.specs.items()
        }
        self._attempts = {id: it for id, it in self._attempts.items() if id in self.specs or id == _REMOVAL}
        self._subjects = {id: it for id, it in self._subjects.items() if id in self.specs}
        self._repairs.clear()

    def remove_stale(self, now: float) -> bool:
        if self._no_plan:
            return False
        stale, last = set(self.builder.found()).difference(self.specs, self.spared), self._attempts.pop(_REMOVAL, None)
        if stale and isinstance(self.builder, Role):
            stale = self.builder.removable(stale)
        if stale and last and last.failure and last.spec == stale and now < last.next_at:
            self._attempts[_REMOVAL] = last
        elif stale:
            self._attempts[_REMOVAL] = self._attempt(_REMOVAL, stale, last, partial(self.builder.remove, stale), now)
            return True
        return False

    @property
    def backlog(self) -> int:
        return sum(self._attempt_at(id) is None for id in self.specs)

    def ensure_due(self, now: float, pool: Executor, must_pause: Callable[[], bool], may_audit: bool) -> bool:
        """Returns whether it got through them all. The latest changes go first, ahead of a long start-up."""
        due = [id for id, spec in self.specs.items() if self._is_due(id, spec, now)]
        due.sort(key=lambda id: -self._changed_in[id])
        # Audits wait for a cycle with nothing else to do.
        if may_audit and not due:
            due = [id for id in self.specs if self._attempts[id].next_at <= now][:_AUDITS_PER_CYCLE]

        def ensure(id: str) -> _Attempt:
            spec = self.specs[id]
            return self._attempt(id, spec, self._attempts.get(id), partial(self.builder.ensure, id, spec), now)

        for start in range(0, len(due), _BATCH):
            if start and must_pause():
                return False
            batch = due[start : start + _BATCH]
            self._attempts.update(zip(batch, list(pool.map(ensure, batch)), strict=True))
            if self.extensions and isinstance(self.builder, Role):
                for id in (id for id in batch if not self._attempts[id].failure):
                    self._subjects[id] = self.builder.describe(id, self.specs[id])
        return True

    def subjects(self) -> dict[str, Subject]:
        """Each as it was last built. One whose latest change has failed is still there, and must stay protected."""
        return {subject.id: subject for subject in self._subjects.values() if subject}

    def statuses(self) -> Iterator[Status]:
        for id, spec in self.specs.items():
            if (attempt := self._attempt_at(id)) is None:
                continue
            if failure := attempt.failure:
                yield from (replace(status, state="ERROR", reason=failure) for status in self.builder.statuses(spec))
            else:
                yield from self.builder.observe(id, spec)

    def failures(self) -> Iterator[tuple[str | None, str]]:
        """Each problem, after the id of the spec that it is with, if any."""
        if self._no_plan:
            yield None, f"No {self.builder.noun} can be planned: {self._no_plan}"
        for id, attempt in self._attempts.items():
            if attempt.failure:
                yield id if id in self.specs else None, f"{self.builder.noun} {id}: {attempt.failure}"

    def _attempt_at(self, id: str) -> _Attempt | None:
        """The last, if it was for the present spec."""
        last = self._attempts.get(id)
        return last if last and (last.spec is self.specs[id] or last.spec == self.specs[id]) else None

    def _is_due(self, id: str, spec: object, now: float) -> bool:
        last = self._attempts.get(id)
        if last is None or last.spec != spec:
            return True
        if last.failure:
            return last.next_at <= now
        with suppress(Exception):  # `ensure` will meet the same fault, and report it.
            if self.builder.is_intact(id, spec):
                self._repairs.pop(id, None)
                return False
        # If something else undoes each repair, answering at once would have the two fight at full speed.
        count, last_at = self._repairs.get(id, (0, now))
        if count >= _PROMPT_REPAIRS and now < last_at + 1:
            return False
        self._repairs[id] = count + 1, now
        return True

    def _attempt(
        self, id: str, spec: object, last: _Attempt | None, action: Callable[[], None], now: float
    ) -> _Attempt:
        try:
            action()
        except Exception as error:  # One resource's failure must not hold up the others.
            failure = brief(str(error) or repr(error))
            if last is None or last.failure != failure:
                is_bug = not isinstance(error, NetmusterError | OSError)
                log.warning("%s %s: %s", self.builder.noun, id, failure, exc_info=is_bug)
            delay = min(2 * last.delay, _LONGEST_RETRY) if last and last.failure else _FIRST_RETRY
            return _Attempt(spec, now + delay, failure, delay)
        return _Attempt(spec, now + _AUDIT_SECONDS * random.uniform(0.5, 1))


class Reconciler:
    """Each stage builds on those before it."""

    def __init__(self, stages: Sequence[Stage], pool: Executor, look_again: Callable[[], None]) -> None:
        self._stages = stages
        self._pool = pool
        self._look_again = look_again

    def cycle(self, now: float, must_pause: Callable[[], bool] = lambda: False, may_audit: bool = True) -> bool:
        """Returns whether it got to the end."""
        self._look_again()
        # Removals first, so that what leaves frees its names, segments and addresses.
        for stage in reversed(self._stages):
            if stage.remove_stale(now):
                self._look_again()
        return all(stage.ensure_due(now, self._pool, must_pause, may_audit) for stage in self._stages)
