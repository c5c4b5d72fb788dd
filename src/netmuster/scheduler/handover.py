"""The steps of a planned move. The source and the target report their own; the rest are decided here.

Connections are copied while the source still serves, so the gap does not grow with their number. Those that were
opened meanwhile follow after the switch. Those that end on the source cannot be copied, and linger there.
"""

from dataclasses import dataclass
from enum import IntEnum

_PATIENCE_SECONDS = 30
_WAVE_SECONDS = 2
_HANDSHAKE_SECONDS = 2  # A connection that was opening at the switch counts only once it has tried again.
_CUT_SECONDS = 3
_RETRY_SECONDS = 5  # For a target that has failed to build.


class Step(IntEnum):
    PREPARE = 0  # The target builds a standby.
    PACK = 1
    UNPACK = 2
    READY = 3
    PACK_REST = 4  # From here on the target is the owner, and the source its standby.
    UNPACK_REST = 5
    LINGER = 6  # The target relays the source's connections.
    CUT = 7  # The source closes the rest, while their peers can still be told.
    DONE = 8
    ABANDONED = 9


@dataclass(frozen=True, slots=True)
class Situation:
    is_as_planned: bool  # The source still owns it, and the target is its standby and eligible.
    standby_is_built: bool
    source_is_alive: bool
    wave_is_ready: bool  # Moves switch together, when no host is busy with the others.
    is_braked: bool
    waited: float  # In this step.
    standby_has_failed: bool = False
    can_relay: bool = False  # Both hosts are able, the target still owns it, and the source is a standby that works.
    open_connections: int | None = None  # On the source, once it has said.
    grace_time: float = 0


def advance(step: Step, it: Situation) -> Step:
    is_overdue = it.waited > _PATIENCE_SECONDS
    if step >= Step.LINGER:
        return _linger(step, it)
    if step >= Step.PACK_REST:
        if is_overdue or (step == Step.PACK_REST and not it.source_is_alive):
            return Step.LINGER if it.can_relay else Step.DONE
        return step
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


def _linger(step: Step, it: Situation) -> Step:
    if not it.can_relay:
        return Step.DONE
    if step == Step.CUT:
        return step if it.open_connections and it.waited <= _CUT_SECONDS else Step.DONE
    if it.open_connections:
        return Step.CUT if it.waited > it.grace_time else step
    patience = _PATIENCE_SECONDS if it.open_connections is None else _HANDSHAKE_SECONDS
    return Step.DONE if it.waited > min(patience, it.grace_time) else step
