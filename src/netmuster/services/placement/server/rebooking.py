"""Has Placement agree to a request's change before it is committed.

The writer must not wait for another service. So a transaction that needs Placement is rolled back, and is run again
once Placement has agreed.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import cache, partial
from typing import TypeVar

from netmuster.extensions.server.transaction import Transaction
from netmuster.model.bookings import Rebooking
from netmuster.model.errors import Conflict, NetmusterError, Unavailable
from netmuster.model.settings import Settings
from netmuster.services.placement.server.client import PlacementClient, Unreachable
from netmuster.services.placement.settings import Placement

log = logging.getLogger(__name__)

T = TypeVar("T")
Work = Callable[[Transaction], T]

_TRIES = 4
_REFUSED = "QosPlacementAllocationUpdateConflict"


class _Unbooked(Exception):
    def __init__(self, settings: Settings, rebookings: Sequence[Rebooking]) -> None:
        self.settings, self.rebookings = settings, rebookings


async def write_booked(write: Callable[[Work[T]], Awaitable[T]], work: Work[T]) -> T:
    try:
        return await write(partial(_only_with, [], work))
    except _Unbooked as first:
        settings = first.settings
    rebookings: Sequence[Rebooking] = []
    async with _turn(asyncio.get_running_loop()):
        for _ in range(_TRIES):
            undo = await asyncio.to_thread(_book, settings, rebookings)
            try:
                return await write(partial(_only_with, rebookings, work))
            except Exception as error:
                await asyncio.to_thread(undo)
                if not isinstance(error, _Unbooked):
                    raise
                rebookings = error.rebookings
    raise Conflict(_REFUSED, "Other requests keep changing the same ports. Try again.")


def _only_with(booked: Sequence[Rebooking], work: Work[T], tx: Transaction) -> T:
    result = work(tx)
    if tx.rebookings != booked:
        raise _Unbooked(tx.settings, tx.rebookings)
    return result


@cache
def _turn(loop: asyncio.AbstractEventLoop) -> asyncio.Lock:
    """One at a time, so that no request builds on a booking that another then takes back."""
    return asyncio.Lock()


def _book(settings: Settings, rebookings: Sequence[Rebooking]) -> Callable[[], None]:
    """Returns what takes it back."""
    if not rebookings:
        return lambda: None
    if not settings.section("placement", Placement).target:
        raise Conflict(
            _REFUSED,
            f"The bandwidth of {rebookings[0].consumer} is booked in Placement, and the server has no [placement].",
        )
    client = PlacementClient(settings.section("placement", Placement), settings.origin("placement", "auth_type"))
    try:
        take_back = client.rebook(rebookings)
    except Unreachable as error:
        log.warning("%s", error)
        raise Unavailable("ServiceUnavailable", "This change must be booked in Placement, which is away.") from None
    except NetmusterError as error:
        raise Conflict(_REFUSED, f"The minimum bandwidth cannot be booked. {error}") from None

    def undo() -> None:
        try:
            take_back()
        except NetmusterError as error:
            log.error("Placement keeps the booking of a change that was not made: %s. %s", rebookings, error)

    return undo
