"""Has Placement agree to a change in what guests hold there."""

import logging
from collections.abc import Callable, Sequence

from netmuster.extensions import NetmusterError
from netmuster.extensions.server import Conflict, Unavailable
from netmuster.services.placement.model import Rebooking
from netmuster.services.placement.server.client import PlacementClient, Unreachable

log = logging.getLogger(__name__)

_REFUSED = "QosPlacementAllocationUpdateConflict"


def book(client: PlacementClient | None, rebookings: Sequence[Rebooking]) -> Callable[[], object]:
    """Returns what takes it back."""
    if client is None:
        raise Conflict(
            _REFUSED,
            f"The bandwidth of {rebookings[0].consumer} is booked in Placement, and the server has no [placement].",
        )
    try:
        return client.rebook(rebookings)
    except Unreachable as error:
        log.warning("%s", error)
        raise Unavailable("This change must be booked in Placement, which is away.") from None
    except NetmusterError as error:
        raise Conflict(_REFUSED, f"The minimum bandwidth cannot be booked. {error}") from None
