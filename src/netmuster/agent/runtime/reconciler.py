"""Makes the machine match the wanted state. Start-up, update and repair are all this one cycle."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from netmuster.agent.runtime.stage import Stage

T = TypeVar("T")
_POLL_SECONDS = 0.01  # The longest that a takeover waits to be noticed.


class ThreadPerJob(Executor):
    """So a busy spell leaves no threads behind, and no number of hung jobs keeps a move from getting one."""

    def submit(self, job: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        thread = ThreadPoolExecutor(1, "kernel")
        outcome = thread.submit(job, *arguments, **keywords)
        thread.shutdown(wait=False)
        return outcome


class Reconciler:
    """The stages of a tier work side by side, and build on the tiers before.

    Their jobs run in the pool, and go on while the cycle pauses. One that hangs is no longer waited for.
    """

    def __init__(
        self,
        tiers: Sequence[Sequence[Stage]],
        pool: Executor,
        look_again: Callable[[], None],
        is_alarmed: Callable[[], bool] = lambda: False,
    ) -> None:
        """While it `is_alarmed` it does not even finish checking what is built."""
        self._is_alarmed = is_alarmed
        self._tiers = tiers
        self._stages = [stage for tier in tiers for stage in tier]
        self._pool = pool
        self._look_again = look_again

    def cycle(self, now: float, must_pause: Callable[[], bool] = lambda: False, may_audit: bool = True) -> bool:
        """Returns whether it got to the end."""
        # Before the look, so that no job starts from a view that lacks what the last one for its id did.
        for stage in self._stages:
            stage.collect(now)
            stage.is_outdated = False
        self._look_again()
        for stage in self._stages:
            stage.take_suspects()
        # Removals first, so that what leaves frees its names, segments and addresses.
        is_clear = all(self._remove(stage, now, must_pause) for stage in reversed(self._stages))
        return is_clear and all(self._ensure(tier, now, must_pause, may_audit) for tier in self._tiers)

    def _remove(self, stage: Stage, now: float, must_pause: Callable[[], bool]) -> bool:
        stage.start_removal(now, self._pool)
        while removal := stage.awaited_removal:
            if wait([removal], _POLL_SECONDS).done:
                stage.collect(now)
                self._look_again()
            elif must_pause():
                return False
        return True

    def _ensure(self, tier: Sequence[Stage], now: float, must_pause: Callable[[], bool], may_audit: bool) -> bool:
        if not all(stage.check_suspects(self._is_alarmed) for stage in tier):
            return False
        for stage in tier:
            stage.queue_due(now, may_audit)
        while True:
            for stage in tier:
                stage.start_queued(self._pool)
            if not (jobs := [job for stage in tier for job in stage.awaited]):
                return not any(stage.is_outdated for stage in tier)
            ended = wait(jobs, _POLL_SECONDS, FIRST_COMPLETED).done
            for stage in tier:
                stage.collect(now)
            # A tier that is about to end is let, or steady news would starve those after it.
            if must_pause() and (not ended or any(stage.has_queue for stage in tier)):
                return False
