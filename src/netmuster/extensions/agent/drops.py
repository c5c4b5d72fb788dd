"""Has the packets that a table drops counted in the API. The agent finds these counters and sets by their names."""

from dataclasses import dataclass

from netmuster.extensions.agent.nft import NftSet
from netmuster.model.drops import Direction

PREFIX = "dropped."
# A device that drops nothing for a day loses its element, so nobody has to clear up after those that have gone.
_BY_DEVICE = NftSet("type ifname; flags dynamic, timeout; timeout 1d; gc-interval 1m; size 262144")


def drop_counter(cause: str, direction: Direction, resource_id: str, rule_id: str | None = None) -> str:
    """The name to put among a table's `counters`, for a `DropCause` that the server's plugin declares."""
    return PREFIX + ".".join(filter(None, (cause, direction, resource_id, rule_id)))


@dataclass(frozen=True, slots=True)
class GuestDrops:
    """Counts for each guest's port, in a table of the family `bridge`. Only a port that drops costs anything."""

    cause: str
    direction: Direction

    @property
    def sets(self) -> dict[str, NftSet]:
        """To put among the table's."""
        return {self._name: _BY_DEVICE}

    @property
    def rule(self) -> str:
        """It only counts. Drop in the next rule, since this one ends early if the kernel has no room."""
        return f"update @{self._name} {{ {'oifname' if self.direction == 'ingress' else 'iifname'} counter }}"

    @property
    def _name(self) -> str:
        return f"{PREFIX}{self.cause}.{self.direction}"
