"""The steps of a planned move. The source and the target report their own; the rest are decided here.

Connections are copied while the source still serves, so the gap does not grow with their number. Those that were
opened meanwhile follow after the switch.
"""

from dataclasses import dataclass
from enum import IntEnum

_PATIENCE_SECONDS = 30
_WAVE_SECONDS = 2
_RETRY_SECONDS = 5  # For a target that has failed to build.


class Step(IntEnum):
    PREPARE = 0  # The target builds a standby.
    PACK = 1
    UNPACK = 2
    READY = 3
    PACK_REST = 4  # From here on the target is the owner, and the source its standby.
    UNPACK_REST = 5
    DONE = 6
    ABANDONED = 7


@dataclass(frozen=True, slots=True)
class Situation:
    is_as_planned: bool  # The source still owns it, and the target is its standby and eligible.
    standby_is_built: bool
    source_is_alive: bool
    wave_is_ready: bool  # Moves switch together, when no host is busy with the others.
    is_braked: bool
    waited: float  # In this step.
    standby_has_failed: bool = False


def advance(step: Step, it: Situation) -> Step:
    is_overdue = it.waited > _PATIENCE_SECONDS
    if step >= Step.PACK_REST:
        return Step.DONE if is_overdue or (step == Step.PACK_REST and not it.source_is_alive) else step
    if not it.is_as_planned or is_overdue:
        return Step.ABANDONED
    if step == Step.PREPARE and it.standby_has_failed and it.waited > _RETRY_SECONDS:
        return Step.ABANDONED
    if step == Step.PREPARE and it.standby_is_built:
        return Step.PACK
    if step == Step.PACK and not it.source_is_alive:
        return Step.READY
    if step == Step.READY and not it.is_braked and (it.wave_is_ready or it.waited > _WAVE_SECONDS):
        return Step.PACK_REST
    return step
