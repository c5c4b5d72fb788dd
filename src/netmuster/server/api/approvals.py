"""Has outside services agree to a change before it is committed.

The writer must not wait for another service. So a transaction that needs one is rolled back, and is run again once the
service has agreed.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from netmuster.extensions.server.plugin import Approver
from netmuster.extensions.server.transaction import Transaction
from netmuster.model.errors import Conflict, NetmusterError

log = logging.getLogger(__name__)

T = TypeVar("T")
Work = Callable[[Transaction], T]

_TRIES = 4
_turns = WeakKeyDictionary[asyncio.AbstractEventLoop, dict[type, asyncio.Lock]]()


class _Unapproved(Exception):
    def __init__(self, approvers: Mapping[type, Approver], proposals: Sequence[object]) -> None:
        self.approvers, self.proposals = approvers, proposals


async def write_approved(write: Callable[[Work[T]], Awaitable[T]], work: Work[T]) -> T:
    try:
        return await write(partial(_only_with, [], work))
    except _Unapproved as first:
        approvers, kinds = first.approvers, set(map(type, first.proposals))
    turns = _turns.setdefault(asyncio.get_running_loop(), {})
    proposals: Sequence[object] = []  # Those of the first try may be stale by the time that it is its turn.
    async with AsyncExitStack() as held:
        # One at a time for each service, so that no request builds on an approval that another then takes back.
        for kind in (kind for kind in approvers if kind in kinds):
            await held.enter_async_context(turns.setdefault(kind, asyncio.Lock()))
        for _ in range(_TRIES):
            try:
                async with AsyncExitStack() as undoing:
                    for kind in dict.fromkeys(map(type, proposals)):
                        own = [each for each in proposals if type(each) is kind]
                        undo = await asyncio.to_thread(approvers[kind], own)
                        undoing.push_async_exit(partial(_take_back, undo, own))
                    return await write(partial(_only_with, proposals, work))
            except _Unapproved as changed:
                if not kinds.issuperset(map(type, proposals := changed.proposals)):
                    break
    raise Conflict("ConcurrentUpdate", "Other requests keep changing the same things. Try again.")


def _only_with(approved: Sequence[object], work: Work[T], tx: Transaction) -> T:
    tx.proposals = []
    result = work(tx)
    if tx.proposals != approved:
        raise _Unapproved(tx.registry.approvers, tx.proposals)
    return result


async def _take_back(undo: Callable[[], object], proposals: Sequence[object], _: Any, cause: Any, __: Any) -> None:
    if isinstance(cause, Exception):  # A write whose request is cancelled goes on, and may be committed.
        try:
            await asyncio.to_thread(undo)
        except Exception as error:
            is_expected = isinstance(error, NetmusterError)
            log.error(
                "A change was not made, but its approval stands: %s. %s", proposals, error, exc_info=not is_expected
            )
